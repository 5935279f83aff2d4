"""Readers for the logs of PCM, perf and pqos. `stream.read_samples` is the way in."""
