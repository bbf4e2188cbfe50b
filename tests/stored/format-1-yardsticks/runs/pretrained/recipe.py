"""GPT-2 (124 million parameters) as a yardstick: it is scored on your text, and not trained."""

from zoo import Pretrained, Recipe

recipe = Recipe(model=Pretrained(source="openai-community/gpt2"))
