"""The settings of a mixture."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import Field

from data_prep.progress import Progress
from zoo.machine.timing import Deadline, TitledProgress
from zoo.settings.model import CombinedSettings

if TYPE_CHECKING:
    from data_prep.tokens import Prepared
    from zoo.contract import Predictor

USUAL_CONTEXT_STEPS = 600
_TRIAL = "context_mixing_pays"  # the array that keeps its outcome


class Mixture(CombinedSettings):
    """Kneser-Ney of `order`, matches in the training text and in the `recent` tokens, and the
    runs that are its `members`, all under one gate.
    """

    stored_name = "mixture"
    added_fields = ("gate_tokens", "gate_steps", "context_steps")

    order: Annotated[int, Field(ge=1, le=16)] | None = None  # by default, by the text's size
    recent: Annotated[int, Field(ge=0, le=1 << 20)] = 32_768
    gate_tokens: Annotated[int, Field(ge=1, le=1_000_000)] = 80_000  # of validation text, at most
    gate_steps: Annotated[int, Field(ge=1, le=100_000)] = 500  # of each gate's fit, at most
    # Of the fit of context mixing. 0 leaves that out, and by default a trial decides.
    context_steps: Annotated[int, Field(ge=0, le=100_000)] | None = None

    def fit(
        self,
        prepared: "Prepared",
        members: Sequence["Predictor"],
        seed: int,
        arrays: dict[str, Any],
        deadline: Deadline,
        progress: Progress,
    ) -> dict[str, object]:
        from zoo.families.mixture.fitting import fit_mixture
        from zoo.families.mixture.trial import context_mixing_pays

        settings = self
        if self.context_steps is None and _TRIAL not in arrays:
            it_pays = context_mixing_pays(prepared, TitledProgress("trial", progress))
            arrays[_TRIAL] = np.array(it_pays)
        if self.context_steps is None and arrays[_TRIAL]:
            progress.note("Context mixing pays on this text, so the mixture has it.")
            settings = self.changed({"context_steps": USUAL_CONTEXT_STEPS})
        return fit_mixture(settings, prepared, members, seed, arrays, deadline, progress)

    def parameters_by_part(self, arrays: Mapping[str, Any]) -> dict[str, int]:
        from zoo.families.mixture.fitting import parameters_by_part

        return parameters_by_part(arrays)

    def combine(
        self, arrays: Mapping[str, Any], members: Sequence["Predictor"], boundary_id: int
    ) -> "Predictor":
        from zoo.families.mixture.model import MixtureModel

        return MixtureModel.from_arrays(self, arrays, members, boundary_id)
