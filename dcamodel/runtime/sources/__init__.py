"""Where a control loop's counters come from."""
