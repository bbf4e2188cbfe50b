"""How a neural model is trained. docs/recipes.md explains each key."""

import re
from typing import Annotated, Literal

from pydantic import Field, field_validator

from zoo.settings.base import Count, Positive, Settings, Share

_BUDGETS_FOR_ONE_PASS = 10


def default_length(epoch: int, budget: int, max_epochs: int) -> int:
    """The length of a run that states none, in the unit of `epoch` and `budget`.

    A small text is not repeated until it is learnt by heart, nor is a huge one read whole.
    """
    return min(max(budget, min(epoch, _BUDGETS_FOR_ONE_PASS * budget)), max_epochs * epoch)


class Train(Settings):
    prefix = "train."

    # Length: max_steps, else epochs, else a length fitted to the text by the next two.
    # A budget of minutes ends the run sooner if it must, or stands in for the fitted length.
    minutes: Positive | None = None
    max_steps: Count | None = None
    epochs: Positive | None = None
    token_budget: Count = 2_000_000
    max_epochs: Count = 10

    batch_size: Count = 32
    window: Count = 32
    accumulate: Count = 1
    precision: Literal["float32", "bfloat16", "auto"] = "float32"
    path: Literal["auto", "xla", "cudnn"] = "auto"
    softmax: Literal["full", "sampled"] = "full"
    softmax_draws: Count = 512
    shuffle: bool = False
    restart_every: Count | None = None
    reset_each_epoch: bool = False

    start_from_unigram: bool = False
    optimizer: Literal["sgd", "adam", "adamw"] = "adamw"
    learning_rate: Positive = 3e-3
    weight_decay: Annotated[float, Field(ge=0)] = 0.0
    clipnorm: Annotated[float, Field(ge=0)] | None = 1.0
    schedule: Literal["constant", "plateau", "step", "cosine", "linear"] = "cosine"
    warmup: Share = 0.05
    decay_factor: Annotated[float, Field(gt=0, le=1)] = 0.5
    decay_after: Annotated[int, Field(ge=0)] = 1
    average_after: Annotated[int, Field(ge=0)] | None = None
    quantize: bool = False

    validate_every: Count | None = None
    valid_tokens: Count = 250_000
    patience: Count | None = None
    log_every: Count = 50
    checkpoint_seconds: Annotated[float, Field(ge=0)] = 120.0
    keep_at: Annotated[tuple[Annotated[int, Field(ge=0)], ...], Field(max_length=1000)] = ()

    @field_validator("keep_at", mode="before")
    @classmethod
    def _one_step_or_several(cls, steps: object) -> object:
        if isinstance(steps, str):
            words = re.findall(r"[^\s,()\[\]]+", steps.lower().removeprefix("none"))
            return [float(word) if re.fullmatch(r"\d+e\d", word) else word for word in words]
        return [steps] if isinstance(steps, int) else steps
