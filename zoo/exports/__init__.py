"""A trained model in forms that need none of this package."""
