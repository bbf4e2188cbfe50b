"""`zoo eval`: one score for a whole text, and the reasons that it may mislead."""

import reprlib
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from data_prep.errors import UserError
from data_prep.progress import Progress
from data_prep.splitting.split import copied_share
from zoo.api.messages import Messages, tell
from zoo.comparison.comparability import DOUBT_MARK, copied_percentage, doubts
from zoo.contract import Predictor
from zoo.evaluation import methods
from zoo.evaluation.input_files import InputFiles
from zoo.evaluation.methods import Method
from zoo.evaluation.scorer import Score
from zoo.store.model_source import ModelSource
from zoo.store.run_text import training_files
from zoo.tracking.tracker import Tracker

__all__ = ["Evaluation", "Method", "evaluate", "save_with_run"]


@dataclass(frozen=True)
class Evaluation:
    name: str
    files: InputFiles
    split: str | None  # if there were no files
    method: Method
    settings: dict[str, float]  # the method's settings, as fitted on validation text
    score: Score
    trained_share: float | None  # how much of the files it trained on, if that could be measured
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
        return {**about, "choices": self.files.reading_notes, **figures, **caveats}


def evaluate(
    source: ModelSource,
    load_predictor: Callable[[], Predictor],
    files: InputFiles,
    split: str | None,
    method: Method,
    progress: Progress,
) -> Evaluation:
    """Scores the files if there are any, or else a split of the model's own text."""
    split = chosen_split(source, files, split)
    share = None
    if split:
        stream = methods.held_out(source, split, progress)
    else:
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, "text")
            stream = files.stream(source, copy)
            share = trained_share([source, *method.mix], copy, progress)
    # Only now, so that a mistyped path is refused without the wait for Keras.
    fitted = methods.fit(source, load_predictor(), method, progress)
    score = fitted.score(stream)
    caveats = tell_caveats(source, files, split, share, progress)
    return Evaluation(
        name=source.name,
        files=files,
        split=split,
        method=method,
        settings=fitted.settings,
        score=score,
        trained_share=share,
        doubts=caveats,
    )


def trained_share(models: list[ModelSource], text: Path, progress: Progress) -> float | None:
    """Returns the share of a cleaned text that was trained on, by whichever model saw the most.

    It is None if no training text is at hand.
    """
    own = [model for model in models if model.results and not model.card.is_yardstick]
    files = dict.fromkeys(file for model in own for file in training_files(model, progress))
    if not files:
        return None
    progress.advance("looking for its training text", 0, 1)
    return max(copied_share(text, file, models[0].card.reading.documents) for file in files)


def tell_caveats(
    source: ModelSource,
    files: InputFiles,
    split: str | None,
    share: float | None,
    progress: Progress,
) -> list[str]:
    """Says how the files were read, and why the score may mislead. Returns those reasons.

    `share` is how much of the files the model trained on.
    """
    found = []
    lines = [*files.reading_notes]
    if split:
        found = doubts(source.record)
    elif percentage := copied_percentage(share or 0):
        found = [f"{percentage} of this text also stands in the text that the model trained on."]
    elif share is None and source.run and not source.card.is_yardstick:
        lines.append("Its training text is not at hand, so this text was not checked against it.")
    for line in [*lines, *(f"{DOUBT_MARK} {doubt}" for doubt in found)]:
        progress.tell(line)
    return found


def save_with_run(source: ModelSource, evaluation: Evaluation, offline: bool) -> None:
    """Saves a split's score with the model's run, unless it is the static one that the run has."""
    name = evaluation.method.name.replace("+", "_")
    if evaluation.split and name != "static":
        save_figures(source, evaluation.score.figures(f"{name}/{evaluation.split}/"), offline)


def save_figures(source: ModelSource, figures: dict[str, float], offline: bool) -> None:
    if run := source.unchanged_run():
        try:
            methods.log_figures(run, figures)
        except OSError as error:  # a read-only run, say, which must not cost the caller the score
            tell(f"The score is not kept with {run.name}: {error.strerror}")
        else:
            Tracker(Messages(), offline).send(run)


def chosen_split(source: ModelSource, files: InputFiles, split: str | None) -> str | None:
    """Returns the split to score, or None if there are files. The default is "test", if any."""
    if files.names and split:
        raise UserError("give a path or a split, not both")
    if split not in (None, "", "valid", "test"):
        raise UserError(f"split cannot be {reprlib.repr(split)}: give 'valid' or 'test'")
    if files.names:
        return None
    return split or source.record.final_split
