"""Finding the latest places in a text that have the same key, such as the hash of a context.

Every text in a mixture runs backwards: place 0 is its latest token, so a place is also an age, and
the token that followed place i is at i - 1.
"""

from typing import NamedTuple

import numpy as np

from zoo.families.mixture.arrays import Array, Operations

KEY_BITS, PLACE_BITS = 34, 28
_PAST_EVERY_KEY = np.array([2 ** (KEY_BITS + PLACE_BITS)])


class Index(NamedTuple):
    """Sorted entries, each with a key in its high bits and a place in its low bits.

    So the places of one key stand side by side, from the latest to the earliest.
    """

    entries: Array

    @classmethod
    def of(cls, xp: Operations, keys: Array, places: Array) -> "Index":
        entries = xp.reshape(keys * 2**PLACE_BITS + places, (-1,))
        return cls(xp.sort(xp.concatenate([entries, _PAST_EVERY_KEY], 0)))

    def before(self, xp: Operations, keys: Array, now: Array, ranks: Array) -> tuple[Array, Array]:
        """For each key, the places before `now` that have it, and whether there are so many.

        Both have one more axis than `keys`, which is that of `ranks`. Rank 0 is the latest.
        """
        lowest = keys * 2**PLACE_BITS
        latest = xp.searchsorted(self.entries, lowest + now + 1)
        rows = xp.minimum(latest[..., None] + ranks, xp.shape(self.entries)[0] - 1)
        places = xp.take(self.entries, rows) - lowest[..., None]
        is_found = places < 2**PLACE_BITS
        return places * xp.ints(is_found), is_found

    def keys_and_places(self) -> tuple[np.ndarray, np.ndarray]:
        keys, places = np.divmod(self.entries[:-1], 2**PLACE_BITS)
        return keys, places

    def with_only_the_latest(self, count: int) -> "Index":
        """The same index, with only the latest `count` places of each key."""
        keys = self.entries >> PLACE_BITS
        is_kept = np.ones(len(keys), bool)
        is_kept[count:] = keys[count:] != keys[:-count]
        return Index(self.entries[is_kept])
