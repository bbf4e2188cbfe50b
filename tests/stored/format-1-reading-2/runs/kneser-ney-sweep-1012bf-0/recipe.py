"""A 5-gram with modified Kneser-Ney smoothing, for any text."""

from zoo import NGram, Recipe

recipe = Recipe(model=NGram(order=5, smoothing="kneser-ney"), fit_to_text=True)
