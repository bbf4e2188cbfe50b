"""Which records of a text say the same as some records that may be held out.

What recurs all through a text, such as a system prompt or a licence, belongs to no record. The
rest of a record is its own, and two records are copies if they share enough of that.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy  # which loads `sparse` only when it is used

from data_prep.splitting.fingerprints import WINDOW, Fingerprints, fingerprints
from data_prep.splitting.records import Records

# What stands in more than one record in fifty is common, within these bounds on its count.
_COMMON_SHARE, _COMMON_COUNTS = 0.02, (8, 32)
_LONG_COPY = 100  # letters; with a tenth of a long record, they make a copy of it
_FEWEST_WINDOWS = 3  # fewer may be shared by the luck of which are taken
_BYTES_A_STEP, _LARGEST_STEP = 2_000_000, 16  # a larger text is compared by fewer of its windows
_SIEVE_BITS = 24


@dataclass(frozen=True)
class Copies:
    """Of some held records, in the order that they were given."""

    # [held records, the text's records]: how much of the held one's own text is in the other.
    shares: scipy.sparse.csr_array
    needed: np.ndarray  # the share from which each held record counts as copied
    is_common: np.ndarray  # it has nothing of its own, since the whole of it recurs so often
    recurring: np.ndarray  # the share of its own windows that stand anywhere else
    is_found: np.ndarray  # the whole of it stands in the text, be it common or not

    def counts(self, among: np.ndarray) -> np.ndarray:
        """How often each stands in the records that a mask chooses. Two halves count as once."""
        total = self.shares @ among.astype(float)
        return np.where(total >= self.needed, np.maximum(np.rint(total), 1), 0).astype(int)

    def copied_shares(self, among: np.ndarray) -> np.ndarray:
        return np.minimum(self.shares @ among.astype(float), 1) * (self.counts(among) > 0)


def most_copies(text: Records) -> int:
    """What stands more often than this is common."""
    return int(np.clip(_COMMON_SHARE * len(text), *_COMMON_COUNTS))


def find_copies(held: Records, numbers: np.ndarray, text: Records) -> Copies:
    """The copies in `text` of some of `held`, by rising `numbers`. The two may be one text.

    It reads the text once, and keeps only the fingerprints that the held records have.
    """
    size = max(held.ends[-1], text.ends[-1])
    step = int(np.clip(size // _BYTES_A_STEP, 1, _LARGEST_STEP))
    own_blocks = list(fingerprints(held, held.mask(numbers), step))
    tallies = {
        name: _Tally([block[name] for block in own_blocks], numbers, text) for name in own_blocks[0]
    }
    for block in fingerprints(text, np.ones(len(text), bool), step):
        for name, found in block.items():
            tallies[name].add(found)
    if text.kind != "passages":
        keys = Fingerprints(held.keys[numbers], numbers, np.ones(len(numbers), int))
        tallies["whole"] = _Tally([keys], numbers, text)
        tallies["whole"].add(Fingerprints(text.keys, np.arange(len(text)), np.ones(len(text), int)))

    shares, needed = scipy.sparse.csr_array((len(numbers), len(text))), np.full(len(numbers), 0.5)
    for name, tally in tallies.items():
        shared, own, other_own = tally.shared_letters()
        smaller = np.minimum(own[shared.row], other_own[shared.col])
        larger = np.maximum(own[shared.row], other_own[shared.col])
        is_copy = shared.data > np.where(shared.data >= WINDOW, smaller, larger) / 2
        if name == "windows":
            is_copy |= shared.data > _LONG_COPY + smaller / 10
            is_copy &= shared.data >= max(_FEWEST_WINDOWS * step, WINDOW)
            needed = np.minimum(needed, _LONG_COPY / np.maximum(own, 1) + 0.1)
        if held is text:
            is_copy &= numbers[shared.row] != shared.col
        rows, columns = shared.row[is_copy], shared.col[is_copy]
        found_shares = scipy.sparse.csr_array(
            (shared.data[is_copy] / own[rows], (rows, columns)), shares.shape
        )
        shares = shares.maximum(found_shares)
    whole = tallies.get("whole") or tallies["windows"]
    return Copies(
        shares,
        needed,
        is_common=whole.has_only(whole.is_common),
        recurring=tallies["windows"].recurring_shares(is_same_text=held is text),
        is_found=whole.has_only(whole.counts > 0),
    )


class _Tally:
    """Counts the held records' fingerprints of one kind in a text, and notes where they stand."""

    def __init__(self, held: list[Fingerprints], numbers: np.ndarray, text: Records) -> None:
        hashes, records, letters = map(np.concatenate, zip(*held, strict=True))
        self._hashes, entries, self._held_counts = np.unique(
            hashes, return_inverse=True, return_counts=True
        )
        self._letters = np.zeros(len(self._hashes))
        self._letters[entries] = letters
        shape = len(numbers), len(self._hashes)
        self._held = _table(np.searchsorted(numbers, records), entries, shape)
        self._sieve = np.zeros(1 << _SIEVE_BITS, bool)  # spares most fingerprints the search
        self._sieve[self._hashes >> np.uint64(64 - _SIEVE_BITS)] = True
        self._most_copies = most_copies(text)
        self.counts = np.zeros(len(self._hashes), np.int64)
        self._sightings = [np.zeros((2, 0), np.int64)]  # of each one's entry and record
        self._own_letters = np.zeros(len(text), np.float32)

    @property
    def is_common(self) -> np.ndarray:
        return np.maximum(self.counts, self._held_counts) > self._most_copies

    def add(self, found: Fingerprints) -> None:
        tried = np.flatnonzero(self._sieve[found.hashes >> np.uint64(64 - _SIEVE_BITS)])
        entries = np.searchsorted(self._hashes, found.hashes[tried]) % max(len(self._hashes), 1)
        is_held = self._hashes[entries] == found.hashes[tried]
        at, entries = tried[is_held], entries[is_held]
        np.add.at(self.counts, entries, 1)
        is_rare = self.counts[entries] <= self._most_copies
        self._sightings.append(np.stack([entries[is_rare], found.records[at[is_rare]]]))
        letters = found.letters.astype(np.float32)
        letters[at[~is_rare]] = 0
        np.add.at(self._own_letters, found.records, letters)

    def shared_letters(self) -> tuple[scipy.sparse.coo_array, np.ndarray, np.ndarray]:
        """The own letters that each pair shares, that each held record has, and each other."""
        entries, records = np.concatenate(self._sightings, axis=1)
        is_common = self.is_common[entries]
        # These were noted before they turned out to be common.
        common = np.bincount(
            records[is_common], self._letters[entries[is_common]], len(self._own_letters)
        )
        shape = len(self._hashes), len(self._own_letters)
        sightings = _table(entries[~is_common], records[~is_common], shape)
        own = scipy.sparse.csr_array(self._held * np.where(self.is_common, 0, self._letters))
        return (own @ sightings).tocoo(), own.sum(axis=1), self._own_letters - common

    def recurring_shares(self, is_same_text: bool) -> np.ndarray:
        """For each held record: how many of its own fingerprints the other records have too."""
        elsewhere = self.counts - self._held_counts if is_same_text else self.counts
        is_own = ~self.is_common
        return self._held @ (is_own & (elsewhere > 0)) / np.maximum(self._held @ is_own, 1)

    def has_only(self, chosen: np.ndarray) -> np.ndarray:
        """For each held record: whether it has fingerprints, and a mask chooses them all."""
        return (self._held.sum(axis=1) > 0) & (self._held @ ~chosen == 0)


def _table(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> scipy.sparse.csr_array:
    """1 at each place that is named, however often."""
    return scipy.sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape).sign()
