"""The Python interface. docs/python.md shows it in use."""

import contextlib
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from data_prep.progress import Progress
from zoo.evaluation.input_files import Files
from zoo.evaluation.lines import LineScore, score_lines
from zoo.evaluation.scorer import Score
from zoo.exports.folder import export
from zoo.formatting import escape_controls
from zoo.inference.cached import quick_text_model
from zoo.insight.embeddings import Embeddings
from zoo.serving.sampling import Sampling, continuations, next_tokens
from zoo.settings import Recipe
from zoo.settings.scripts import Script, load_script
from zoo.store.loading import load_text_model, recipe_of, require_keras_model
from zoo.store.run import Run
from zoo.text_model import TextModel
from zoo.tracking.lookup import resolve
from zoo.workflows import evaluate as evaluating
from zoo.workflows import resume as resuming
from zoo.workflows.job import Options, require_success
from zoo.workflows.recipe_data import TextLoader
from zoo.workflows.start import NewRun, Request

if TYPE_CHECKING:
    from zoo.layers.language_model import LanguageModel

AnyPath = str | os.PathLike[str]


class TrainedModel:
    """A run's best model. `zoo.run`, `zoo.resume` and `zoo.load` return one."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._is_lent = False  # whether the caller has the Keras model, and so may change it

    def __repr__(self) -> str:
        record = self._run.record
        return f"<TrainedModel {self.name}: {record.family}, {record.parameters:,} parameters>"

    @property
    def name(self) -> str:
        return self._run.name

    @property
    def folder(self) -> Path:
        return self._run.folder

    @property
    def run_id(self) -> str | None:
        """MLflow's id for the run, or None until it is synced."""
        return self._run.link.get("run_id")

    @property
    def parameters(self) -> int:
        return self._run.record.parameters

    @property
    def metrics(self) -> dict[str, float]:
        return dict(self._run.metrics())

    @property
    def recipe(self) -> Recipe:
        return recipe_of(self._run)

    @property
    def model(self) -> "LanguageModel":
        """The Keras model: `logits, state = model(tokens, model.initial_state(len(tokens)))`."""
        model = require_keras_model(self._run, self._as_trained.predictor, "has a Keras model")
        self._is_lent = True
        return model

    def encode(self, text: str) -> list[int]:
        """The ids that the model reads for `text`, with the boundary token first."""
        return self._text_model.prompt_ids(text)

    def decode(self, ids: Iterable[int]) -> str:
        return self._run.tokenizer.decode(ids)

    def generate(
        self,
        prompt: str = "",
        *,
        tokens: int = 200,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        stop_at_end: bool = False,
        allow_unknown: bool = True,
    ) -> str:
        """`prompt` and its continuation. A temperature of 0 is greedy."""
        sampling = Sampling(
            tokens=tokens,
            temperature=temperature,
            top_k=top_k,
            top_p=top_p,
            seed=seed,
            stop_at_end=stop_at_end,
            allow_unknown=allow_unknown,
        )
        return prompt + continuations(self._text_model, prompt, sampling)[0]

    def next_tokens(self, prompt: str = "", count: int = 10) -> list[tuple[str, float]]:
        """The likeliest tokens after `prompt`, with their probabilities."""
        return [(token, p) for token, p, _ in next_tokens(self._text_model, prompt, count)]

    @overload
    def score(self, lines: str) -> LineScore: ...  # type: ignore[overload-overlap]
    @overload
    def score(self, lines: Iterable[str]) -> list[LineScore]: ...
    def score(self, lines: str | Iterable[str]) -> LineScore | list[LineScore]:
        """One text, or each of several on its own: from a boundary, its end included."""
        if isinstance(lines, str):
            return self.score([lines])[0]
        return list(score_lines(self._text_model, lines))

    def evaluate(
        self,
        path: AnyPath | None = None,
        *,
        split: str | None = None,
        encoding: str | None = None,
        column: str | int | Sequence[str | int] | None = None,
        header: bool | None = None,
        format: str | None = None,
        cache: bool = False,
        dynamic: bool = False,
        mix: "Sequence[TrainedModel | AnyPath]" = (),
    ) -> Score:
        """The score of the text at `path`, or else of a split: by default "test", if any."""
        if path is None:
            stream = evaluating.held_out(self._run, split or self._run.final_split, Progress())
        else:
            files = Files([os.fspath(path)], encoding, column, format, header)
            stream = files.stream(self._run)
            for choice in files.choices:
                print(escape_controls(choice), file=sys.stderr)
        method = evaluating.Method(cache, dynamic, [_run_of(other) for other in mix])
        fitted = evaluating.fit(self._run, self._as_trained.predictor, method, Progress())
        return fitted.score(stream)

    def neighbors(self, token: str, count: int = 10) -> list[tuple[str, float]]:
        """The tokens whose embeddings are nearest, with their cosines."""
        return self._embeddings.neighbors(self._embeddings.ids_of(token), count)

    def export(self, folder: AnyPath, format: str = "savedmodel", *, force: bool = False) -> Path:
        """Write "savedmodel", "keras", "onnx" or "embeddings". `force` replaces an export."""
        return export(self._run, Path(folder), format, force)

    @property
    def _text_model(self) -> TextModel:
        return self._as_trained if self._is_lent or not self._run.record.is_trained else self._quick

    @cached_property
    def _as_trained(self) -> TextModel:
        return load_text_model(self._run)

    @cached_property
    def _quick(self) -> TextModel:
        return quick_text_model(self._run)

    @cached_property
    def _embeddings(self) -> Embeddings:
        return Embeddings.of(self._run)


