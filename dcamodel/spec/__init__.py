"""Frozen inputs and results that the other packages exchange."""
