"""run.json: what a run is, how it was made and how it ended. docs/formats.md describes it."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from data_prep.reading import Reading

FORMAT = 1

Status = Literal["running", "finished", "stopped", "diverged", "pruned", "failed"]


class _Stored(BaseModel):
    # Keys that a later release adds within this format survive being rewritten by this one.
    model_config = ConfigDict(extra="allow", defer_build=True)


class SplitRecord(_Stored):
    digest: str  # of the cleaned text
    bytes: int
    documents: int
    tokens: int
    lost: int


class Record(_Stored):
    format: int = FORMAT
    id: Annotated[str, Field(pattern="^[0-9a-f]{32}$")]
    created: float
    status: Status = "running"
    problem: str | None = None

    recipe: str
    description: str = ""
    family: str
    settings: dict[str, Any]
    overrides: dict[str, Any] = {}
    target: dict[str, Any] | None = None  # only while the run is the recipe as stated
    parent: str | None = None  # the id of the run it started from
    sweep: str | None = None

    corpus: str
    experiment: str
    reading: Reading
    text_key: str
    splits: dict[str, SplitRecord]
    tokenizer_kind: str
    tokenizer_digest: str
    vocab_size: int
    boundary_id: int

    parameters: int = 0
    parameters_by_layer: dict[str, int] = {}
    system: dict[str, str] = {}
    steps: int = 0
    tokens_seen: int = 0
    seconds: float = 0.0
    metrics: dict[str, float] = {}
    reproduced: bool | None = None
    samples: list[dict[str, str]] = []
