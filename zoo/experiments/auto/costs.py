"""About how many seconds the parts of an `auto` take, other than the training steps.

The constants are from one core of an AMD EPYC with AVX2, and this machine's own speed scales them.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from zoo import system
from zoo.families.mixture.fitting import MOST_FITTED_TOKENS
from zoo.store.record import Record
from zoo.training.pace import cpu_rate, slowness

_EXAMPLES_A_TOKEN = 1.16  # a gate is also fitted on passages that are read alone
_GAIN_FROM_THREADS = 0.8  # so many of them read as fast as this power of their number


@dataclass(frozen=True)
class Costs:
    text: Record  # of any run with the tokens that the others will have
    is_tracked: bool

    def starting(self) -> float:
        """A process that trains."""
        return 6 * slowness()

    def around_training(self, weights: int) -> float:
        """Building a network and compiling it, and then scoring and converting it."""
        return 6 * slowness() + sum(self._held_out) * (
            self._network(weights) / 2 + 25e-6 * slowness()
        )

    def mixing(self, members: Sequence[int]) -> float:
        """With members of so many weights."""
        splits, size = self.text.splits, self.text.vocab_size
        a_token = 50e-6 + 4.5e-9 * size + (18e-6 + 3e-9 * size) * bool(members)
        a_token = slowness() * (a_token + 2e-9 * size * len(members))
        a_token += sum(map(self._network, members))
        fitted = min(splits["valid"].tokens, MOST_FITTED_TOKENS)
        threads = min(system.cores(), 2 * len(self._held_out))
        # Each split is read twice, and the longest reading cannot be shared out.
        read = max(1.85 * sum(self._held_out) / threads**_GAIN_FROM_THREADS, *self._held_out)
        counting = 2 + 1.6e-6 * splits["train"].tokens + 4 * min(fitted / 8000, 1)
        return slowness() * counting + a_token * (_EXAMPLES_A_TOKEN * fitted + read)

    def ending(self) -> float:
        """The page, and the winner's model for MLflow."""
        logging = 9 + 0.8e-6 * self.text.splits["train"].tokens
        return slowness() * (2 + logging * self.is_tracked)

    @property
    def _held_out(self) -> list[int]:
        return [facts.tokens for split, facts in self.text.splits.items() if split != "train"]

    def _network(self, weights: int) -> float:
        """A token, read in one row."""
        return 2.6 * weights / cpu_rate(1)
