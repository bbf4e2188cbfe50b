"""The feed-forward model."""
