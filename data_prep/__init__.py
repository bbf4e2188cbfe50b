"""From files as people have them to cached token streams. Knows nothing of models."""
