"""Reading a host. Nothing here changes it."""
