"""A trained model, from Python."""

import os
import reprlib
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, overload

import numpy as np

from data_prep.errors import UserError
from data_prep.progress import Progress
from zoo.api.display import Page, Plot
from zoo.api.texts import AnyPath, AnyText, text_keys
from zoo.evaluation import methods as evaluating
from zoo.evaluation.input_files import Files
from zoo.evaluation.lines import LineScore, score_lines
from zoo.evaluation.scorer import Score
from zoo.exports.folder import export, holds_the_same
from zoo.formatting import escape_controls
from zoo.inference.quick import quick_text_model
from zoo.inference.sampling import Sampling, continuations, next_tokens
from zoo.inference.suggestions import next_words
from zoo.reports import curves, plots
from zoo.reports.embeddings import Embeddings
from zoo.reports.inspection import report
from zoo.settings import Recipe
from zoo.store.journal import read_journal
from zoo.store.loading import load_text_model, recipe_of, require_keras_model
from zoo.store.run import Run
from zoo.text_model import TextModel, check_texts
from zoo.tracking.lookup import resolve

if TYPE_CHECKING:
    import pandas as pd

    from zoo.layers.language_model import LanguageModel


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
    def history(self) -> "pd.DataFrame":
        """A row for each step at which anything was logged, and a column for each metric."""
        import pandas as pd

        rows: dict[int, dict[str, float]] = {}
        for entry in read_journal(self._run.journal_path)[0]:
            if self._run.step is None or entry.step <= self._run.step:
                rows.setdefault(entry.step, {"step": entry.step, "tokens": entry.tokens}).update(
                    entry.metrics
                )
        return pd.DataFrame([*rows.values()])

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
        """The text of one row of ids, which may be an array or a tensor."""
        tokenizer = self._run.tokenizer
        row = np.asarray(ids).tolist() if hasattr(ids, "__array__") else ids
        row = list(row) if isinstance(row, Iterable) and not isinstance(row, str) else [row]
        for token in row:
            if not isinstance(token, Integral) or not 0 <= int(token) < tokenizer.vocab_size:
                raise UserError(
                    f"{reprlib.repr(token)} is no id of {self.name}: give one row of whole numbers "
                    f"from 0 to {tokenizer.vocab_size - 1:,}"
                )
        return tokenizer.decode(row)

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

    def next_words(self, prompt: str = "", count: int = 10) -> list[tuple[str, float]]:
        """The likeliest whole words after `prompt`, or that complete its last one."""
        return [(word, p) for word, p, _ in next_words(self._text_model, prompt, count)]

    @overload
    def score(  # type: ignore[overload-overlap]
        self, lines: str, *, context: str = "", end: bool = True, by_word: bool = False
    ) -> LineScore: ...
    @overload
    def score(
        self,
        lines: Iterable[str],
        *,
        context: Iterable[str] = "",
        end: bool = True,
        by_word: bool = False,
    ) -> list[LineScore]: ...
    def score(
        self,
        lines: Iterable[str],
        *,
        context: Iterable[str] = "",
        end: bool = True,
        by_word: bool = False,
    ) -> LineScore | list[LineScore]:
        """One text, or each of several on its own: from a boundary, its end included.

        `context` is read first and not scored. It is one string for all, or one for each.
        """
        if isinstance(lines, str):
            return self.score([lines], context=context, end=end, by_word=by_word)[0]
        check_texts(lines)
        check_texts(context := "" if context is None else context)
        lines = list(lines)
        contexts = [context] * len(lines) if isinstance(context, str) else context
        return list(
            score_lines(self._text_model, lines, by_word=by_word, contexts=contexts, end=end)
        )

    def evaluate(
        self,
        path: AnyText | None = None,
        *,
        split: str | None = None,
        encoding: str | None = None,
        column: str | int | Sequence[str | int] | None = None,
        header: bool | None = None,
        format: str | None = None,
        cache: bool = False,
        dynamic: bool = False,
        mix: "Sequence[TrainedModel | AnyPath] | TrainedModel | AnyPath" = (),
    ) -> Score:
        """The score of the text at `path`, or else of a split: by default "test", if any.

        `path` is whatever `zoo.run` takes as text, such as a list of files.
        """
        if path is not None and split is not None:
            raise UserError("give a path or a split, not both")
        if split not in (None, "", "valid", "test"):
            raise UserError(f"split cannot be {reprlib.repr(split)}: give 'valid' or 'test'")
        if path is None:
            stream = evaluating.held_out(self._run, split or self._run.final_split, Progress())
        else:
            files = Files(_file_names(path), encoding, column, format, header)
            stream = files.stream(self._run)
            for choice in files.choices:
                tell(choice)
        others = mix if isinstance(mix, Iterable) and not isinstance(mix, str) else [mix]
        method = evaluating.Method(cache, dynamic, [run_of(other) for other in others if other])
        fitted = evaluating.fit(self._run, self._as_trained.predictor, method, Progress())
        return fitted.score(stream)

    def neighbors(self, token: str, count: int = 10) -> list[tuple[str, float]]:
        """The tokens whose embeddings are nearest, with their cosines."""
        return self._embeddings.neighbors(self._embeddings.ids_of(token), count)

    def plot(self) -> Plot:
        """The validation and training curves."""
        curves.require_results([self._run])
        return Plot(plots.draw(curves.curves([self._run], tell)))

    def inspect(self, path: AnyText | None = None) -> Page:
        """The report of `zoo inspect`, on the text at `path` or else the validation text."""
        files = Files([] if path is None else _file_names(path))
        return Page(report(self._run, files, tell).encode())

    def export(
        self,
        folder: AnyPath,
        format: str = "savedmodel",
        *,
        force: bool = False,
        quantize: bool = False,
    ) -> Path:
        """In a format of `zoo export`. Only with `force` does it replace another model's export."""
        destination = Path(_path(folder, "a folder")).expanduser()
        replace = force or holds_the_same(self._run, destination, format, quantize)
        return export(self._run, destination, str(format), replace, quantize)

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


def load(run: AnyPath) -> TrainedModel:
    """Whatever the command line takes as a RUN."""
    return TrainedModel(run_of(run))


def run_of(run: TrainedModel | AnyPath, fetch: bool = True) -> Run:
    reference = run._run.reference if isinstance(run, TrainedModel) else _path(run, "a run")
    return resolve(reference, fetch)


def _path(given: object, what: str) -> str:
    name = os.fspath(given) if isinstance(given, os.PathLike) else given
    if not isinstance(name, str) or "\0" in name:
        raise UserError(f"{reprlib.repr(given)} does not name {what}: give one string or path")
    return name


def _file_names(text: AnyText) -> list[str]:
    """Text in memory gets a file. An iterator, as of `Path.glob`, counts as a list."""
    (paths,) = text_keys(text=list(text) if isinstance(text, Iterator) else text).values()
    names = [
        _path(one, "a file") for one in (paths if isinstance(paths, list | tuple) else [paths])
    ]
    if not names:
        raise UserError("the list of files is empty: name at least one")
    return names


def tell(remark: str) -> None:
    print(escape_controls(remark), file=sys.stderr)
