"""What every family's settings answer, and the registry of families."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, TypeVar

from pydantic import BeforeValidator, Field

from data_prep.progress import Progress
from zoo.settings.base import Settings

if TYPE_CHECKING:  # NumPy would double the time that `zoo --help` takes
    import numpy as np

    from data_prep.tokenizers import Tokenizer
    from data_prep.tokens import Prepared
    from zoo.contract import Predictor
    from zoo.machine.timing import Deadline

Value = TypeVar("Value")
MOST_MEMBERS = 8
CUSTOM = "custom:"  # begins the stored name of a user's own class
FAMILIES: dict[str, type[ModelSettings]] = {}  # by stored name; defining a class registers it


class ModelSettings(Settings):
    prefix = "model."

    stored_name: ClassVar[str]  # in run.json, so it can never change
    fitted_by: ClassVar[Literal["gradients", "counting", "combining", "nothing"]]
    key_aliases: ClassVar[tuple[str, ...]] = ()  # keys that `changed` takes besides the fields
    # Stored digests of recipes are from before these, so they count only where they are given.
    added_fields: ClassVar[tuple[str, ...]] = ()
    has_sampled_softmax: ClassVar[bool] = False  # whether its head is sure to take one

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.is_custom() or "stored_name" in vars(cls):
            FAMILIES[cls.family()] = cls

    def unset_added_fields(self) -> set[str]:
        return {*self.added_fields} - self.model_fields_set

    @classmethod
    def is_custom(cls) -> bool:
        return not cls.__module__.startswith("zoo.")

    @classmethod
    def family(cls) -> str:
        """The name that a run stores. A user's class can never take a built-in one."""
        return CUSTOM + cls.__name__ if cls.is_custom() else cls.stored_name

    @classmethod
    def short_name(cls) -> str:
        return cls.family().removeprefix(CUSTOM).lower()

    def parameters_by_layer(self, vocab_size: int) -> dict[str, int]:
        """The parameters in each layer. It is empty where only building or counting can tell."""
        return {}

    def wanted_parameters(self) -> int | None:
        """The parameters that a new run's widths are chosen for, or None if they stand as given."""
        return None

    def pinned(self) -> dict[str, object]:
        """The fields that a new run must store more exactly than its recipe gave them."""
        return {}

    def own_tokenizer(self) -> Tokenizer | None:
        """The tokenizer that the model came with, or None if the recipe's is learnt from text."""
        return None

    def member_names(self) -> tuple[str, ...]:
        """The names of the runs that this model combines."""
        return ()

    def load_predictor(
        self, arrays: Mapping[str, np.ndarray], vocab_size: int, boundary_id: int
    ) -> Predictor:
        """The model whose weights.npz holds `arrays`."""
        raise NotImplementedError


class CountedSettings(ModelSettings):
    fitted_by = "counting"

    def check_countable(self) -> None:
        """Refuse, before a run is made, what counting would fail on."""

    def count(
        self, prepared: Prepared, progress: Progress
    ) -> tuple[dict[str, np.ndarray], dict[str, int], dict[str, float]]:
        """The arrays to store, the parameters by layer, and figures for the run's metrics."""
        raise NotImplementedError


def _as_names(value: Any) -> object:
    """Turn members into names. A command line puts commas between them; Python may give models."""
    if isinstance(value, str):
        value = [] if value.lower() == "none" else [name.strip() for name in value.split(",")]
    given = value if isinstance(value, list | tuple) else [value]
    return tuple(str(getattr(one, "handle", one)) for one in given if one)


class CombinedSettings(ModelSettings):
    """A model that holds other runs' models. It is made by `combine`, once they are loaded."""

    fitted_by = "combining"

    members: Annotated[
        tuple[str, ...], Field(max_length=MOST_MEMBERS), BeforeValidator(_as_names)
    ] = ()

    def member_names(self) -> tuple[str, ...]:
        return self.members

    def fit(
        self,
        prepared: Prepared,
        members: Sequence[Predictor],
        seed: int,
        arrays: dict[str, np.ndarray],
        deadline: Deadline,
        progress: Progress,
    ) -> dict[str, object]:
        """Add its own arrays to those that an earlier try has left in `arrays`, as each is made.

        Returns the fields that it lowered to meet the deadline.
        """
        raise NotImplementedError

    def parameters_by_part(self, arrays: Mapping[str, np.ndarray]) -> dict[str, int]:
        """The parameters in each of its own parts, without those of its members."""
        raise NotImplementedError

    def combine(
        self, arrays: Mapping[str, np.ndarray], members: Sequence[Predictor], boundary_id: int
    ) -> Predictor:
        raise NotImplementedError


class YardstickSettings(ModelSettings):
    """A model that was trained elsewhere. Its run stores where it is, and none of its weights."""

    fitted_by = "nothing"

    library: ClassVar[str]  # what it computes with

    source: Annotated[str, Field(min_length=1)]

    @classmethod
    def is_its_file(cls, path: str) -> bool:
        """Whether `path` stands for a model of this family."""
        return False

    def own_tokenizer(self) -> Tokenizer:
        raise NotImplementedError

    def gpu_name(self, device: str) -> str | None:
        """The GPU that it takes when `device` is auto, cpu or gpu. None is the CPU."""
        return None

    def load_on(self, use_gpu: bool, boundary_id: int) -> Predictor:
        raise NotImplementedError

    def load_predictor(
        self, arrays: Mapping[str, np.ndarray], vocab_size: int, boundary_id: int
    ) -> Predictor:
        return self.load_on(self.gpu_name("auto") is not None, boundary_id)

    def parameter_count(self) -> int:
        raise NotImplementedError

    def scoring_operations(self, tokens: int) -> float:
        """About how many operations it takes to score so many tokens, or 0 if too few to matter."""
        return 0

    def download_notice(self) -> str | None:
        """What loading it will download, in a sentence."""
        return None


def under(prefix: str, arrays: Mapping[str, Value]) -> dict[str, Value]:
    """The arrays of one part of a model, by their own names."""
    return {key.removeprefix(prefix): a for key, a in arrays.items() if key.startswith(prefix)}


def built_in_families() -> dict[str, type[ModelSettings]]:
    return {name: kind for name, kind in FAMILIES.items() if not kind.is_custom()}


def model_in_file(path: str) -> YardstickSettings | None:
    for kind in FAMILIES.values():
        if issubclass(kind, YardstickSettings) and kind.is_its_file(path):
            return kind(source=path)
    return None
