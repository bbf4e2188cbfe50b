"""GPT-2 (124 million parameters) as a yardstick: scored, not trained."""

from zoo import Pretrained, Recipe

recipe = Recipe(model=Pretrained(source="openai-community/gpt2"))
