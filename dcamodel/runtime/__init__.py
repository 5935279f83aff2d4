"""The loop that samples, decides and applies: on the simulator, on logs or on a live host."""
