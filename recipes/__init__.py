"""The built-in recipes: one script each, named as the recipe with _ for -."""
