"""The A4 planner."""
