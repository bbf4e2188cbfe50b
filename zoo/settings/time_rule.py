"""How wide a network should be for the time that it has, and how much it will then read.

A narrow one reads more of a long text, and a wide one gets more out of a text that it reads again.
docs/results.md says where the constants were fitted.
"""

from dataclasses import dataclass

from zoo.settings.model import ModelSettings
from zoo.settings.recipe import Recipe

MOST_PASSES = 24  # past these, a network only learns its text by heart
_TOKENS_FOR_STATED_WIDTHS = 12_000_000  # of new text: a general recipe's widths are best for these
_TOKENS_TO_FILL_THEM = 150_000  # a shorter text has no use for wider ones, however long the time
_LEAST_SCALE, _MOST_SCALE = 0.25, 6.0
_SCORED = 768  # tokens, by a sampled softmax
_USUAL_WEIGHTS = 1_000_000  # of a model that cannot tell its own


@dataclass(frozen=True)
class Plan:
    scale: float  # of the widths
    read: float  # tokens
    seconds: float  # which are fewer than it was given, if its text is short
    settings: dict[str, object]


def is_timed(recipe: Recipe) -> bool:
    """Whether its minutes are its length, as against a limit on that."""
    train = recipe.train
    has_length = train.epochs or train.max_steps
    return (
        recipe.fit_to_text
        and recipe.has_key("train.minutes")
        and bool(train.minutes) > bool(has_length)
    )


def scaled_keys(recipe: Recipe) -> list[str]:
    if not is_timed(recipe) or recipe.model.wanted_parameters():
        return []
    return [key for key in recipe.scalable_keys if recipe.flat().get(key)]


def plan(recipe: Recipe, tokens: int, vocab_size: int, rate: float) -> Plan:
    """For a training text of so many `tokens`, at `rate` operations a second."""
    seconds = 60 * (recipe.train.minutes or 0)

    def readable(scale: float) -> float:
        model = recipe.with_overrides(_scaled(recipe, scale)).model
        return max(seconds * rate / operations_a_token(model, vocab_size), 1)

    scale = 1.0
    if scaled_keys(recipe):
        scale = max((readable(1) / _TOKENS_FOR_STATED_WIDTHS) ** 0.25, _LEAST_SCALE)
        scale *= max(readable(min(scale, _MOST_SCALE)) / tokens / 2, 1) ** 0.15
        most = min(max(tokens / _TOKENS_TO_FILL_THEM, 1) ** 0.25, _MOST_SCALE)
        scale = max(min(scale, most), _LEAST_SCALE)
    settings, read = _scaled(recipe, scale), min(readable(scale), MOST_PASSES * tokens)
    if read == MOST_PASSES * tokens:
        settings["train.epochs"] = MOST_PASSES
    return Plan(scale, read, seconds * read / readable(scale), settings)


def operations_a_token(model: ModelSettings, vocab_size: int) -> float:
    """Those of its matrix products in training, forwards and back."""
    weights = sum(model.parameters_by_layer(min(vocab_size, _SCORED)).values())
    return 6 * (weights or _USUAL_WEIGHTS)


def _scaled(recipe: Recipe, scale: float) -> dict[str, object]:
    stated, heads = recipe.flat(), getattr(recipe.model, "heads", 1)
    unit = heads * max(16 // heads, 1)  # which suits a processor's vectors

    def widened(width: int) -> int:
        return max(round(scale * width / unit), 1) * unit

    values: dict[str, object] = {}
    for key in scaled_keys(recipe):
        if isinstance(value := stated[key], float):  # a rate, which a wider model needs lower
            values[key] = float(f"{value / max(scale, 1):.2g}")
        else:
            values[key] = tuple(map(widened, value)) if isinstance(value, list) else widened(value)
    return values
