"""One score for a whole text."""

import reprlib
from collections.abc import Callable
from dataclasses import dataclass

from data_prep.errors import UserError
from data_prep.progress import Progress
from zoo.api.messages import Messages, tell
from zoo.comparison.comparability import DOUBT_MARK, doubts
from zoo.contract import Predictor
from zoo.evaluation import methods
from zoo.evaluation.input_files import InputFiles
from zoo.evaluation.methods import Method
from zoo.evaluation.scorer import Score
from zoo.store.model_source import ModelSource
from zoo.tracking.tracker import Tracker

__all__ = ["Evaluation", "Method", "evaluate", "keep"]


@dataclass(frozen=True)
class Evaluation:
    name: str
    files: InputFiles
    split: str | None  # if there were no files
    method: Method
    settings: dict[str, float]  # the method's, as fitted on validation text
    score: Score

    @property
    def text(self) -> str:
        return self.split or ", ".join(self.files.names)

    def as_json(self) -> dict[str, object]:
        about = {"name": self.name, "text": self.text, "method": self.method.name}
        counts = {"nats": self.score.nats, "tokens": self.score.tokens, "bytes": self.score.bytes}
        figures = {**counts, **self.score.figures(), "settings": self.settings}
        return {**about, "choices": self.files.choices, **figures}


def evaluate(
    source: ModelSource,
    load_predictor: Callable[[], Predictor],
    files: InputFiles,
    split: str | None,
    method: Method,
    progress: Progress,
) -> Evaluation:
    """Of the files if there are any, or else of a split."""
    split = chosen_split(source, files, split)
    stream = methods.held_out(source, split, progress) if split else files.stream(source)
    # Only now, so that a mistyped path is refused without the wait for Keras.
    fitted = methods.fit(source, load_predictor(), method, progress)
    score = fitted.score(stream)
    tell_caveats(source, files, split, progress)
    return Evaluation(source.name, files, split, method, fitted.settings, score)


def tell_caveats(
    source: ModelSource, files: InputFiles, split: str | None, progress: Progress
) -> None:
    """How the files were read, or why a score of the run's own split may flatter."""
    marks = (f"{DOUBT_MARK} {doubt}" for doubt in (doubts(source.record) if split else []))
    for line in [*files.choices, *marks]:
        progress.tell(line)


def keep(source: ModelSource, evaluation: Evaluation, offline: bool) -> None:
    """A split's score by another method than the static one is kept with the run that it is of."""
    if evaluation.split and (name := evaluation.method.name.replace("+", "_")) != "static":
        keep_figures(source, evaluation.score.figures(f"{name}/{evaluation.split}/"), offline)


def keep_figures(source: ModelSource, figures: dict[str, float], offline: bool) -> None:
    if run := source.unchanged_run():
        try:
            methods.log_figures(run, figures)
        except OSError as error:  # a read-only run, say, which must not cost the caller the score
            tell(f"The score is not kept with {run.name}: {error.strerror}")
        else:
            Tracker(Messages(), offline).send(run)


def chosen_split(source: ModelSource, files: InputFiles, split: str | None) -> str | None:
    """None if there are files. By default it is "test", if there is one."""
    if files.names and split:
        raise UserError("give a path or a split, not both")
    if split not in (None, "", "valid", "test"):
        raise UserError(f"split cannot be {reprlib.repr(split)}: give 'valid' or 'test'")
    return None if files.names else split or source.record.final_split
