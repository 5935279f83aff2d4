"""The line-level simulator. It shares only `spec` with the model, so that each checks the other."""
