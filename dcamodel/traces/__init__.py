"""Readers for what users have at hand: scenarios, counter logs and captures."""
