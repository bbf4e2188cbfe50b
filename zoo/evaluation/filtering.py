"""Filtering a file's records by their scores. Those that pass are written as the file has them."""

import heapq
import json
import math
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from data_prep.errors import UserError
from zoo.evaluation.entries import ScoredEntry
from zoo.evaluation.long_form import as_json

BYTE_ORDER_MARK = "\ufeff"
# Scores are counted in a histogram, so that memory follows their range and not their number.
_BINS_PER_BIT = 10_000
_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)


@dataclass(frozen=True)
class Limits:
    """Which scores pass a filter.

    A record's score is its bits per byte or, with two runs, the first's less the second's.
    """

    min_bpb: float | None = None
    max_bpb: float | None = None
    keep_share: float | None = None  # of the records within those limits, the lowest share passes
    worst_count: int | None = None  # or else so many of the highest pass

    def __post_init__(self) -> None:
        for flag, bits in (("--min-bpb", self.min_bpb), ("--max-bpb", self.max_bpb)):
            if bits is not None and not abs(bits) <= 1000:  # which NaN fails too
                raise UserError(f"{flag} cannot be {bits:g}: give a number of bits, such as 2.5")
        if self.min_bpb is not None and self.max_bpb is not None and self.min_bpb > self.max_bpb:
            raise UserError("--min-bpb is above --max-bpb, so nothing could pass: swap them")

    def allow(self, score: float) -> bool:
        if self.min_bpb is not None and score < self.min_bpb:
            return False
        return self.max_bpb is None or score <= self.max_bpb


class Filter:
    """Lets through the records that are within the limits, and counts what becomes of all."""

    def __init__(
        self,
        limits: Limits,
        runs: list[str],
        is_rare: Callable[[ScoredEntry], bool] | None = None,
    ) -> None:
        if len(runs) > 2:
            raise UserError(
                "a filter goes by one run's scores, or the difference of two: name fewer"
            )
        if len(runs) == 1 and limits.max_bpb is not None and limits.max_bpb <= 0:
            raise UserError(
                f"--max-bpb cannot be {limits.max_bpb:g} for one run: nothing costs less"
            )
        self._limits = limits
        self._runs = runs
        self._is_rare = is_rare
        self._seen = 0  # records with text
        self._kept = 0
        self._unknown = 0  # records with unknown words
        self._empty = 0
        self._histogram: Counter[int] = Counter()
        self._highest_kept = math.nan
        self._pending_header = ""  # the byte-order mark and header, until they are written
        self._converts_to_json = False

    def passing_records(self, scored: Iterable[ScoredEntry]) -> Iterator[str]:
        """Yields the file's byte-order mark and header, if any, and each record that passes."""
        chosen = self._chosen(self._noting_header(scored))
        records: Iterable[tuple[float, str]] = ((score, _as_written(one)) for score, one in chosen)
        if self._limits.keep_share:
            records = _lowest_share(records, self._limits.keep_share)
        missing_line_end = ""
        for score, record in records:
            yield self._take_header() + missing_line_end + record
            missing_line_end = "" if record[-1] in "\r\n" else "\n"  # a last line may have none
            self._kept += 1
            self._highest_kept = np.fmax(self._highest_kept, score)
        yield self._take_header()

    def passing_entries(self, scored: Iterable[ScoredEntry]) -> Iterator[ScoredEntry]:
        """Yields each entry that passes, with its scores. It does not apply `keep_share`."""
        for _, one in self._chosen(scored):
            self._kept += 1
            yield one

    def remarks(self) -> Iterator[str]:
        """Yields the sentences that sum up the filtering, once it is over."""
        if self._histogram:
            unit = "Bits per byte"
            if len(self._runs) > 1:
                unit += f" by {' less '.join(self._runs)}"
            yield f"{unit}: {_quantiles_text(self._histogram)}."
        kept = f"Kept {self._kept:,} of {self._seen:,}"
        if self._limits.keep_share and self._kept:
            kept += f", up to {self._highest_kept:.4f}"
        yield f"{kept}."
        if self._empty:
            yield f"{self._empty:,} more have no text, and are left out."
        if self._unknown and not self._is_rare:
            if not self._keeps_unknown:
                fate = "left out"
            elif self._limits.worst_count:
                fate = "ranked first"
            else:
                fate = "kept as surprising"
            yield f"{self._unknown:,} are {fate} for their unknown words, whose score flatters."
        if self._converts_to_json:
            yield "Records of JSON, Parquet and Arrow files are written as JSON Lines."

    @property
    def _keeps_unknown(self) -> bool:
        """Whether records with unknown words pass. They do if only surprising ones are sought."""
        limits = self._limits
        return len(self._runs) == 1 and limits.max_bpb is None and not limits.keep_share

    def _take_header(self) -> str:
        """Returns the header the first time, and then nothing."""
        header = self._pending_header
        self._pending_header = ""
        return header

    def _noting_header(self, scored: Iterable[ScoredEntry]) -> Iterator[ScoredEntry]:
        """Passes the entries on. It keeps the first file's header, and refuses any other."""
        header = ""
        for one in scored:
            row = one.entry.row
            if one.number == 1:
                header = row.header
                mark = BYTE_ORDER_MARK if one.entry.has_byte_order_mark else ""
                self._pending_header = mark + header
            if row.header.split() != header.split():
                raise UserError(f"{one.entry.file} has another header: filter it on its own")
            if row.source is None and row.text.strip():
                self._converts_to_json = True
            yield one

    def _chosen(self, scored: Iterable[ScoredEntry]) -> Iterator[tuple[float, ScoredEntry]]:
        """Yields the entries within the limits or, with `worst_count`, the worst of them."""

        def badness(found: tuple[float, ScoredEntry]) -> tuple[float, float]:
            score, one = found
            unknown_share = max(line.lost / max(line.tokens, 1) for (line,) in one.by_run.values())
            return unknown_share, score

        within = self._within_limits(scored)
        if self._limits.worst_count:
            yield from heapq.nlargest(self._limits.worst_count, within, key=badness)
        else:
            yield from within

    def _within_limits(self, scored: Iterable[ScoredEntry]) -> Iterator[tuple[float, ScoredEntry]]:
        for one in scored:
            first, *others = (line for (line,) in one.by_run.values())
            if not one.entry.row.text.strip():  # its score is that of its end alone
                self._empty += 1
                continue
            self._seen += 1
            score = first.bpb - sum(other.bpb for other in others)
            # An unknown word is cheap, so nonsense would pass for likely.
            if any(line.lost for line in (first, *others)):
                self._unknown += 1
                is_allowed = self._keeps_unknown
            else:
                self._histogram[_bin_of(score)] += 1
                is_allowed = self._limits.allow(score)
            if is_allowed and (self._is_rare is None or self._is_rare(one)):
                yield score, one


