"""run.json: what a run is, how it was made and how it ended. docs/formats.md describes it."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from data_prep.reading import Reading
from zoo.settings import Target
from zoo.settings.model import CUSTOM

FORMAT = 1

Status = Literal["running", "finished", "stopped", "diverged", "pruned", "failed"]
ENDED = ("finished", "diverged", "pruned")  # as against cut off: its figures are final


class _Stored(BaseModel):
    # Keys that a later release adds within this format survive being rewritten by this one.
    model_config = ConfigDict(extra="allow", defer_build=True)


class SplitRecord(_Stored):
    digest: str  # of the cleaned text
    bytes: int
    documents: int
    tokens: int
    lost: int
    folded: bool = False


class LeftOut(_Stored):
    """The copies of held-out text that were taken out of the training text."""

    bytes: int = 0
    documents: int = 0


class TrainingText(BaseModel, frozen=True):
    key: str  # of the cache's entry
    digest: str


class Record(_Stored):
    format: int = FORMAT
    id: Annotated[str, Field(pattern="^[0-9a-f]{32}$")]
    created: float
    status: Status = "running"
    problem: str | None = None

    recipe: str
    description: str = ""
    family: str
    code_digest: str | None = None  # of a user's own class
    settings: dict[str, Any]
    overrides: dict[str, Any] = {}
    fitted: dict[str, Any] = {}  # the settings that were chosen for the text
    target: dict[str, Any] | None = None  # only while the run is the recipe as stated
    parent: str | None = None  # the id of the run it started from
    earlier_texts: list[TrainingText] = []  # what that run's weights had been trained on
    sweep: str | None = None
    sweep_id: str | None = None  # tells apart sweeps that had the same name
    trial: int | None = None  # its number in the sweep
    trial_settings: dict[str, Any] = {}  # what the sweep varied, as this trial has it

    corpus: str
    experiment: str
    reading: Reading
    text_choices: list[str] = []  # what was chosen for the user, as it was printed
    text_key: str
    splits: dict[str, SplitRecord]
    left_out: LeftOut | None = None  # None if the run is from before copies were looked for
    doubts: list[str] = []  # why its held-out text may not be new to it, in sentences
    tokenizer_kind: str
    tokenizer_digest: str
    vocab_size: int
    boundary_id: int

    parameters: int = 0
    parameters_by_layer: dict[str, int] = {}
    system: dict[str, str] = {}
    steps: int = 0
    rewinds: int = 0  # how often a resume dropped the journal's last points
    tokens_seen: int = 0
    seconds: float = 0.0
    metrics: dict[str, float] = {}
    reproduced: bool | None = None
    samples: list[dict[str, str]] = []

    @field_validator("reading", mode="before")
    @classmethod
    def _as_it_was_read(cls, reading: object) -> object:
        return {"version": 1, **reading} if isinstance(reading, dict) else reading

    @field_validator("settings")
    @classmethod
    def _without_an_unused_corpus(cls, settings: dict[str, Any]) -> dict[str, Any]:
        """Version 0.1 stored the recipe's corpus even where other text took its place."""
        return settings | {"data.corpus": None} if settings.get("data.text") else settings

    @field_validator("settings")
    @classmethod
    def _with_repeats_kept_unless_stated(cls, settings: dict[str, Any]) -> dict[str, Any]:
        return settings | {"data.repeats": settings.get("data.repeats", "keep")}

    @field_validator("overrides")
    @classmethod
    def _only_what_the_user_set(cls, overrides: dict[str, Any]) -> dict[str, Any]:
        return {k: v for k, v in overrides.items() if (k, v) != ("data.corpus", None)}

    @property
    def is_custom(self) -> bool:
        """Whether the model is a user's own class, which only their code can rebuild."""
        return self.family.startswith(CUSTOM)

    @property
    def is_trained(self) -> bool:
        """Whether it was fitted by gradients: only then does a run store how it trains."""
        return "train.optimizer" in self.settings

    @property
    def is_borrowed(self) -> bool:
        """Whether it was trained elsewhere: only then does a run store no tokenizer settings."""
        return "tokenizer.kind" not in self.settings

    @property
    def verdict(self) -> str | None:
        """How it did against its target, in words. `reproduced` only says whether it met it."""
        if not self.target or self.reproduced is None:
            return None
        return Target(**self.target).verdict(self.metrics[self.target["metric"]])
