"""A change in the words of the user's own software."""
