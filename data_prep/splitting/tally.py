"""Counting the fingerprints of some held records in a whole text."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from data_prep.splitting.fingerprints import Fingerprints
from data_prep.splitting.records import Records

if TYPE_CHECKING:
    from scipy import sparse

_SIEVE_BITS = 24


class Tally:
    """Counts the held records' fingerprints of one kind in a text, and notes where they stand."""

    def __init__(
        self, held: list[Fingerprints], numbers: np.ndarray, text: Records, most_copies: int
    ) -> None:
        """`numbers` are the held records'. What stands over `most_copies` times is common."""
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
        self._most_copies = most_copies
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

    def shared_letters(self) -> tuple[sparse.coo_array, np.ndarray, np.ndarray]:
        """Return how many letters each pair of a held record and a record of the text shares.

        Then come the letters of each held record, and of each record of the text. Common letters
        count in none of the three.
        """
        entries, records = np.concatenate(self._sightings, axis=1)
        is_common = self.is_common[entries]
        # These were noted before they turned out to be common.
        common = np.bincount(
            records[is_common], self._letters[entries[is_common]], len(self._own_letters)
        )
        shape = len(self._hashes), len(self._own_letters)
        sightings = _table(entries[~is_common], records[~is_common], shape)
        own = (self._held * np.where(self.is_common, 0, self._letters)).tocsr()
        return (own @ sightings).tocoo(), own.sum(axis=1), self._own_letters - common

    def recurring_shares(self, is_same_text: bool) -> np.ndarray:
        """Return the share of each held record's own fingerprints that other records have too."""
        elsewhere = self.counts - self._held_counts if is_same_text else self.counts
        is_own = ~self.is_common
        return self._held @ (is_own & (elsewhere > 0)) / np.maximum(self._held @ is_own, 1)

    def has_only(self, chosen: np.ndarray) -> np.ndarray:
        """Return, for each held record, whether it has fingerprints and a mask chooses them all."""
        return (self._held.sum(axis=1) > 0) & (self._held @ ~chosen == 0)


def _table(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    """Return a sparse matrix with a 1 at each place that is named, however often."""
    from scipy import sparse

    return sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape).sign()
