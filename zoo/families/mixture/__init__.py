"""A mixture of networks, n-gram counts and copying, weighted by one gate."""
