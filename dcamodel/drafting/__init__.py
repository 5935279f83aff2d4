"""Drafting a commented scenario from what was read, with assumptions for the rest."""
