"""From bytes to lines, rows and cells."""
