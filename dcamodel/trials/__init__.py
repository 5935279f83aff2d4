"""Proof on the host: `verify` judges one change, and `tune` chooses which to try."""
