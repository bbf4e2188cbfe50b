"""`TrainedModel`: all that Python code can do with a model once it is trained."""

import html
import os
import reprlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, overload

import numpy as np

from data_prep.errors import UserError
from zoo.api import evaluating, exporting, keystrokes
from zoo.api.messages import Messages, tell
from zoo.api.opening import AnyPath, AnyRun, open_model, open_on_backend, quickest_model
from zoo.api.texts import AnyText, files_of
from zoo.comparison.ranking import Ranking
from zoo.evaluation.lines import LineScore, score_lines
from zoo.evaluation.scorer import Score
from zoo.inference.keyboard.keyboard import Keyboard
from zoo.inference.keyboard.lexicon import Lexicon
from zoo.inference.prefix.prefix import Prefix, empty_prefix, extend
from zoo.inference.sampling import Sampling, continuations, next_tokens
from zoo.reports import curves, plots
from zoo.reports.embeddings import Embeddings
from zoo.reports.inspection import report
from zoo.settings import Recipe
from zoo.store.files import write_output
from zoo.store.model_source import ModelSource
from zoo.text_model import TextModel, check_texts

if TYPE_CHECKING:
    import pandas as pd

    from zoo.layers.language_model import LanguageModel


@dataclass(frozen=True)
class _NotebookOutput:
    """Something that a notebook shows when it is the last value of a cell."""

    _content: bytes = field(repr=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes it to a file. It replaces only a file that zoo wrote."""
        write_output(Path(path), self._content)


class Plot(_NotebookOutput):
    def _repr_png_(self) -> bytes:
        return self._content


class Page(_NotebookOutput):
    def _repr_html_(self) -> str:
        # In a frame, so that the page's styles and the notebook's leave each other alone.
        page = html.escape(self._content.decode())
        style = "width:100%;height:700px;border:0"
        return f'<iframe sandbox srcdoc="{page}" style="{style}"></iframe>'


class TrainedModel:
    """A trained model, as `zoo.run`, `zoo.resume` and `zoo.load` return it.

    It stays the same model if its run is later resumed or deleted.
    """

    def __init__(self, source: ModelSource, on_keras: bool = False) -> None:
        self.source = source
        self._is_on_keras = on_keras or not source.card.has_network
        self._may_be_changed = False  # True once the caller has been handed the Keras model

    def __reduce__(self) -> tuple[object, ...]:
        """Pickles it without its compiled predictors, so that a worker can put it in a mixture."""
        return TrainedModel, (self.source,)

    def __repr__(self) -> str:
        card = self.source.card
        return f"<TrainedModel {self.name}: {card.family}, {card.parameters:,} parameters>"

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def handle(self) -> str:
        """The name or path by which a command, run in the working folder, finds this model."""
        return self.source.handle

    @property
    def folder(self) -> Path:
        return self.source.path

    @property
    def run_id(self) -> str | None:
        """MLflow's id for the run, or None until it is synced."""
        return self.source.run.mlflow_link.get("run_id") if self.source.run else None

    @property
    def parameters(self) -> int:
        return self.source.card.parameters

    @property
    def metrics(self) -> dict[str, float]:
        return dict(self.source.results.metrics) if self.source.results else {}

    @property
    def history(self) -> "pd.DataFrame":
        """A row for each step at which anything was logged, and a column for each metric."""
        import pandas as pd

        rows: dict[int, dict[str, float]] = {}
        journal = self.source.results.journal if self.source.results else []
        for entry in journal:
            row = rows.setdefault(entry.step, {"step": entry.step, "tokens": entry.tokens})
            row.update(entry.metrics)
        return pd.DataFrame([*rows.values()])

    @property
    def recipe(self) -> Recipe:
        return self.source.recipe

    @property
    def model(self) -> "LanguageModel":
        """The Keras model: `logits, state = model(tokens, model.initial_state(len(tokens)))`."""
        model = self.source.keras_model(self._as_trained.predictor, "has a Keras model")
        self._is_on_keras = True
        self._may_be_changed = True
        return model

    def encode(self, text: str) -> list[int]:
        """The ids that the model reads for `text`, with the boundary token first."""
        return self._text_model.prompt_ids(text)

    def decode(self, ids: Iterable[int]) -> str:
        """The text of one row of ids, which may be an array or a tensor."""
        tokenizer = self.source.tokenizer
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
        """Returns `prompt` with its continuation. A temperature of 0 is greedy."""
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
        """The likeliest whole words after `prompt`, or that complete its last one.

        It keeps what it has read, so calling it again after each key costs little.
        """
        if self._may_be_changed:  # then what the last keyboard has read may be out of date
            keyboard = Keyboard(self._text_model, self._lexicon)
        else:
            keyboard = self._keyboard
        return [(word, p) for word, p, _ in keyboard.suggest(prompt, count)]

    def prefix(self, text: str = "") -> Prefix:
        """The beginning of a text, which may stop inside a word, for a decoder to branch from."""
        # If the weights may have changed, what earlier prefixes have read may be out of date.
        start = empty_prefix(self._text_model) if self._may_be_changed else self._empty_prefix
        return start.extend(text)

    def extend(self, prefixes: Iterable[Prefix], texts: Iterable[str]) -> list[Prefix]:
        """Extends each prefix by its own text, or all by one. Many at once are quicker."""
        return extend(self._text_model, prefixes, texts)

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
        """Scores one text, or each of several on its own: from a boundary, its end included.

        `context` is read first and not scored. It is one string for all, or one for each.
        """
        if isinstance(lines, str):
            return self.score([lines], context=context, end=end, by_word=by_word)[0]
        check_texts(lines)
        if context is None:
            context = ""
        check_texts(context)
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
        """Scores the text at `path`, or else a split: by default "test", if any.

        `path` is whatever `zoo.run` takes as text, such as a list of files.
        """
        files = files_of(path, encoding, column, format, header)
        others = mix if isinstance(mix, Iterable) and not isinstance(mix, str) else [mix]
        method = evaluating.Method(cache, dynamic, [open_model(other) for other in others if other])
        evaluation = evaluating.evaluate(
            self.source, lambda: self._as_trained.predictor, files, split, method, Messages()
        )
        if not self._may_be_changed:
            evaluating.save_with_run(self.source, evaluation, offline=self.run_id is None)
        return evaluation.score

    def evaluate_typing(
        self, path: AnyText | None = None, *, split: str | None = None
    ) -> dict[str, float]:
        """Returns `keystrokes_saved`, `top1` and `top3` as shares, as `zoo eval --typing` does."""
        files = files_of(path)
        keyboard = Keyboard(self._text_model, self._lexicon)
        found = keystrokes.evaluate(self.source, lambda: keyboard, files, split, Messages())
        if not self._may_be_changed:
            keystrokes.save_with_run(self.source, found, offline=self.run_id is None)
        return found.typing.figures()

    def neighbors(self, token: str, count: int = 10) -> list[tuple[str, float]]:
        """The tokens whose embeddings are nearest, with their cosines."""
        return self._embeddings.neighbors(self._embeddings.ids_of(token), count)

    def plot(self) -> Plot:
        """The validation and training curves."""
        if not self.source.results:
            raise UserError(f"{self.name} is only a model's file, and has no curves")
        return Plot(plots.draw(curves.curves(Ranking.of_runs([self.source.results]), tell)))

    def inspect(self, path: AnyText | None = None) -> Page:
        """The report of `zoo inspect`, on the text at `path` or else the validation text."""
        return Page(report(self.source, files_of(path), tell).encode())

    def export(
        self,
        folder: AnyPath,
        format: str = "savedmodel",
        *,
        force: bool = False,
        quantize: bool = False,
        lean: bool = False,
    ) -> Path:
        """Writes it as `zoo export` does. Only `force` replaces another model's export."""
        return exporting.export(
            self.source, folder, format, force, quantize, lean, replace_same=True
        )

    @property
    def _text_model(self) -> TextModel:
        """The form of the model that answers: the quick graph, unless Keras was asked for."""
        return self._as_trained if self._is_on_keras else self._quick

    @cached_property
    def _as_trained(self) -> TextModel:
        return self.source.text_model()

    @cached_property
    def _quick(self) -> TextModel:
        return quickest_model(self.source)

    @cached_property
    def _empty_prefix(self) -> Prefix:
        return empty_prefix(self._text_model)

    @cached_property
    def _lexicon(self) -> Lexicon:
        return Lexicon(self.source.tokenizer, self.source.words)

    @cached_property
    def _keyboard(self) -> Keyboard:
        return Keyboard(self._text_model, self._lexicon)

    @cached_property
    def _embeddings(self) -> Embeddings:
        return Embeddings.of(self.source)


def load(run: AnyRun, *, backend: str | None = None) -> TrainedModel:
    """Opens whatever the command line takes as a RUN. With a `backend`, it answers on Keras."""
    return TrainedModel(open_on_backend(run, backend), on_keras=bool(backend))
