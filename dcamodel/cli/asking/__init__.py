"""Commands that ask the model."""
