"""`plan`: how several workloads should share the cache."""
