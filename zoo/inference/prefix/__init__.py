"""The probability that a text begins so, for decoders that work in letters and not in tokens."""
