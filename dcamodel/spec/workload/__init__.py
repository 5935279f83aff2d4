"""What runs on a machine, and the life cycle of its buffers."""
