"""Counts and copying under a gate, and any runs that model.members names."""

from zoo import Mixture, Recipe

recipe = Recipe(model=Mixture(), fit_to_text=True)
