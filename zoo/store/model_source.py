"""A model as every use of it takes it: weights, tokenizer and card, read once."""

import contextlib
import functools
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np

from data_prep import cache
from data_prep.errors import UserError, listed
from data_prep.reading import Reading
from data_prep.tokenizers import Tokenizer, load_tokenizer
from data_prep.tokens import Stream
from data_prep.word_list import WORD_LIST, words_in, write_words
from zoo.contract import Predictor
from zoo.settings import Data, ModelSettings, Recipe, Target
from zoo.settings.model import FAMILIES, CombinedSettings, YardstickSettings, under
from zoo.store.custom_code import class_of
from zoo.store.files import DamagedFile, read_arrays, read_json, read_notes, write_arrays
from zoo.store.journal import write_journal
from zoo.store.record import Card, Record, read_record, write_record
from zoo.store.results import Results
from zoo.store.run import Run
from zoo.text_model import TextModel

Arrays = dict[str, np.ndarray]
Value = TypeVar("Value")
_MEMBER = "member-"  # with its number, begins the names of a member's arrays


@dataclass(frozen=True, eq=False)
class ModelSource:
    """A run, a snapshot, an export, a shipped model and an ARPA file each give one.

    Whatever then happens to the files, it stays the model that it was.
    """

    name: str
    handle: str  # what to type for it in the working folder
    path: Path
    card: Card
    _tokenizer: Callable[[], Tokenizer]
    _weights: Callable[[], Arrays]
    _held_out: Callable[[], Arrays] = dict
    results: Results | None = None  # unless it was not trained by zoo
    script: bytes | None = None  # the recipe's, which may define a user's own class
    run: Run | None = None  # the training that it is from, if that is at hand
    step: int | None = None  # of a snapshot
    _defined: type[ModelSettings] | None = None  # the class that had its family's name then
    _words: Callable[[], list[str] | None] = type(None)

    @classmethod
    def of_folder(cls, folder: Path, name: str, handle: str) -> Self:
        """An export's, or a shipped model's."""
        record = read_record(folder)
        return cls._read(folder, Results.read(folder, name, handle, record, record.status))

    @classmethod
    def of_run(cls, run: Run) -> Self:
        """Its best model so far."""
        source = cls._read(run.folder, run.results())
        if not run.weights_path.exists():
            problem = UserError(
                f"{run.name} has no weights yet (it is {run.status}): they are saved at its "
                f"first validation; `zoo resume {run.handle}` carries a stopped run on"
            )
            source = replace(source, _weights=functools.partial(_raise, problem))
        return replace(source, run=run)

    @classmethod
    def of_snapshot(cls, run: Run, step: int) -> Self:
        """The run as it was at one step. Its final scores are not the snapshot's."""
        if not (path := run.snapshot_path(step)).exists():
            names = (path.stem for path in path.parent.glob("*.npz"))
            steps = sorted(int(name) for name in names if name.isdecimal())
            kept = f"it has {listed(steps, 12)}" if steps else "train.keep_at=STEP,… keeps some"
            raise UserError(f"{run.name} has no snapshot of step {step}: {kept}")
        whole = run.results()
        then = {"status": "finished", "steps": step, "tokens_seen": read_notes(path)["tokens_seen"]}
        unscored: dict[str, Any] = {
            "metrics": {},
            "samples": [],
            "target": None,
            "reproduced": None,
        }
        results = replace(
            whole,
            name=f"{run.name}@{step}",
            handle=f"{run.handle}@{step}",
            record=whole.record.model_copy(update=then | unscored),
            journal=[entry for entry in whole.journal if entry.step <= step],
            valid_blocks=None,
        )
        return replace(cls._read(run.folder, results, path), run=run, step=step)

    @classmethod
    def of_file(cls, path: str, model: YardstickSettings) -> Self:
        """It has no text of its own, and reads each line as a sentence."""
        tokenizer, model = model.own_tokenizer(), model.changed(model.pinned())
        card = Card(
            family=model.family(),
            settings=Recipe(model=model, data=Data(documents="lines")).flat(),
            reading=Reading(documents="lines"),
            tokenizer_kind=tokenizer.kind,
            tokenizer_digest=cache.key_of(model.model_dump()),
            vocab_size=tokenizer.vocab_size,
            boundary_id=tokenizer.end_id,
            parameters=model.parameter_count(),
        )
        file = Path(path).expanduser().absolute()
        return cls(file.name, path, file, card, functools.partial(_same, tokenizer), dict)

    @classmethod
    def _read(cls, folder: Path, results: Results, weights: Path | None = None) -> Self:
        held_out, script = folder / "held_out.npz", folder / "recipe.py"
        return cls(
            results.name,
            results.handle,
            folder,
            results.record,
            _read_now(lambda: _tokenizer_in(folder)),
            _read_now(lambda: _weights_in(weights or folder / "weights.npz")),
            _read_now(lambda: read_arrays(held_out)[0] if held_out.exists() else {}),
            results,
            script.read_bytes() if script.exists() else None,
            _defined=FAMILIES.get(results.record.family),
            _words=functools.partial(_unpacked_words, folder, _bytes_of(folder / WORD_LIST)),
        )

    def __getstate__(self) -> dict[str, Any]:
        """For a worker, which finds the class for itself."""
        return {k: v for k, v in vars(self).items() if k != "recipe"} | {"_defined": None}

    @property
    def tokenizer(self) -> Tokenizer:
        return self._tokenizer()

    @property
    def weights(self) -> Arrays:
        return self._weights()

    @property
    def words(self) -> list[str] | None:
        """Those that it may suggest. None for a yardstick, and a run from before word lists."""
        return self._words()

    @property
    def record(self) -> Record:
        """How zoo trained it."""
        if self.results is None:
            raise UserError(f"{self.name} is only a model's file: name a text to score with it")
        return self.results.record

    @functools.cached_property
    def recipe(self) -> Recipe:
        """A user's class is the code that was trained, or else this is refused."""
        family: str | type[ModelSettings] = self.card.family
        if self.card.is_custom:
            path = self.path / ("recipe.py" if self.results else "run.json")  # as a member's is
            family = class_of(self.name, self.card, self._defined, self.script, path)
        recipe = Recipe.from_flat(family, self.card.settings)
        target = self.results.record.target if self.results else None
        return recipe.changed({"target": target and Target(**target)})

    def predictor(self, load: "Callable[[ModelSource], Predictor] | None" = None) -> Predictor:
        """A new one each time. Keras is imported only if it is neural. `load` makes its members."""
        weights, card, model = self.weights, self.card, self.recipe.model
        if isinstance(model, CombinedSettings):
            members = [*map(load or ModelSource.predictor, self.members(weights))]
            return model.combine(without_members(weights), members, card.boundary_id)
        return model.load_predictor(weights, card.vocab_size, card.boundary_id)

    def with_weights(self, weights: Arrays) -> Self:
        return replace(self, _weights=functools.partial(_same, weights))

    def members(self, weights: Mapping[str, np.ndarray]) -> list["ModelSource"]:
        """The models that it holds, given arrays that include their `joined_weights`."""
        shared = {key: getattr(self.card, key) for key in Card.model_fields if key != "members"}
        return [
            ModelSource(
                one.name,
                self.handle,
                self.path,
                Card(**shared | one.model_dump(include=set(shared))),
                self._tokenizer,
                functools.partial(under, f"{_MEMBER}{number}/", weights),
                script=one.script.encode() if one.script else None,
                _defined=FAMILIES.get(one.family),
            )
            for number, one in enumerate(self.card.members, 1)
        ]

    def held_models(self) -> list["ModelSource"]:
        """Its members as models to start from. Each has this one's record of the text."""
        assert self.results
        held = []
        for member in self.members(self.weights):
            record = self.record.model_copy(update=dict(member.card))
            results = replace(self.results, record=record)
            own = replace(member, card=record, results=results, run=self.run, _words=self._words)
            held.append(own.with_weights(member.weights))
        return held

    def check_same_tokens(self, other: "ModelSource") -> None:
        same = ("tokenizer_digest", "boundary_id")
        if any(getattr(other.card, key) != getattr(self.card, key) for key in same):
            raise UserError(
                f"{other.name} and {self.name} have different tokens, and cannot be mixed: train "
                "both on the same text, with the same tokenizer.kind and tokenizer.vocab_size "
                f"({self.name} has {self.card.vocab_size})"
            )

    def text_model(self, predictor: Predictor | None = None) -> TextModel:
        return TextModel(predictor or self.predictor(), self.tokenizer, self.card.reading)

    def keras_model(self, predictor: Predictor, purpose: str) -> Any:
        if predictor.keras_model is None:
            raise UserError(
                f"{self.name} ({self.card.family}) is not a neural run, which {purpose}"
            )
        return predictor.keras_model

    def own_weights(self, purpose: str) -> Arrays:
        if self.card.is_yardstick:
            raise UserError(
                f"{self.name} was trained elsewhere, and its run holds no weights {purpose}: "
                "it works in `zoo eval`, `score` and `generate`"
            )
        return self.weights

    @property
    def has_held_out_text(self) -> bool:
        return bool(self._held_out())

    def held_out(self, split: str) -> Stream:
        if (ids := self._held_out().get(split)) is None:
            raise UserError(f"{self.name} holds no {split} text: name a file to use in its place")
        if ids.max() >= self.card.vocab_size:
            path = self.path / "held_out.npz"
            raise DamagedFile(f"{path} holds ids outside the vocabulary: restore it from a copy")
        facts = self.record.splits[split]
        return Stream(ids, facts.bytes, facts.lost, facts.folded)

    def unchanged_run(self) -> Run | None:
        """The run whose best model this still is, if there is one."""
        with contextlib.suppress(UserError):
            if self.run and self.step is None and (now := Run(self.path)).record == self.record:
                return now
        return None

    def save(self, folder: Path) -> None:
        """All of it, for another process to open with `of_folder`."""
        assert self.results
        write_record(folder, self.record)
        write_journal(folder / "journal.jsonl", self.results.journal)
        write_arrays(folder / "weights.npz", self.weights, {})
        write_arrays(folder / "held_out.npz", self._held_out(), {})
        self.tokenizer.save(folder)
        if (words := self.words) is not None:
            write_words(folder, words)
        if self.script:
            (folder / "recipe.py").write_bytes(self.script)


