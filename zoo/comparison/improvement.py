"""Whether a run stopped too soon, and how to give it longer.

That its last check was its best proves little: as the learning rate winds down, the score nearly
always improves, even in a model that has begun to learn its text by heart. So the question is how
much the second half of the run gained, and how much of training's gain reached validation.
"""

import math
import shlex
from collections.abc import Sequence

import numpy as np

from zoo.store.results import Results

_LEAST_GAIN = 0.01  # of the validation loss
_LEAST_SHARE_OF_TRAINING_GAIN = 0.2
_MOST_PASSES_WHILE_TEXT_IS_NEW = 1.5


def was_still_improving(run: Results) -> bool | None:
    """Whether longer training would be likely to improve the run.

    It is None for a run that is counted or unfinished, or whose journal cannot tell.
    """
    record = run.record
    if not record.is_neural or record.status != "finished":
        return None
    losses = _by_step(run, "train/loss")
    perplexities = _by_step(run, "valid/latest_perplexity")
    if len(losses) < 2 or not perplexities:
        return None

    def training_loss(step: float) -> float:
        """Averages the eighth of the run before `step`, since one interval's text may be easier."""
        steps = np.linspace(step - record.steps / 8, step, 9)
        return float(np.interp(steps, [*losses], [*losses.values()]).mean())

    end = record.steps
    last_quarter = 0.75 * end
    middle = min(perplexities, key=lambda step: abs(step - end / 2))
    if middle > last_quarter:  # no curve, but on new text the training loss is a held-out loss too
        if record.metrics.get("train/epoch", math.inf) > _MOST_PASSES_WHILE_TEXT_IS_NEW:
            return None
        return training_loss(end) < (1 - _LEAST_GAIN) * training_loss(end / 2)
    best = min(perplexities, key=perplexities.__getitem__)
    checks_since = sum(step > best for step in perplexities)
    patience = record.settings.get("train.patience") or math.inf
    if best < last_quarter or checks_since >= patience:
        return False
    before = math.log(perplexities[middle])
    after = math.log(perplexities[best])
    training_gain = training_loss(middle) - training_loss(best)
    return before - after > max(_LEAST_GAIN * before, _LEAST_SHARE_OF_TRAINING_GAIN * training_gain)


def _by_step(run: Results, metric: str) -> dict[int, float]:
    return {entry.step: entry.metrics[metric] for entry in run.journal if metric in entry.metrics}


def longer_command(runs: Sequence[Results]) -> str:
    """Returns the command that doubles the training of these seeds of one recipe.

    All get the same settings, so that they stay one row of a ranking.
    """
    settings = runs[0].record.settings
    pairs = []
    if minutes := settings.get("train.minutes"):
        # `zoo resume` wants more than the run took, with its compiling and scoring.
        taken = max(run.record.seconds for run in runs) / 60
        pairs.append(f"train.minutes={max(2 * minutes, round(1.25 * taken + 0.005, 2)):g}")
    if steps := settings.get("train.max_steps"):
        pairs.append(f"train.max_steps={2 * steps}")
    elif epochs := settings.get("train.epochs"):
        pairs.append(f"train.epochs={2 * epochs:g}")
    elif not minutes:
        pairs.append(f"train.max_steps={2 * max(run.record.steps for run in runs)}")
    return " && ".join(shlex.join(["zoo", "resume", run.handle, *pairs]) for run in runs)
