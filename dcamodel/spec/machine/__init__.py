"""A Xeon: its geometry, its generation's constants and its transition tables."""
