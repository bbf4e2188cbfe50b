"""Counts and copying under one gate, in seconds. model.members=RUN,... adds trained runs."""

from zoo import Mixture, Recipe

recipe = Recipe(model=Mixture(), fit_to_text=True)