def recipe(name: AnyPath) -> Recipe:
    """A built-in recipe by name, or the one that a script sets."""
    return load_script(os.fspath(name)).recipe


def load(run: AnyPath) -> TrainedModel:
    """A run by name, path, id or "latest", or an exported folder."""
    return TrainedModel(resolve(os.fspath(run)))


def run(
    recipe: Recipe | AnyPath,
    overrides: Mapping[str, Any] | None = None,
    *,
    text: AnyPath | Sequence[AnyPath] | None = None,
    name: str | None = None,
    experiment: str | None = None,
    start_from: TrainedModel | AnyPath | None = None,
    backend: str | None = None,
    device: str = "auto",
    devices: int = 1,
    offline: bool = False,
    quiet: bool = False,
) -> TrainedModel:
    """Train a recipe, as `zoo run` does. `overrides` holds dotted keys."""
    if isinstance(recipe, Recipe):
        script = Script(recipe.model.short_name(), recipe)
    else:
        script = load_script(os.fspath(recipe))
    changes = {**(overrides or {}), **({} if text is None else {"data.text": text})}
    parent = None if start_from is None else _run_of(start_from)
    request = Request(script, changes, name, experiment, parent)
    with _progress(quiet) as progress:
        new = NewRun(request, Options(backend, device, offline, devices), TextLoader(), progress)
        return TrainedModel(require_success(new.train()))


def resume(
    run: TrainedModel | AnyPath,
    overrides: Mapping[str, Any] | None = None,
    *,
    backend: str | None = None,
    device: str = "auto",
    devices: int = 1,
    offline: bool = False,
    quiet: bool = False,
) -> TrainedModel:
    """Carry a run on, as `zoo resume` does."""
    with _progress(quiet) as progress:
        options = Options(backend, device, offline, devices)
        ended = resuming.resume(_run_of(run, fetch=False), overrides or {}, options, progress)
        return TrainedModel(require_success(ended))


def _run_of(run: TrainedModel | AnyPath, fetch: bool = True) -> Run:
    return Run(run.folder) if isinstance(run, TrainedModel) else resolve(os.fspath(run), fetch)


@contextlib.contextmanager
def _progress(quiet: bool) -> Iterator[Progress]:
    from zoo.terminal import Terminal  # importing Rich draws from the global random generator

    with Terminal() as terminal:
        yield Progress() if quiet else terminal
