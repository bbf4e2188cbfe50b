"""SmolLM2 (135 million parameters) as a yardstick: scored, not trained."""

from zoo import Pretrained, Recipe

recipe = Recipe(model=Pretrained(source="HuggingFaceTB/SmolLM2-135M"))
