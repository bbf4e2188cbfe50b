"""Finding files, and turning each into clean text."""
