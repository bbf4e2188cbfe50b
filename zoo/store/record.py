"""run.json: what a run is, how it was made and how it ended. docs/files.md describes it."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from data_prep.errors import UserError
from data_prep.reading import Reading
from zoo.settings import Target
from zoo.settings.model import CUSTOM
from zoo.store.files import DamagedFile, read_json, write_json
from zoo.store.migrations import upgraded_record

FORMAT = 1

Status = Literal["running", "finished", "stopped", "diverged", "pruned", "failed"]
ENDED = ("finished", "diverged", "pruned")  # such a run was not cut off: its figures are final


class _Stored(BaseModel):
    # Keys that a later release adds within this format survive being rewritten by this one.
    model_config = ConfigDict(extra="allow", defer_build=True)


class SplitRecord(_Stored):
    """The size and the digest of one split of a run's text: train, valid or test."""

    digest: str  # of the cleaned text
    bytes: int
    documents: int
    tokens: int
    lost: int  # tokens that do not give their text back
    folded: bool = False  # whether the tokenizer drops case or spacing

    @property
    def is_lossy(self) -> bool:
        return bool(self.lost or self.folded)


class LeftOut(_Stored):
    """The copies of held-out text that were taken out of the training text."""

    bytes: int = 0
    documents: int = 0


class TrainingText(BaseModel, frozen=True):
    """Identifies a text that some weights were trained on."""

    key: str  # of the cache's entry
    digest: str


class Member(_Stored):
    """A model inside a mixture. It reads text as the mixture does."""

    name: str
    id: str  # of the run that it was
    family: str
    code_digest: str | None = None
    script: str | None = None  # which defines a user's own class
    settings: dict[str, Any]
    parameters: int = 0


class AutoInfo(_Stored):
    """Which `zoo run auto` made a run. The run's `race` tells apart those of the same name."""

    name: str
    megabytes: float | None = None  # the most that the winner's export may take
    began: float = 0  # the seconds of the budget that were spent when this run began
    has_won: bool = False  # set last of all, so it also says that the `auto` has ended


class Card(_Stored):
    """What a model is, and how it reads text."""

    family: str
    code_digest: str | None = None  # of a user's own class
    settings: dict[str, Any]
    reading: Reading
    tokenizer_kind: str
    tokenizer_digest: str
    vocab_size: int
    boundary_id: int
    parameters: int = 0
    members: list[Member] = []

    @property
    def is_custom(self) -> bool:
        """Whether the model is a user's own class, which only their code can rebuild."""
        return self.family.startswith(CUSTOM)

    @property
    def is_neural(self) -> bool:
        """Whether it was fitted by gradients: only then does a run store how it trains."""
        return "train.optimizer" in self.settings

    @property
    def is_combined(self) -> bool:
        """Whether it is of a family that holds other runs, though it may hold none."""
        return "model.members" in self.settings and not (self.is_neural or self.is_yardstick)

    @property
    def has_network(self) -> bool:
        return self.is_neural or any("train.optimizer" in one.settings for one in self.members)

    @property
    def is_yardstick(self) -> bool:
        """Whether it was trained elsewhere: only then does a run store no tokenizer settings."""
        return "tokenizer.kind" not in self.settings


class Record(Card):
    """A card, with how zoo trained that model."""

    format: int = FORMAT
    id: Annotated[str, Field(pattern="^[0-9a-f]{32}$")]
    created: float
    status: Status = "running"
    problem: str | None = None

    recipe: str
    step: str | None = None  # its name among the `recipes` of a script that sets several
    description: str = ""
    overrides: dict[str, Any] = {}
    fitted: dict[str, Any] = {}  # the settings that were chosen for the text
    target: dict[str, Any] | None = None  # only while the run is the recipe as stated
    parent: str | None = None  # the id of the run it started from
    earlier_texts: list[TrainingText] = []  # what that run's weights had been trained on
    sweep: str | None = None
    sweep_id: str | None = None  # tells apart sweeps that had the same name
    race: str | None = None  # a digest of the race's recipes and text, and then an id
    auto: AutoInfo | None = None
    trial: int | None = None  # its number in the sweep or the race
    trial_settings: dict[str, Any] = {}  # what the sweep varied, as this trial has it

    corpus: str
    experiment: str
    text_choices: list[str] = []  # what was chosen for the user, as it was printed
    text_key: str
    splits: dict[str, SplitRecord]
    left_out: LeftOut | None = None  # None if the run is from before copies were looked for
    doubts: list[str] = []  # why its held-out text may not be new to it, in sentences

    parameters_by_layer: dict[str, int] = {}
    system: dict[str, str] = {}
    steps: int = 0
    rewinds: int = 0  # how often a resume dropped the journal's last points
    tokens_seen: int = 0
    seconds: float = 0.0
    metrics: dict[str, float] = {}
    reproduced: bool | None = None
    samples: list[dict[str, str]] = []

    @property
    def verdict(self) -> str | None:
        """How the run did against its target, in words. `reproduced` only says if it met it."""
        if not self.target or self.reproduced is None:
            return None
        return Target(**self.target).verdict(self.metrics[self.target["metric"]])

    @property
    def digests(self) -> dict[str, str]:
        return {split: facts.digest for split, facts in self.splits.items()}

    @property
    def final_split(self) -> str:
        return "test" if "test" in self.splits else "valid"

    def final_score(self, split: str = "valid") -> float | None:
        """The bits per byte of a whole split, or None until the run has ended.

        An unfinished run has only estimates, from a part of the split.
        """
        if split not in self.splits or self.status not in ENDED:
            return None
        metric = "bpb_lossy" if self.splits[split].is_lossy else "bpb"
        return self.metrics.get(f"{split}/{metric}")


def read_record(folder: Path) -> Record:
    path = folder / "run.json"
    stored = read_json(path)
    try:
        if stored["format"] > FORMAT:
            raise UserError(
                f"{folder.name} has run format {stored['format']}, and this version reads up to "
                f"{FORMAT}: upgrade keras-lm-zoo"
            )
        return Record.model_validate(upgraded_record(stored))
    except (AttributeError, KeyError, TypeError, ValueError):
        raise DamagedFile(f"{path} is damaged or missing: restore it from a copy") from None


def write_record(folder: Path, record: Record) -> None:
    # These keys come first, so that a file that is cut short can still be recognised.
    first_keys = dict.fromkeys(["format", "id", "created", "status"])
    write_json(folder / "run.json", first_keys | record.model_dump(mode="json"))
