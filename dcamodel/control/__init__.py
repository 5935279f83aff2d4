"""Planners: pure steps from a state and a sample to a state, a plan and a reason."""
