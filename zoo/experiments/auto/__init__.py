"""`zoo run auto`: the best model of a text that so many minutes give."""
