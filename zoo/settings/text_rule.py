"""The rule that fits a general recipe to its text. docs/recipes.md explains it.

It goes by the text's size, so it is the same for every family and on every machine. It takes no
account of a length or a learning rate that the user gives, so a sweep over those varies no more.
"""

import math

from zoo.settings import sizing
from zoo.settings.recipe import Recipe
from zoo.settings.train import default_length

_BYTES_FOR_EACH_TYPE = 600
_TOKEN_BUDGET = 4_000_000
_TOKENS_FROM_A_SHORT_TEXT = 600_000
_FEWEST_ROWS = 16
_LEAST_VOCABULARY_TO_SAMPLE = 2048
_KEYS = (
    "model.dropout",
    "train.token_budget",
    "train.max_epochs",
    "train.batch_size",
    "train.softmax",
    "train.shuffle",
    "train.weight_decay",
)


def open_keys(recipe: Recipe) -> list[str]:
    """Those that the rule will set: any that nobody has, and the widths if a size is asked for."""
    sized = [f"model.{name}" for name in sizing.sized_fields(recipe.model)]
    unstated = recipe.flat().keys() - recipe.stated_keys() if recipe.fit_to_text else set()
    return [*sized, *(key for key in _KEYS if key in unstated)]


def least_vocabulary(recipe: Recipe, training_bytes: int) -> int:
    """For a BPE or unigram tokenizer of no stated size. A large alphabet may need more."""
    if not recipe.fit_to_text or recipe.tokenizer.kind not in ("bpe", "unigram"):
        return 0
    return _power_of_two(training_bytes / _BYTES_FOR_EACH_TYPE, 1024, 8192)


def choices(recipe: Recipe, tokens: int, vocab_size: int) -> dict[str, object]:
    """A value for each open key, for a training text of so many tokens."""
    train = recipe.train
    max_epochs = min(max(round(_TOKENS_FROM_A_SHORT_TEXT / tokens), 6), 12)
    read = default_length(tokens, _TOKEN_BUDGET, max_epochs)
    passes, tokens_a_step = read / tokens, _power_of_two(math.sqrt(read) / 3, 256, 1024)
    rows = max(tokens_a_step // train.window, _FEWEST_ROWS)
    # Only repeated text can be learnt by heart, and a short text the sooner.
    dropout = 0.06 * math.log2(max(passes, 1)) * (1e6 / tokens) ** 0.25
    # What counts is the decay over the whole run, so more steps need less of it.
    weight_decay = 170 * math.sqrt(passes) * tokens_a_step / read
    is_sampled = vocab_size >= _LEAST_VOCABULARY_TO_SAMPLE and recipe.model.has_sampled_softmax
    sizes = sizing.sizes_for(recipe.model, vocab_size)
    values = {
        **{f"model.{name}": size for name, size in sizes.items()},
        "model.dropout": round(min(dropout, 0.4), 2),
        "train.token_budget": _TOKEN_BUDGET,
        "train.max_epochs": max_epochs,
        "train.batch_size": math.ceil(rows / train.accumulate) * train.accumulate,
        "train.softmax": "sampled" if is_sampled else "full",
        "train.shuffle": bool(train.restart_every) and not train.reset_each_epoch,
        "train.weight_decay": round(min(weight_decay, 0.2), 3) if train.optimizer == "adamw" else 0,
    }
    return {key: values[key] for key in open_keys(recipe)}


def _power_of_two(near: float, least: int, most: int) -> int:
    return int(2 ** round(math.log2(min(max(near, least), most))))
