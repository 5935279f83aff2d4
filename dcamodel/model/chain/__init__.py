"""From a scenario's pools to the paths of their lines."""
