"""The advice in words, tables and a page."""
