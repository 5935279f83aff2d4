"""`validate`: a prediction beside what was measured."""
