"""Commands that read a host or its logs."""
