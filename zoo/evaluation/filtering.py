"""Keeping the records that a model finds likely, as their file has them."""

import json
import math
from collections.abc import Iterable, Iterator

from data_prep.errors import UserError
from zoo.evaluation.entries import ScoredEntry

BYTE_ORDER_MARK = "\ufeff"


class Filter:
    def __init__(self, max_bpb: float) -> None:
        if math.isnan(max_bpb):
            raise UserError("--max-bpb cannot be nan: give a number of bits, such as 2.5")
        self._max_bpb = max_bpb
        self._seen = self._kept = self._unknown = 0
        self._converts = False

    def passing(self, scored: Iterable[ScoredEntry]) -> Iterator[str]:
        """The file's byte-order mark and header, if it has them, and each record that passes."""
        header, ending = "", "\n"
        for one in scored:
            row, ((line,),) = one.entry.row, one.by_run.values()
            if one.number == 1:
                header = row.header
                yield from [BYTE_ORDER_MARK] * one.entry.has_mark + [header] * bool(header)
            if row.header.split() != header.split():
                raise UserError(f"{one.entry.file} has another header: filter it on its own")
            self._seen += 1
            self._unknown += bool(line.lost)  # an unknown word is cheap, so nonsense would pass
            self._converts |= row.source is None
            if not line.lost and line.bpb <= self._max_bpb:
                self._kept += 1
                record = (
                    row.source or json.dumps(row.fields, ensure_ascii=False, default=str) + "\n"
                )
                yield "\n" * (ending not in "\r\n") + record  # a file's last line may have no end
                ending = record[-1]

    def remarks(self) -> Iterator[str]:
        yield f"Kept {self._kept:,} of {self._seen:,}."
        if self._unknown:
            yield f"{self._unknown:,} are left out for their unknown words, whose score flatters."
        if self._converts:
            yield "Records of JSON and Parquet files are written as JSON Lines."
