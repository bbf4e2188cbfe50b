"""What families build on."""
