"""The rule that fits a general recipe to its text, and to its time. docs/recipes.md explains it.

It is the same for every family. Unless the run is timed, it goes by the text's size alone, and so
is the same on every machine. It takes no account of steps, epochs or a learning rate that the user
gives, so a sweep over those varies no more.
"""

import math

from zoo.settings import sizing, time_rule
from zoo.settings.recipe import Recipe
from zoo.settings.train import default_length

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
_CELL_REGULARISERS = ("model.weight_drop", "model.token_dropout", "model.change_penalty")
_TIMED_KEYS = ("train.epochs", "train.validate_every", *_CELL_REGULARISERS)
_PASSES_FOR_MORE_REGULARISERS = 6
_CHECKS = 8  # of a timed run


def open_keys(recipe: Recipe) -> list[str]:
    """The keys that the rule will set.

    They are the widths, if a size or a time decides those, and the rule's keys that neither the
    recipe nor the user has given a value.
    """
    keys = [f"model.{name}" for name in sizing.sized_fields(recipe.model)]
    keys += time_rule.scaled_keys(recipe)
    if recipe.fit_to_text:
        unstated = recipe.flat().keys() - recipe.stated_keys()
        keys += [key for key in _KEYS if key in unstated]
        if time_rule.is_timed(recipe):
            keys += [key for key in _TIMED_KEYS if key in unstated]
    return keys


def least_vocabulary(recipe: Recipe, training_bytes: int) -> int:
    """The vocabulary size for a BPE or unigram tokenizer that states none.

    A large alphabet may need more. It is 0 if the rule does not apply to this recipe.
    """
    if not recipe.fit_to_text or recipe.tokenizer.kind not in ("bpe", "unigram"):
        return 0
    return _power_of_two(training_bytes / recipe.bytes_for_each_token, 1024, 8192)


def choices(recipe: Recipe, tokens: int, vocab_size: int, rate: float = 0) -> dict[str, object]:
    """Choose a value for each of `open_keys`, for a training text of so many tokens.

    A timed run needs the `rate` at which this machine trains, in operations a second.
    """
    train = recipe.train
    sizes = sizing.sizes_for(recipe.model, vocab_size)
    values: dict[str, object] = {f"model.{name}": size for name, size in sizes.items()}
    max_epochs = min(max(round(_TOKENS_FROM_A_SHORT_TEXT / tokens), 6), 12)
    is_timed = time_rule.is_timed(recipe)
    if is_timed:
        sized = recipe.changed({"model": recipe.model.changed(sizes)})
        plan = time_rule.plan(sized, tokens, vocab_size, rate)
        values |= plan.settings
        tokens_read = plan.tokens_read
        scale = plan.scale
        most_tokens_a_step = 4096
    else:
        tokens_read = float(default_length(tokens, _TOKEN_BUDGET, max_epochs))
        scale = 1.0
        most_tokens_a_step = 1024
    passes = tokens_read / tokens
    tokens_a_step = _power_of_two(math.sqrt(tokens_read) / 3, 256, most_tokens_a_step)
    rows = max(tokens_a_step // train.window, _FEWEST_ROWS)
    # Only repeated text can be learnt by heart: a short text the sooner, and by a wider model.
    dropout = 0.06 * math.log2(max(passes, 1)) * (1e6 / tokens) ** 0.25 * math.sqrt(scale)
    # What counts is the decay over the whole run, so more steps need less of it.
    weight_decay = 170 * math.sqrt(passes) * tokens_a_step / tokens_read
    is_sampled = vocab_size >= _LEAST_VOCABULARY_TO_SAMPLE and recipe.model.has_sampled_softmax
    values |= {
        "model.dropout": round(min(dropout, 0.4), 2),
        "train.token_budget": _TOKEN_BUDGET,
        "train.max_epochs": max_epochs,
        "train.batch_size": math.ceil(rows / train.accumulate) * train.accumulate,
        "train.softmax": "sampled" if is_sampled else "full",
        "train.shuffle": bool(train.restart_every) and not train.reset_each_epoch,
        "train.weight_decay": round(min(weight_decay, 0.2), 3) if train.optimizer == "adamw" else 0,
    }
    is_open = {"model.dropout", *_CELL_REGULARISERS} <= {*open_keys(recipe)}
    if is_open and passes > _PASSES_FOR_MORE_REGULARISERS:  # some of each does better
        strength = min(dropout, 0.45)
        values |= {
            "model.dropout": round(strength * 0.7, 2),
            "model.weight_drop": round(strength * 0.9, 2),
            "model.token_dropout": round(strength * 0.3, 2),
            "model.change_penalty": 2,
        }
    if is_timed and passes > _CHECKS:
        # This leaves only the checks by time. With one an epoch, patience would run out too soon.
        values["train.validate_every"] = math.ceil(time_rule.MOST_PASSES * tokens / train.window)
    return {key: values[key] for key in open_keys(recipe) if key in values}


def _power_of_two(near: float, least: int, most: int) -> int:
    return int(2 ** round(math.log2(min(max(near, least), most))))
