"""A 5-gram with modified Kneser-Ney smoothing, for any text."""

from zoo import NGram, Recipe

# Long n-grams of large tokens are seldom seen twice, so it has a quarter of a network's vocabulary.
recipe = Recipe(
    model=NGram(order=5, smoothing="kneser-ney"), fit_to_text=True, bytes_for_each_token=2400
)
