"""The IAT planner, and its paper's baselines."""
