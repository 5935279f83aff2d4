"""Users' own tables."""
