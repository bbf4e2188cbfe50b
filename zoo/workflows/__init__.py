"""A run from start to end: text, training, final scores and tracking, put together."""
