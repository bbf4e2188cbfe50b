"""What a recipe is made of. Imports no Keras and no family."""

from zoo.settings.data import Data, TokenizerSettings
from zoo.settings.model import ModelSettings
from zoo.settings.recipe import Recipe, Target
from zoo.settings.train import Train

__all__ = ["Data", "ModelSettings", "Recipe", "Target", "TokenizerSettings", "Train"]
