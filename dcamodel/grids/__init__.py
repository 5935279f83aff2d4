"""Sweeps: a scenario solved or simulated for every combination of some keys."""
