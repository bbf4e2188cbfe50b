"""`ModelSource`: a stored model's weights, tokenizer and card, read once for every use of it."""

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


def _no_words() -> None:
    return None


@dataclass(frozen=True, eq=False)
class ModelSource:
    """A model as it was read from a run, a snapshot, an export, a shipped model or an ARPA file.

    Whatever then happens to the files, it stays the model that it was. The parts that may be
    missing or damaged are held as functions, so that they raise only when they are used.
    """

    name: str
    handle: str  # what to type for it in the working folder
    path: Path
    card: Card
    _tokenizer: Callable[[], Tokenizer]
    _weights: Callable[[], Arrays]
    _held_out: Callable[[], Arrays] = dict
    results: Results | None = None  # None if zoo did not train it
    script: bytes | None = None  # the recipe's, which may define a user's own class
    run: Run | None = None  # the training that it is from, if that is at hand
    step: int | None = None  # of a snapshot
    _defined: type[ModelSettings] | None = None  # its family's class, when it was read
    _words: Callable[[], list[str] | None] = _no_words

    @classmethod
    def of_folder(cls, folder: Path, name: str, handle: str) -> Self:
        """The model in the folder of an export or of a shipped model."""
        record = read_record(folder)
        return cls._read(folder, Results.read(folder, name, handle, record, record.status))

    @classmethod
    def of_run(cls, run: Run) -> Self:
        """The best model that a run has saved so far."""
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
        """A run's model as it was at one step. It has none of the run's final scores."""
        path = run.snapshot_path(step)
        if not path.exists():
            names = (file.stem for file in path.parent.glob("*.npz"))
            steps = sorted(int(name) for name in names if name.isdecimal())
            kept = f"it has {listed(steps, 12)}" if steps else "train.keep_at=STEP,… keeps some"
            raise UserError(f"{run.name} has no snapshot of step {step}: {kept}")
        final = run.results()
        at_that_step: dict[str, Any] = {
            "status": "finished",
            "steps": step,
            "tokens_seen": read_notes(path)["tokens_seen"],
            "metrics": {},
            "samples": [],
            "target": None,
            "reproduced": None,
        }
        results = replace(
            final,
            name=f"{run.name}@{step}",
            handle=f"{run.handle}@{step}",
            record=final.record.model_copy(update=at_that_step),
            journal=[entry for entry in final.journal if entry.step <= step],
            valid_blocks=None,
        )
        return replace(cls._read(run.folder, results, path), run=run, step=step)

    @classmethod
    def of_file(cls, path: str, model: YardstickSettings) -> Self:
        """The model in a file such as an ARPA file.

        It has no text of its own, and reads each line as a sentence.
        """
        tokenizer = model.own_tokenizer()
        model = model.changed(model.pinned())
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
        return cls(
            name=file.name,
            handle=path,
            path=file,
            card=card,
            _tokenizer=functools.partial(_same, tokenizer),
            _weights=dict,  # it has no arrays of ours
        )

    @classmethod
    def _read(cls, folder: Path, results: Results, weights: Path | None = None) -> Self:
        held_out = folder / "held_out.npz"
        return cls(
            name=results.name,
            handle=results.handle,
            path=folder,
            card=results.record,
            _tokenizer=_read_now(lambda: _tokenizer_in(folder)),
            _weights=_read_now(lambda: _weights_in(weights or folder / "weights.npz")),
            _held_out=_read_now(lambda: read_arrays(held_out)[0] if held_out.exists() else {}),
            results=results,
            script=_bytes_of(folder / "recipe.py"),
            _defined=FAMILIES.get(results.record.family),
            _words=functools.partial(_unpacked_words, folder, _bytes_of(folder / WORD_LIST)),
        )

    def __getstate__(self) -> dict[str, Any]:
        """Pickle it without a user's class, which a worker process finds for itself."""
        state = dict(vars(self))
        state.pop("recipe", None)
        state["_defined"] = None
        return state

    @property
    def tokenizer(self) -> Tokenizer:
        return self._tokenizer()

    @property
    def weights(self) -> Arrays:
        return self._weights()

    @property
    def words(self) -> list[str] | None:
        """The words that it may suggest. A yardstick and a run from before word lists have None."""
        return self._words()

    @property
    def record(self) -> Record:
        """The record of how zoo trained the model. A model's file has none, and is refused."""
        if self.results is None:
            raise UserError(f"{self.name} is only a model's file: name a text to score with it")
        return self.results.record

    @functools.cached_property
    def recipe(self) -> Recipe:
        """The recipe that the model was trained by. A user's class is refused if it has changed."""
        family: str | type[ModelSettings] = self.card.family
        if self.card.is_custom:
            # A member has no results, and its script is inside its holder's run.json.
            path = self.path / ("recipe.py" if self.results else "run.json")
            family = class_of(self.name, self.card, self._defined, self.script, path)
        recipe = Recipe.from_flat(family, self.card.settings)
        target = self.results.record.target if self.results else None
        return recipe.changed({"target": Target(**target) if target else None})

    def predictor(self, load: "Callable[[ModelSource], Predictor] | None" = None) -> Predictor:
        """Build a new predictor from the weights. Keras is imported only for a neural model.

        `load`, if given, builds the predictor of each member of a mixture.
        """
        weights = self.weights
        model = self.recipe.model
        if isinstance(model, CombinedSettings):
            load_member = load or ModelSource.predictor
            members = [load_member(member) for member in self.members(weights)]
            return model.combine(without_members(weights), members, self.card.boundary_id)
        return model.load_predictor(weights, self.card.vocab_size, self.card.boundary_id)

    def with_weights(self, weights: Arrays) -> Self:
        return replace(self, _weights=functools.partial(_same, weights))

    def members(self, weights: Mapping[str, np.ndarray]) -> list["ModelSource"]:
        """The models that a mixture holds. `weights` must include their `joined_weights`."""
        shared = {key: getattr(self.card, key) for key in Card.model_fields if key != "members"}
        return [
            ModelSource(
                name=member.name,
                handle=self.handle,
                path=self.path,
                card=Card(**shared | member.model_dump(include=set(shared))),
                _tokenizer=self._tokenizer,
                _weights=functools.partial(under, f"{_MEMBER}{number}/", weights),
                script=member.script.encode() if member.script else None,
                _defined=FAMILIES.get(member.family),
            )
            for number, member in enumerate(self.card.members, 1)
        ]

    def held_models(self) -> list["ModelSource"]:
        """A mixture's members as models to start from. Each takes its record of the text."""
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
        """The predictor's Keras model. `purpose` ends the message if it has none."""
        if predictor.keras_model is None:
            raise UserError(
                f"{self.name} ({self.card.family}) is not a neural run, which {purpose}"
            )
        return predictor.keras_model

    def own_weights(self, purpose: str) -> Arrays:
        """The model's weights. `purpose` goes into the message for a yardstick, which has none."""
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
        ids = self._held_out().get(split)
        if ids is None:
            raise UserError(f"{self.name} holds no {split} text: name a file to use in its place")
        if ids.max() >= self.card.vocab_size:
            path = self.path / "held_out.npz"
            raise DamagedFile(f"{path} holds ids outside the vocabulary: restore it from a copy")
        facts = self.record.splits[split]
        return Stream(ids, facts.bytes, facts.lost, facts.folded)

    def unchanged_run(self) -> Run | None:
        """The run whose best model this still is, if there is one."""
        if self.run is None or self.step is not None:
            return None
        with contextlib.suppress(UserError):
            run = Run(self.path)
            if run.record == self.record:
                return run
        return None

    def save(self, folder: Path) -> None:
        """Write the whole model into `folder`, for another process to open with `of_folder`."""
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
    """The arrays of all the members in one dict, each name prefixed by its member's number."""
    return {
        f"{_MEMBER}{number}/{key}": array
        for number, member in enumerate(members, 1)
        for key, array in member.weights.items()
    }


def without_members(weights: Arrays) -> Arrays:
    return {key: array for key, array in weights.items() if not key.startswith(_MEMBER)}


def _read_now(read: Callable[[], Value]) -> Callable[[], Value]:
    """Call `read` now, and return a function that gives its value or raises its error.

    So a part that is missing or damaged is refused only when it is used.
    """
    try:
        value = read()
    except UserError as problem:
        return functools.partial(_raise, problem)
    return functools.partial(_same, value)  # unlike a lambda, this pickles for a worker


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
    arrays, _ = read_arrays(path)
    for name, array in arrays.items():
        if array.dtype == np.float16:  # as the models that ship with the package are stored
            arrays[name] = array.astype(np.float32)
    return arrays
