"""N-gram models that other tools wrote, in the ARPA format."""
