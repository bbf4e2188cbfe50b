"""Keeping some of a file's records by their scores, as the file has them."""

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
_BINS_A_BIT = 10_000  # so that memory follows the scores' range, and not their number
_SHARES = (0.05, 0.25, 0.5, 0.75, 0.95)


@dataclass(frozen=True)
class Limits:
    """Of a record's bits per byte or, with two runs, of the first's less the second's."""

    least: float | None = None
    most: float | None = None
    share: float | None = None  # of the records within those, the lowest
    worst: int | None = None  # or else so many of the highest

    def __post_init__(self) -> None:
        for flag, bits in (("--min-bpb", self.least), ("--max-bpb", self.most)):
            if bits is not None and not abs(bits) <= 1000:
                raise UserError(f"{flag} cannot be {bits:g}: give a number of bits, such as 2.5")
        if self.least is not None and self.most is not None and self.least > self.most:
            raise UserError("--min-bpb is above --max-bpb, so nothing could pass: swap them")

    def allow(self, score: float) -> bool:
        is_low = self.least is not None and score < self.least
        return not is_low and (self.most is None or score <= self.most)


class Filter:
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
        if len(runs) == 1 and limits.most is not None and limits.most <= 0:
            raise UserError(f"--max-bpb cannot be {limits.most:g} for one run: nothing costs less")
        self._limits, self._runs, self._is_rare = limits, runs, is_rare
        self._seen = self._kept = self._unknown = self._empty = 0
        self._spread: Counter[int] = Counter()
        self._opening, self._converts, self._cut = "", False, math.nan

    def passing(self, scored: Iterable[ScoredEntry]) -> Iterator[str]:
        """The file's byte-order mark and header, if it has them, and each record that passes."""
        chosen = self._chosen(self._under_one_header(scored))
        records, ending = ((score, _as_written(one)) for score, one in chosen), "\n"
        for score, record in self._lowest(records) if self._limits.share else records:
            yield self._opened() + ("" if ending in "\r\n" else "\n") + record
            ending = record[-1]  # a file's last line may have no end
            self._kept, self._cut = self._kept + 1, np.fmax(self._cut, score)
        yield self._opened()

    def passing_entries(self, scored: Iterable[ScoredEntry]) -> Iterator[ScoredEntry]:
        """The same records with their scores, under any limit but a share."""
        for _, one in self._chosen(scored):
            self._kept += 1
            yield one

    def remarks(self) -> Iterator[str]:
        unit = "Bits per byte"
        if len(self._runs) > 1:
            unit += f" by {' less '.join(self._runs)}"
        if total := self._spread.total():
            bins, counts = zip(*sorted(self._spread.items()), strict=True)
            at = np.searchsorted(np.cumsum(counts), [0, *(s * total for s in _SHARES), total])
            names = ["least", *(f"{share:.0%}" for share in _SHARES), "most"]
            figures = (f"{n} {bins[i] / _BINS_A_BIT:.3f}" for n, i in zip(names, at, strict=True))
            yield f"{unit}: {', '.join(figures)}."
        cut = f", up to {self._cut:.4f}" if self._limits.share and self._kept else ""
        yield f"Kept {self._kept:,} of {self._seen:,}{cut}."
        if self._empty:
            yield f"{self._empty:,} more have no text, and are left out."
        if self._unknown and not self._is_rare:
            fate = "kept as surprising" if self._keeps_unknown else "left out"
            fate = "ranked first" if self._keeps_unknown and self._limits.worst else fate
            yield f"{self._unknown:,} are {fate} for their unknown words, whose score flatters."
        if self._converts:
            yield "Records of JSON, Parquet and Arrow files are written as JSON Lines."

    @property
    def _keeps_unknown(self) -> bool:
        limits = self._limits
        return len(self._runs) == 1 and limits.most is None and not limits.share

    def _opened(self) -> str:
        opening, self._opening = self._opening, ""
        return opening

    def _under_one_header(self, scored: Iterable[ScoredEntry]) -> Iterator[ScoredEntry]:
        header = ""
        for one in scored:
            row = one.entry.row
            if one.number == 1:
                header = row.header
                self._opening = BYTE_ORDER_MARK + header if one.entry.has_mark else header
            if row.header.split() != header.split():
                raise UserError(f"{one.entry.file} has another header: filter it on its own")
            self._converts |= row.source is None and bool(row.text.strip())
            yield one

    def _chosen(self, scored: Iterable[ScoredEntry]) -> Iterator[tuple[float, ScoredEntry]]:
        def badness(found: tuple[float, ScoredEntry]) -> tuple[float, float]:
            score, one = found
            return max(line.lost / max(line.tokens, 1) for (line,) in one.by_run.values()), score

        within, count = self._within_limits(scored), self._limits.worst
        yield from heapq.nlargest(count, within, key=badness) if count else within

    def _within_limits(self, scored: Iterable[ScoredEntry]) -> Iterator[tuple[float, ScoredEntry]]:
        for one in scored:
            first, *others = (line for (line,) in one.by_run.values())
            if not one.entry.row.text.strip():  # its score is that of its end alone
                self._empty += 1
                continue
            self._seen += 1
            score = first.bpb - sum(other.bpb for other in others)
            # An unknown word is cheap, so nonsense would pass for likely.
            if is_unknown := any(line.lost for line in (first, *others)):
                self._unknown += 1
            else:
                self._spread[round(score * _BINS_A_BIT)] += 1
            is_allowed = self._keeps_unknown if is_unknown else self._limits.allow(score)
            if is_allowed and (self._is_rare is None or self._is_rare(one)):
                yield score, one

    def _lowest(self, records: Iterable[tuple[float, str]]) -> Iterator[tuple[float, str]]:
        """In their own order. They wait on the disk, and those that tie are taken as they come."""
        counts: Counter[int] = Counter()
        with tempfile.TemporaryFile("w+") as waiting:
            for score, record in records:
                counts[round(score * _BINS_A_BIT)] += 1
                print(json.dumps([score, record]), file=waiting)
            room, last = round((self._limits.share or 1) * counts.total()), 0
            for last in sorted(counts):  # noqa: B007
                if room <= counts[last]:
                    break
                room -= counts[last]
            waiting.seek(0)
            for score, record in map(json.loads, waiting):
                room -= (own := round(score * _BINS_A_BIT)) == last
                if own < last or (own == last and room >= 0):
                    yield score, record


def _as_written(one: ScoredEntry) -> str:
    return one.entry.row.source or as_json(one.entry.row.fields) + "\n"


def share_of(text: str, flag: str) -> float:
    """Of "20%" or "0.2". A bare 1 or 20 could mean either."""
    number, is_percent = text.strip().removesuffix("%"), text.strip().endswith("%")
    value = float(number) if number.replace(".", "", 1).isdecimal() else 0
    if not (0 < value <= 100 if is_percent else 0 < value < 1):
        raise UserError(f"{flag} cannot be {text!r}: give a share, such as 20% or 0.2")
    return value / 100 if is_percent else value
