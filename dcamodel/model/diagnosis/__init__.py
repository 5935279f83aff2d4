"""What is not known of a host: what its readings imply, and what is assumed without them."""
