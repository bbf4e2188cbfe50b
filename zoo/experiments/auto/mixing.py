"""What the mixtures of an `auto` cost, and which members there is time and room for."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from data_prep.progress import Progress
from data_prep.tokens import Prepared
from zoo.evaluation.scorer import token_nats
from zoo.experiments.auto.budget import Budget
from zoo.experiments.auto.counted import tokens_of
from zoo.families.mixture import fitting
from zoo.families.mixture.settings import Mixture
from zoo.inference.quick import quick_predictor
from zoo.machine import timing
from zoo.machine.timing import NO_DEADLINE, Stopwatch
from zoo.store.model_source import ModelSource
from zoo.store.run import Run
from zoo.store.sizes import export_bytes, model_bytes
from zoo.training.costs import MixtureCosts

_TIMED_TOKENS, _TIMED_STEPS = 2048, 8
_INDEX_BYTES_A_TOKEN = 16  # in a mixture, besides its counts


class Mixing:
    """Constructing this fits what every mixture of the text shares, and times a small one.

    `chosen` is the counted run whose tokens the mixtures take.
    """

    def __init__(
        self, chosen: Run, prepared: Prepared, context_steps: int, seed: int, progress: Progress
    ) -> None:
        self.overrides = tokens_of(chosen) | {"model.context_steps": context_steps}
        self._valid = prepared.streams["valid"].ids
        small = Mixture(
            gate_tokens=_TIMED_TOKENS, gate_steps=_TIMED_STEPS, context_steps=context_steps
        )
        self.arrays: dict[str, np.ndarray] = {}  # that every mixture of this text starts from
        order = fitting.order_for(small, prepared.streams["train"].tokens)
        if chosen.record.settings["model.order"] == order:
            self.arrays = fitting.as_counts(ModelSource.of_run(chosen).weights)
        fitting.add_text_arrays(small, prepared, seed, self.arrays, progress)

        watch = Stopwatch(progress)
        small.fit(prepared, [], 0, dict(self.arrays), NO_DEADLINE, watch)
        self.costs = MixtureCosts(
            valid_tokens=len(self._valid) - 1,
            held_out_tokens=fitting.held_out_tokens(prepared),
            reading=watch.seconds_a_unit(fitting.WEIGHING),
            gate_step=watch.seconds_a_unit(fitting.FITTING),
            besides=watch.seconds_besides(fitting.WEIGHING, fitting.FITTING),
        )

    def learn_from(self, watch: Stopwatch) -> None:
        """It has watched a whole run of a mixture with no members, which tells the costs better."""
        self.costs = replace(
            self.costs,
            reading=watch.seconds_a_unit("scoring") or self.costs.reading,
            gate_step=watch.seconds_a_unit(fitting.FITTING) or self.costs.gate_step,
            besides=watch.seconds_besides(fitting.WEIGHING, fitting.FITTING, "scoring"),
        )

    def members_in_time(self, ranked: Sequence[Run], budget: Budget) -> list[Run]:
        readings = [self._reading(run) for run in ranked]
        return [*ranked[: affordable_members(self.costs, readings, budget)]]

    def _reading(self, network: Run) -> float:
        """The processor seconds that it takes for a token."""
        predictor = quick_predictor(ModelSource.of_run(network), lambda _: None)
        ids = np.resize(self._valid, predictor.tokens_per_call + 1)
        token_nats(predictor, ids)  # which may compile
        began = timing.now()
        token_nats(predictor, ids)
        return (timing.now() - began) / timing.slowdown() / predictor.tokens_per_call


def affordable_members(costs: MixtureCosts, readings: Sequence[float], budget: Budget) -> int:
    """How many of them, from the first on. The first is worth far more than the others."""
    left = budget.work_left()
    for count in range(len(readings), 1, -1):
        least, whole = costs.least(readings[:count]), costs.whole(readings[:count])
        if (least + whole) / 2 <= left:
            return count
    if readings and costs.least(readings[:1]) <= budget.work_before_cut_off():
        return 1
    return 0


def is_within_size(megabytes: float | None, chosen: Run, members: Sequence[Run]) -> bool:
    """Whether the export of their mixture would be."""
    if not megabytes:
        return True
    size = sum(model_bytes(run.folder) for run in (chosen, *members))
    size += _INDEX_BYTES_A_TOKEN * chosen.record.splits["train"].tokens
    return export_bytes(size, chosen.record, members=len(members)) <= megabytes * 1e6
