"""The settings of an n-gram model."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field

from data_prep.errors import UserError
from data_prep.progress import Progress
from zoo.settings.base import Positive
from zoo.settings.model import CountedSettings

if TYPE_CHECKING:
    from data_prep.tokens import Prepared
    from zoo.contract import Predictor

_LEAST_ALPHA, _MOST_ALPHA = 1e-30, 1e300  # past these, a probability rounds to 0 or overflows


class NGram(CountedSettings):
    """Counts of runs of `order` tokens. With no `alpha`, add-alpha picks it on validation."""

    stored_name = "ngram"
    key_aliases = ("model.context",)

    order: Annotated[int, Field(ge=1, le=64)] = 2
    smoothing: Literal["add-alpha", "kneser-ney"] = "kneser-ney"
    alpha: Positive | None = None

    def changed(self, changes: Mapping[str, object]) -> Self:
        changes = dict(changes)
        if "context" in changes:  # the key that the windowed models use for the same thing
            context = str(changes.pop("context"))
            if not context.isdecimal():
                raise UserError(f"model.context cannot be {context!r}: it should be a whole number")
            changes["order"] = int(context) + 1
        return super().changed(changes)

    def check_countable(self) -> None:
        # Not a bound on the field, since runs that were stored with such values must open.
        if self.alpha and not _LEAST_ALPHA <= self.alpha <= _MOST_ALPHA:
            raise UserError(
                f"model.alpha cannot be {self.alpha:g}: it should be from {_LEAST_ALPHA:g} to "
                f"{_MOST_ALPHA:g}, or none to have it chosen"
            )

    def count(
        self, prepared: "Prepared", progress: Progress
    ) -> tuple[dict[str, Any], dict[str, int], dict[str, float]]:
        from zoo.families.ngram.counting import fit_ngram

        train, valid = (prepared.streams[split].ids for split in ("train", "valid"))
        is_stream = prepared.text.reading.documents == "stream"
        size = prepared.tokenizer.vocab_size
        model, figures = fit_ngram(self, train, valid, size, is_stream, progress)
        sizes = {f"{n}-grams": len(level.keys) for n, level in enumerate(model.levels, 1)}
        return model.arrays(), sizes, figures

    def load_predictor(
        self, arrays: Mapping[str, Any], vocab_size: int, boundary_id: int
    ) -> "Predictor":
        from zoo.families.ngram.model import NGramModel

        return NGramModel.from_arrays(arrays, boundary_id)
