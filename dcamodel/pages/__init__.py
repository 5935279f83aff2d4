"""Self-contained HTML pages, to attach to a change review."""
