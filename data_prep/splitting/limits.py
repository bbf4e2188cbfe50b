"""What a held-out text must be for its score to mean something."""

FEWEST_BYTES = 500  # with fewer, luck moves a score by a tenth or more
NEGLIGIBLE_SHARE = 0.005  # of copies, which moves a score by less than the luck of the text does
LEAST_NEW_SHARE = 0.02  # a text with less has next to nothing new: its repeats are the text
