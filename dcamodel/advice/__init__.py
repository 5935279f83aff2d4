"""`recommend`: what to change on a host, and how sure that is."""
