"""What --seeds means, in a race and in a sweep."""

from zoo.settings import Recipe


def depends_on_seed(recipe: Recipe) -> bool:
    return recipe.model.fitted_by == "gradients"


def seeds_for(recipe: Recipe, count: int) -> range:
    """`count` seeds from the recipe's own on, or that one alone if the seed changes nothing."""
    return range(recipe.seed, recipe.seed + (count if depends_on_seed(recipe) else 1))
