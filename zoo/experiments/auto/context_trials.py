"""Whether the mixtures of an `auto` get context mixing, and whether it should read characters.

Kneser-Ney cannot tell either, so small mixtures of a sample of the text are tried.
"""

from dataclasses import dataclass

from data_prep.progress import Progress
from data_prep.tokens import Prepared
from zoo.experiments.auto import counted
from zoo.experiments.auto.runs import AutoRuns
from zoo.families.mixture import fitting, trial
from zoo.families.mixture.context_mixing.fitting import MIXING_CONTEXTS
from zoo.machine import timing
from zoo.machine.timing import OutOfTime, StopAt, Stopwatch
from zoo.store.run import Run

_SHARE_FOR_THE_TRIALS = 0.1  # of the budget, at most
_SHARE_FOR_ITS_STEPS, _MOST_STEPS = 0.06, 4000  # of the work that is left
_SHARE_FOR_SCORING = 0.15  # of that work too; two mixtures must each score the held-out text
_LEAST_GAIN_OF_CHARACTERS = 0.08  # networks make up a smaller one, by reading more text


@dataclass(frozen=True)
class ContextMixingChoice:
    context_steps: int = 0  # of training for the context mixer; 0 leaves it out
    takes_characters: bool = False  # in place of the tokens that the counts chose


@dataclass(frozen=True)
class _Trial:
    score: float  # bits per byte
    steps: int  # that there is time for; 0 if there is none for scoring such a mixture


def choose_context_mixing(
    runs: AutoRuns, ngram_run: Run, progress: Progress
) -> ContextMixingChoice:
    """Choose by trials, as far as time allows. `ngram_run` is the best of the n-grams."""
    later = [run.record for label, run in runs.by_label().items() if not label.startswith("counts")]
    if later:  # the choice was made before it was stopped
        return ContextMixingChoice(later[0].settings.get("model.context_steps") or 0)
    if runs.plan.megabytes:  # its index would take all the room
        return ContextMixingChoice()
    end = timing.now() + _SHARE_FOR_THE_TRIALS * runs.budget.seconds
    in_time = StopAt(min(end, runs.budget.deadline.due), progress)
    try:
        return _choose_by_trials(runs, ngram_run, in_time)
    except OutOfTime:
        return ContextMixingChoice()


def _choose_by_trials(runs: AutoRuns, ngram_run: Run, progress: Progress) -> ContextMixingChoice:
    prepared = runs.prepared(counted.tokenizer_overrides(ngram_run), progress)
    mixed = _try_context_mixing(runs, prepared, progress)
    if not mixed.steps:
        return ContextMixingChoice()
    score_without = trial.bits_per_byte(prepared, 0, progress)
    if not trial.pays(mixed.score, score_without):
        return ContextMixingChoice()
    if not runs.plan.chooses_tokens:
        return ContextMixingChoice(mixed.steps)
    characters = _try_context_mixing(runs, runs.prepared(counted.CHARACTERS, progress), progress)
    if characters.steps and characters.score < (1 - _LEAST_GAIN_OF_CHARACTERS) * mixed.score:
        return ContextMixingChoice(characters.steps, takes_characters=True)
    return ContextMixingChoice(mixed.steps)


def _try_context_mixing(runs: AutoRuns, prepared: Prepared, progress: Progress) -> _Trial:
    watch = Stopwatch(progress)
    score = trial.bits_per_byte(prepared, trial.CONTEXT_STEPS, watch)
    work_left = runs.budget.work_left()
    seconds_a_step = watch.seconds_a_unit(MIXING_CONTEXTS)
    steps = min(_SHARE_FOR_ITS_STEPS * work_left / max(seconds_a_step, 1e-9), _MOST_STEPS)
    scoring_seconds = fitting.held_out_tokens(prepared) * watch.seconds_a_unit(fitting.WEIGHING)
    if steps < trial.CONTEXT_STEPS or scoring_seconds > _SHARE_FOR_SCORING * work_left:
        steps = 0
    return _Trial(score, int(round(steps, -2)))
