"""Commands that change a host, or say how to."""
