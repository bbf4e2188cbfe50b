"""Counted pairs of tokens with add-alpha smoothing, for any text."""

from zoo import NGram, Recipe

recipe = Recipe(model=NGram(order=2, smoothing="add-alpha"), fit_to_text=True)
