"""`calibrate`: fitting what the user does not know."""
