"""Networks, counts and copying under one gate."""
