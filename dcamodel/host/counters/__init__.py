"""Live counters, from perf and PCM."""
