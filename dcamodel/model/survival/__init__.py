"""The chance that a line outlives its wait in the LLC."""