def joined_weights(members: Sequence[ModelSource]) -> Arrays:
    return {
        f"{_MEMBER}{number}/{key}": array
        for number, member in enumerate(members, 1)
        for key, array in member.weights.items()
    }


def without_members(weights: Arrays) -> Arrays:
    return {key: array for key, array in weights.items() if not key.startswith(_MEMBER)}


def _read_now(read: Callable[[], Value]) -> Callable[[], Value]:
    """A part that is missing or damaged is refused only when it is used."""
    try:
        value = read()
    except UserError as problem:
        return functools.partial(_raise, problem)
    return functools.partial(_same, value)  # which pickles, for a worker


def _same(value: Value) -> Value:
    return value


def _raise(problem: UserError) -> Any:
    raise problem


def _tokenizer_in(folder: Path) -> Tokenizer:
    try:
        return load_tokenizer(folder)
    except (KeyError, OSError, ValueError):
        raise DamagedFile(f"the tokenizer in {folder} is damaged or missing") from None


def _bytes_of(path: Path) -> bytes | None:
    return path.read_bytes() if path.exists() else None


def _unpacked_words(folder: Path, packed: bytes | None) -> list[str] | None:
    try:
        return None if packed is None else words_in(packed)
    except (EOFError, OSError, ValueError, zlib.error):
        raise DamagedFile(f"{folder / WORD_LIST} is damaged: restore it, or delete it") from None


def _weights_in(path: Path) -> Arrays:
    if read_json(path.with_name("export.json")).get("lean"):
        raise UserError(
            f"{path.parent.name} was exported with --lean, and zoo cannot run it: name its run"
        )
    # The models that ship with the package are stored in half the space.
    arrays = read_arrays(path)[0]
    return {k: a.astype(np.float32) if a.dtype == np.float16 else a for k, a in arrays.items()}
