"""The compiled part of the simulator: restricted Python over arrays of records."""
