"""Context mixing, as in the PAQ compressors: the part of a mixture that follows layout."""
