"""The settings of a mixture."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from data_prep.progress import Progress
from zoo.settings.model import CombinedSettings

if TYPE_CHECKING:
    from data_prep.tokens import Prepared
    from zoo.contract import Predictor


class Mixture(CombinedSettings):
    """Kneser-Ney of `order`, matches in the training text and in the `recent` tokens, and the
    runs that are its `members`, all under one gate.
    """

    stored_name = "mixture"

    order: Annotated[int, Field(ge=1, le=16)] | None = None  # by default, by the text's size
    recent: Annotated[int, Field(ge=0, le=1 << 20)] = 32_768

    def fit(
        self, prepared: "Prepared", members: Sequence["Predictor"], seed: int, progress: Progress
    ) -> tuple[dict[str, Any], dict[str, int]]:
        from zoo.families.mixture.fitting import fit_mixture

        return fit_mixture(self, prepared, members, seed, progress)

    def combine(
        self, arrays: Mapping[str, Any], members: Sequence["Predictor"], boundary_id: int
    ) -> "Predictor":
        from zoo.families.mixture.model import MixtureModel

        return MixtureModel.from_arrays(self, arrays, members, boundary_id)
