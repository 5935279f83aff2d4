"""The reader for `perf stat`."""
