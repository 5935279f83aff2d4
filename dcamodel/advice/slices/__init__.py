"""Slice-aware placement, after CacheDirector."""
