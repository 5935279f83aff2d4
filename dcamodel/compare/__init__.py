"""Prediction against measurement: validating a scenario, scoring a table, and calibrating."""
