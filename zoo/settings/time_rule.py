"""How wide a network should be for the time that it has, and how much it will then read.

A narrow one reads more of a long text, and a wide one gets more out of a text that it reads again.
benchmarks/README.md says where the constants were fitted.
"""

from dataclasses import dataclass

from zoo.settings.model import ModelSettings
from zoo.settings.recipe import Recipe

MOST_PASSES = 24  # past these, a network only learns its text by heart
_TOKENS_FOR_STATED_WIDTHS = 12_000_000  # of new text: a general recipe's widths are best for these
_TOKENS_TO_FILL_THEM = 150_000  # a shorter text has no use for wider ones, however long the time
_LEAST_SCALE, _MOST_SCALE = 0.25, 6.0
_TOKENS_A_SAMPLED_SOFTMAX_SCORES = 768
_USUAL_WEIGHTS = 1_000_000  # of a model that cannot tell its own


@dataclass(frozen=True)
class Plan:
    """The size and the length of a timed run."""

    scale: float  # by which the recipe's widths are multiplied
    tokens_read: float
    seconds: float  # which are fewer than it was given, if its text is short
    settings: dict[str, object]


def is_timed(recipe: Recipe) -> bool:
    """Whether train.minutes sets the run's length, and is not just a limit on epochs or steps."""
    if not recipe.fit_to_text or not recipe.has_key("train.minutes"):
        return False
    train = recipe.train
    return bool(train.minutes) and not train.epochs and not train.max_steps


def scaled_keys(recipe: Recipe) -> list[str]:
    """The keys that this rule scales: the widths and the learning rate, unless they are fixed."""
    if not is_timed(recipe) or recipe.model.wanted_parameters():
        return []
    return [key for key in recipe.scalable_keys if recipe.flat().get(key)]


def plan(recipe: Recipe, tokens: int, vocab_size: int, rate: float) -> Plan:
    """Plan a timed run on a training text of so many `tokens`, at `rate` operations a second."""
    seconds = 60 * (recipe.train.minutes or 0)

    def tokens_in_time(scale: float) -> float:
        model = recipe.with_overrides(_scaled(recipe, scale)).model
        return max(seconds * rate / operations_a_token(model, vocab_size), 1)

    scale = 1.0
    if scaled_keys(recipe):
        scale = max((tokens_in_time(1) / _TOKENS_FOR_STATED_WIDTHS) ** 0.25, _LEAST_SCALE)
        passes = tokens_in_time(min(scale, _MOST_SCALE)) / tokens
        scale *= max(passes / 2, 1) ** 0.15  # a text that is read over twice gets a wider network
        most_scale = min(max(tokens / _TOKENS_TO_FILL_THEM, 1) ** 0.25, _MOST_SCALE)
        scale = max(min(scale, most_scale), _LEAST_SCALE)
    settings = _scaled(recipe, scale)
    tokens_read = min(tokens_in_time(scale), MOST_PASSES * tokens)
    if tokens_read == MOST_PASSES * tokens:
        settings["train.epochs"] = MOST_PASSES
    return Plan(scale, tokens_read, seconds * tokens_read / tokens_in_time(scale), settings)


def operations_a_token(model: ModelSettings, vocab_size: int) -> float:
    """The operations in the matrix products that train a model on one token, forwards and back."""
    weights = sum(
        model.parameters_by_layer(min(vocab_size, _TOKENS_A_SAMPLED_SOFTMAX_SCORES)).values()
    )
    return 6 * (weights or _USUAL_WEIGHTS)


def _scaled(recipe: Recipe, scale: float) -> dict[str, object]:
    """The values of the scaled keys, for a network that is `scale` times as wide."""
    stated = recipe.flat()
    heads = getattr(recipe.model, "heads", 1)
    unit = heads * max(16 // heads, 1)  # which suits a processor's vectors

    def widened(width: int) -> int:
        return max(round(scale * width / unit), 1) * unit

    values: dict[str, object] = {}
    for key in scaled_keys(recipe):
        value = stated[key]
        if isinstance(value, float):  # the learning rate, which a wider model needs lower
            values[key] = float(f"{value / max(scale, 1):.2g}")
        elif isinstance(value, list):  # a width for each layer
            values[key] = tuple(map(widened, value))
        else:
            values[key] = widened(value)
    return values