def _bin_of(score: float) -> int:
    return round(score * _BINS_PER_BIT)


def _quantiles_text(histogram: Counter[int]) -> str:
    """Returns such a text as "least 0.512, 5% 0.730, ..., most 6.104"."""
    total = histogram.total()
    bins, counts = zip(*sorted(histogram.items()), strict=True)
    names = ["least", *(f"{share:.0%}" for share in _QUANTILES), "most"]
    ranks = [0, *(share * total for share in _QUANTILES), total]
    places = np.searchsorted(np.cumsum(counts), ranks)
    return ", ".join(
        f"{name} {bins[at] / _BINS_PER_BIT:.3f}" for name, at in zip(names, places, strict=True)
    )


def _lowest_share(
    records: Iterable[tuple[float, str]], share: float
) -> Iterator[tuple[float, str]]:
    """Yields that share of the records which have the lowest scores, in their own order.

    The records wait on the disk until all are scored. Of those that tie, the earliest are taken.
    """
    histogram: Counter[int] = Counter()
    with tempfile.TemporaryFile("w+") as waiting:
        for score, record in records:
            histogram[_bin_of(score)] += 1
            print(json.dumps([score, record]), file=waiting)
        # All the bins below the last one are kept whole. It has room for what is left of the share.
        room = round(share * histogram.total())
        last_bin = 0
        for last_bin in sorted(histogram):
            if room <= histogram[last_bin]:
                break
            room -= histogram[last_bin]
        waiting.seek(0)
        for score, record in map(json.loads, waiting):
            own_bin = _bin_of(score)
            if own_bin < last_bin:
                yield score, record
            elif own_bin == last_bin and room > 0:
                room -= 1
                yield score, record


def _as_written(one: ScoredEntry) -> str:
    """Returns a record as its file has it or, if that is not a file of lines, as a line of JSON."""
    return one.entry.row.source or as_json(one.entry.row.fields) + "\n"


def parse_share(text: str, flag: str) -> float:
    """Reads "20%" or "0.2" as 0.2. A bare 1 or 20 is refused, since it could be either form."""
    is_percent = text.strip().endswith("%")
    number = text.strip().removesuffix("%")
    value = float(number) if number.replace(".", "", 1).isdecimal() else 0
    if is_percent and 0 < value <= 100:
        return value / 100
    if not is_percent and 0 < value < 1:
        return value
    raise UserError(f"{flag} cannot be {text!r}: give a share, such as 20% or 0.2")
