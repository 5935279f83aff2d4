"""From a solution's counts to what users read."""
