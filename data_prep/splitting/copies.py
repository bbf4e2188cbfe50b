"""Which records of a text say the same as some records that may be held out.

What recurs all through a text, such as a system prompt or a licence, belongs to no record. The
rest of a record is its own, and two records are copies if they share enough of that.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from data_prep.splitting.fingerprints import WINDOW, Fingerprints, fingerprints
from data_prep.splitting.records import Records
from data_prep.splitting.tally import Tally

if TYPE_CHECKING:
    from scipy import sparse

# What stands in more than one record in fifty is common, within these bounds on its count.
_COMMON_SHARE = 0.02
_COMMON_COUNTS = (8, 32)
# So many letters, and this share of a long record on top of them, make a copy.
_LONG_COPY = 100
_LONG_SHARE = 0.1
_FEWEST_WINDOWS = 3  # fewer may be shared by the luck of which are taken
# A larger text is compared by fewer of its windows: one in `step`.
_BYTES_A_STEP = 2_000_000
_LARGEST_STEP = 16


@dataclass(frozen=True)
class Copies:
    """Where some held records have copies in a text. Each array has a row for each of them."""

    # [held records, the text's records]: how much of the held one's own text is in the other.
    shares: sparse.csr_array
    needed: np.ndarray  # the share from which each held record counts as copied
    is_common: np.ndarray  # it has nothing of its own, since the whole of it recurs so often
    recurring: np.ndarray  # the share of its own windows that stand anywhere else
    is_found: np.ndarray  # the whole of it stands in the text, be it common or not

    def counts(self, among: np.ndarray) -> np.ndarray:
        """Return how often each held record stands in the records that a mask chooses.

        Two halves count as once.
        """
        total = self.shares @ among.astype(float)
        return np.where(total >= self.needed, np.maximum(np.rint(total), 1), 0).astype(int)


def most_copies(text: Records) -> int:
    """Return the count above which something is common in this text."""
    return int(np.clip(_COMMON_SHARE * len(text), *_COMMON_COUNTS))


def find_copies(held: Records, numbers: np.ndarray, text: Records) -> Copies:
    """Find the copies in `text` of the `held` records that have these rising `numbers`.

    `held` and `text` may be the same.
    """
    from scipy import sparse

    size = max(held.ends[-1], text.ends[-1])
    step = int(np.clip(size // _BYTES_A_STEP, 1, _LARGEST_STEP))
    tallies = _tallies(held, numbers, text, step)
    shares = sparse.csr_array((len(numbers), len(text)))
    needed = np.full(len(numbers), 0.5)
    for name, tally in tallies.items():
        pairs, own, other_own = tally.shared_letters()
        shared = pairs.data
        smaller = np.minimum(own[pairs.row], other_own[pairs.col])
        larger = np.maximum(own[pairs.row], other_own[pairs.col])
        # A few words stand in a longer record by chance, so they must be most of both.
        is_copy = shared > np.where(shared >= WINDOW, smaller, larger) / 2
        if name == "windows":
            is_copy |= shared > _LONG_COPY + _LONG_SHARE * smaller
            is_copy &= shared >= max(_FEWEST_WINDOWS * step, WINDOW)
            needed = np.minimum(needed, _LONG_COPY / np.maximum(own, 1) + _LONG_SHARE)
        if held is text:
            is_copy &= numbers[pairs.row] != pairs.col
        rows, columns = pairs.row[is_copy], pairs.col[is_copy]
        found = sparse.csr_array((shared[is_copy] / own[rows], (rows, columns)), shares.shape)
        shares = shares.maximum(found)
    whole = tallies.get("whole") or tallies["windows"]
    return Copies(
        shares,
        needed,
        is_common=whole.has_only(whole.is_common),
        recurring=tallies["windows"].recurring_shares(is_same_text=held is text),
        is_found=whole.has_only(whole.counts > 0),
    )


def _tallies(held: Records, numbers: np.ndarray, text: Records, step: int) -> dict[str, Tally]:
    """Return a `Tally` for each kind of fingerprint, from one reading of the text."""
    own_blocks = list(fingerprints(held, held.mask(numbers), step))
    most = most_copies(text)
    tallies = {
        name: Tally([block[name] for block in own_blocks], numbers, text, most)
        for name in own_blocks[0]
    }
    for block in fingerprints(text, np.ones(len(text), bool), step):
        for name, found in block.items():
            tallies[name].add(found)
    if text.kind != "passages":
        keys = Fingerprints(held.keys[numbers], numbers, np.ones(len(numbers), int))
        tallies["whole"] = Tally([keys], numbers, text, most)
        tallies["whole"].add(Fingerprints(text.keys, np.arange(len(text)), np.ones(len(text), int)))
    return tallies
