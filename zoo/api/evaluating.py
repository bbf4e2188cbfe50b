"""One score for a whole text."""

import reprlib
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from data_prep.errors import UserError
from data_prep.progress import Progress
from zoo.api.messages import Messages, tell
from zoo.comparison.comparability import DOUBT_MARK, copied_percentage, doubts
from zoo.contract import Predictor
from zoo.evaluation import methods
from zoo.evaluation.input_files import InputFiles
from zoo.evaluation.leakage import trained_share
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
    trained_share: float | None  # of the files, if there were some and it could be measured
    doubts: list[str]  # why the score may mislead

    @property
    def text(self) -> str:
        return self.split or ", ".join(self.files.names)

    @property
    def mark(self) -> str:
        return f" {DOUBT_MARK}" if self.doubts else ""

    def as_json(self) -> dict[str, object]:
        about = {"name": self.name, "text": self.text, "method": self.method.name}
        counts = {"nats": self.score.nats, "tokens": self.score.tokens, "bytes": self.score.bytes}
        figures = {**counts, **self.score.figures(), "settings": self.settings}
        caveats = {"trained_share": self.trained_share, "doubts": self.doubts}
        return {**about, "choices": self.files.choices, **figures, **caveats}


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
    share = None
    if split:
        stream = methods.held_out(source, split, progress)
    else:
        with tempfile.TemporaryDirectory() as folder:
            stream = files.stream(source, copy := Path(folder, "text"))
            share = trained_share([source, *method.mix], copy, progress)
    # Only now, so that a mistyped path is refused without the wait for Keras.
    fitted = methods.fit(source, load_predictor(), method, progress)
    score = fitted.score(stream)
    found = tell_caveats(source, files, split, share, progress)
    return Evaluation(source.name, files, split, method, fitted.settings, score, share, found)


def tell_caveats(
    source: ModelSource,
    files: InputFiles,
    split: str | None,
    share: float | None,
    progress: Progress,
) -> list[str]:
    """Say how the files were read, and why the score may mislead. Returns those reasons.

    `share` is how much of the files the model trained on.
    """
    found, lines = [], [*files.choices]
    if split:
        found = doubts(source.record)
    elif percentage := copied_percentage(share or 0):
        found = [f"{percentage} of this text also stands in the text that the model trained on."]
    elif share is None and source.run and not source.card.is_yardstick:
        lines.append("Its training text is not at hand, so this text was not checked against it.")
    for line in [*lines, *(f"{DOUBT_MARK} {doubt}" for doubt in found)]:
        progress.tell(line)
    return found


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
