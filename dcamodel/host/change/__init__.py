"""Changing a host, through a journal that can undo it."""
