"""What a served model does: generate, score and suggest words, within stated limits."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from data_prep.errors import UserError
from zoo.backend import muted
from zoo.contract import Predictor, State
from zoo.evaluation.lines import score_lines
from zoo.inference.keyboard.keyboard import Keyboard
from zoo.inference.keyboard.lexicon import Lexicon
from zoo.inference.sampling import Sampling, continuations
from zoo.serving import quick_model
from zoo.store.model_source import ModelSource

MOST_TEXTS = 256
MOST_CHARACTERS = 10_000  # in one text
MOST_TOKENS = 2_000  # generated for one text
MOST_TOKENS_IN_ALL = 20_000
MOST_WORDS = 30  # offered for one text
# MLflow's parameters cannot be null, so 0 turns top_k off and -1 the seed.
DEFAULTS = {
    "task": "generate",
    "tokens": 100,
    "temperature": 1.0,
    "top_k": 0,
    "top_p": 1.0,
    "seed": -1,
    "stop_at_end": False,
}


class SavedPredictor(Predictor):
    """A loaded SavedModel, as a predictor."""

    def __init__(self, saved: Any) -> None:
        self._saved = saved

    def initial_state(self, batch_size: int) -> State:
        return self._saved.initial_state(batch_size)

    def writing_state(self) -> State:
        if hasattr(self._saved, "writing_state"):  # which earlier releases did not save
            return self._saved.writing_state.numpy()
        return self.initial_state(1)

    def step(self, tokens: np.ndarray, state: State) -> tuple[np.ndarray, State]:
        logits, state = self._saved.step(tokens, state)
        return logits.numpy(), state


class Service:
    """Answers requests with the model that is in an export's folder."""

    def __init__(self, folder: Path) -> None:
        source = ModelSource.of_folder(folder, folder.name, str(folder))
        predictor = quick_model.read(source, folder) or _saved_model(folder)
        self._model = source.text_model(predictor)
        self._keyboard = Keyboard(self._model, Lexicon(source.tokenizer, source.words))

    def answer(self, texts: Sequence[object], params: Mapping[str, Any]) -> list[dict[str, Any]]:
        """One row for each text. `params` may set any of the keys in `DEFAULTS`."""
        params = {**DEFAULTS, **params}
        lines = [text for text in texts if isinstance(text, str)]
        if len(lines) < len(texts):
            raise UserError("every text must be a string")
        _check_limit(len(lines), MOST_TEXTS, "texts in a request")
        _check_limit(max(map(len, lines), default=0), MOST_CHARACTERS, "characters in a text")
        task = params["task"]
        if task == "score":
            return self._score(lines)
        if task == "next_words":
            return self._next_words(lines, params["top_k"] or 10)
        if task == "generate":
            return self._generate(lines, params)
        raise UserError(f"task cannot be {task!r}: choose generate, score or next_words")

    def _score(self, lines: list[str]) -> list[dict[str, Any]]:
        return [
            {"text": line.text, "log_probability": line.log_probability, "tokens": line.tokens}
            | line.figures()
            for line in score_lines(self._model, lines, by_token=False)
        ]

    def _next_words(self, lines: list[str], count: int) -> list[dict[str, Any]]:
        _check_limit(count, MOST_WORDS, "words for a text")
        rows: list[dict[str, Any]] = []
        for line in lines:
            suggestions = self._keyboard.suggest(line, count)
            words = [one.word for one in suggestions]
            probabilities = [one.probability for one in suggestions]
            rows.append({"text": line, "words": words, "probabilities": probabilities})
        return rows

    def _generate(self, lines: list[str], params: Mapping[str, Any]) -> list[dict[str, Any]]:
        sampling = Sampling(
            tokens=params["tokens"],
            temperature=params["temperature"],
            top_k=params["top_k"] or None,
            top_p=None if params["top_p"] == 1 else params["top_p"],
            seed=None if params["seed"] == -1 else params["seed"],
            stop_at_end=params["stop_at_end"],
        )
        _check_limit(sampling.tokens, MOST_TOKENS, "tokens for a text")
        _check_limit(sampling.tokens * len(lines), MOST_TOKENS_IN_ALL, "tokens for a request")
        return [{"text": line + continuations(self._model, line, sampling)[0]} for line in lines]


def _saved_model(folder: Path) -> Predictor:
    """Load the SavedModel, for a model that does not convert or that an earlier release logged."""
    with muted():
        import tensorflow as tf

        return SavedPredictor(tf.saved_model.load(str(folder)))


def _check_limit(asked: int, limit: int, what: str) -> None:
    if asked > limit:
        raise UserError(f"the limit is {limit:,} {what}, and this has {asked:,}: ask for less")
