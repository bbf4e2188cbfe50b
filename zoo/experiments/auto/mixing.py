"""What the mixtures of an `auto` cost, and which members there is time and room for."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from data_prep.progress import Progress
from data_prep.tokens import Prepared
from zoo.evaluation.scorer import token_nats
from zoo.experiments.auto.budget import Budget
from zoo.experiments.auto.counted import tokenizer_overrides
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


class MixturePlanner:
    """Holds what all mixtures of a text share: their overrides, first arrays and costs.

    Constructing this fits those arrays and times a small mixture. The mixtures take the tokens of
    `ngram_run`.
    """

    def __init__(
        self, ngram_run: Run, prepared: Prepared, context_steps: int, seed: int, progress: Progress
    ) -> None:
        self.overrides = tokenizer_overrides(ngram_run) | {"model.context_steps": context_steps}
        self._valid = prepared.streams["valid"].ids
        small = Mixture(
            gate_tokens=_TIMED_TOKENS, gate_steps=_TIMED_STEPS, context_steps=context_steps
        )
        self.arrays: dict[str, np.ndarray] = {}  # that every mixture of this text starts from
        order = fitting.order_for(small, prepared.streams["train"].tokens)
        if ngram_run.record.settings["model.order"] == order:
            self.arrays = fitting.as_counts(ModelSource.of_run(ngram_run).weights)
        fitting.add_text_arrays(small, prepared, seed, self.arrays, progress)

        watch = Stopwatch(progress)
        small.fit(prepared, [], 0, dict(self.arrays), NO_DEADLINE, watch)
        self.costs = MixtureCosts(
            valid_tokens=len(self._valid) - 1,
            held_out_tokens=fitting.held_out_tokens(prepared),
            seconds_a_token=watch.seconds_a_unit(fitting.WEIGHING),
            seconds_a_gate_step=watch.seconds_a_unit(fitting.FITTING),
            other_seconds=watch.seconds_besides(fitting.WEIGHING, fitting.FITTING),
        )

    def update_costs(self, watch: Stopwatch) -> None:
        """Correct the costs from a stopwatch that timed a whole mixture with no members."""
        old = self.costs
        self.costs = replace(
            old,
            seconds_a_token=watch.seconds_a_unit("scoring") or old.seconds_a_token,
            seconds_a_gate_step=watch.seconds_a_unit(fitting.FITTING) or old.seconds_a_gate_step,
            other_seconds=watch.seconds_besides(fitting.WEIGHING, fitting.FITTING, "scoring"),
        )

    def members_in_time(self, ranked: Sequence[Run], budget: Budget) -> list[Run]:
        """The first of the `ranked` networks, as many as there is time to mix."""
        seconds_a_token = [self._time_a_token(run) for run in ranked]
        count = affordable_members(self.costs, seconds_a_token, budget)
        return list(ranked[:count])

    def _time_a_token(self, network: Run) -> float:
        """Measure the processor seconds in which a network scores a token."""
        predictor = quick_predictor(ModelSource.of_run(network), lambda _: None)
        ids = np.resize(self._valid, predictor.tokens_per_call + 1)
        token_nats(predictor, ids)  # which may compile
        began = timing.now()
        token_nats(predictor, ids)
        return (timing.now() - began) / timing.slowdown() / predictor.tokens_per_call


def affordable_members(
    costs: MixtureCosts, seconds_a_token: Sequence[float], budget: Budget
) -> int:
    """How many members there is time for, given what each takes for a token, best member first.

    The first is worth far more than the others, so it alone may use the time up to the cut-off.
    """
    left = budget.work_left()
    for count in range(len(seconds_a_token), 1, -1):
        hurried = costs.least_seconds(seconds_a_token[:count])
        full = costs.full_seconds(seconds_a_token[:count])
        if (hurried + full) / 2 <= left:
            return count
    if seconds_a_token and costs.least_seconds(seconds_a_token[:1]) <= budget.work_before_cut_off():
        return 1
    return 0


def is_within_size(megabytes: float | None, ngram_run: Run, members: Sequence[Run]) -> bool:
    """Whether the export of a mixture of these runs would take at most so many megabytes."""
    if not megabytes:
        return True
    size = sum(model_bytes(run.folder) for run in (ngram_run, *members))
    size += _INDEX_BYTES_A_TOKEN * ngram_run.record.splits["train"].tokens
    return export_bytes(size, ngram_run.record, members=len(members)) <= megabytes * 1e6
