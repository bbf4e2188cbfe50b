"""Text as copies are compared: in lower case, with no white space and no prose punctuation."""

import functools
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from data_prep.files.cleaning import END_BYTE
from data_prep.segments import blocks, file_chunks

END = END_BYTE[0]
# A document's side of the split follows from its hash, so none of these may ever change.
_BASE = 0x9E3779B97F4A7C15
_MODULUS = 1 << 64
_IGNORED = b" \t\n\r\f\v.,;:!?\"'`*_-"
_IGNORED_WIDE = re.compile("[\u00a0\u3000«»‐–—‘’“”„…、。，！？]")
_LOWER_CASE = bytes(0 if byte in _IGNORED else bytes([byte]).lower()[0] for byte in range(256))
# Their lower case has another length in UTF-8. Only the first is common, so all are read as it.
_LOWER_IN_OTHER_BYTES = re.compile("[İȺȾẞ\u2126\u212a\u212bⱢⱤⱭ-ⱰⱾⱿꞍꞪ-ꞮꞰ-ꞲꟅꟋꟜ]")


class Letters:
    """A block of cleaned text. `codes` are its letters' bytes, and `places` says where each was."""

    def __init__(self, block: bytes) -> None:
        self.plain = _wide_lowered(block)  # with spaces for the punctuation beyond ASCII
        lowered = np.frombuffer(self.plain.translate(_LOWER_CASE), np.uint8)
        self.places = np.flatnonzero(lowered != 0)
        self.codes = lowered[self.places]

    def hashes(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Return the hash of each codes[start:end], which is the same wherever it stands.

        It is a polynomial hash: the sum of code * base ** position.
        """
        return (self._sums[ends] - self._sums[starts]) * _powers(len(self.codes), -1)[starts]

    def window_hashes(self, length: int) -> np.ndarray:
        """The hash of every run of `length` letters, by where it starts."""
        sums = self._sums[length:] - self._sums[:-length]
        sums *= _powers(len(self.codes), -1)[: len(sums)]
        return sums

    @functools.cached_property
    def _sums(self) -> np.ndarray:
        sums = np.zeros(len(self.codes) + 1, np.uint64)
        np.multiply(self.codes, _powers(len(self.codes), 1)[: len(self.codes)], out=sums[1:])
        return np.cumsum(sums, out=sums)


@dataclass(frozen=True)
class Units:
    """Documents or lines. Each one's bytes run from `starts` to `ends`, with its end mark."""

    starts: np.ndarray
    ends: np.ndarray
    keys: np.ndarray  # equal for units of the same letters, and spread evenly over 64 bits
    letters: np.ndarray  # how many each has
    is_indented: np.ndarray


def units(path: Path, marks: bytes) -> Iterator[Units]:
    """The stretches of a cleaned file that end in one of `marks`, a block at a time."""
    offset = open_start = open_hash = open_letters = 0  # of the unit that a block leaves open
    for block in blocks(file_chunks(path)):
        raw = np.frombuffer(block, np.uint8)
        letters = Letters(block)
        stops = np.flatnonzero(np.logical_or.reduce([raw == mark for mark in marks]))
        starts, ends = np.append(0, stops + 1), np.append(stops, len(raw))
        first, last = (np.searchsorted(letters.places, at) for at in (starts, ends))
        hashes = letters.hashes(first, last)
        counts = last - first
        hashes[0] = (open_hash + int(hashes[0]) * pow(_BASE, open_letters, _MODULUS)) % _MODULUS
        counts[0] += open_letters
        open_hash, open_letters = int(hashes[-1]), int(counts[-1])
        for i in np.flatnonzero((counts[:-1] == 0) & (stops > starts[:-1])):
            hashes[i] = zlib.crc32(block[starts[i] : stops[i]])  # Morse code is all punctuation
        is_indented = np.isin(raw[starts[:-1]], list(b" \t"))
        starts = np.append(open_start, starts[1:] + offset)
        yield Units(
            starts=starts[:-1],
            ends=starts[1:],
            keys=mix_bits(hashes[:-1]),
            letters=counts[:-1],
            is_indented=is_indented,
        )
        offset += len(block)
        open_start = starts[-1]


def mix_bits(hashes: np.ndarray) -> np.ndarray:
    """Make every bit of a hash depend on all its letters, by the last step of SplitMix64."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        hashes = (hashes ^ (hashes >> np.uint64(shift))) * np.uint64(factor)
    return hashes ^ (hashes >> np.uint64(31))


def _wide_lowered(block: bytes) -> bytes:
    """Beyond ASCII, lower the case and blank the punctuation. Every byte keeps its place."""
    if block.replace(END_BYTE, b"").isascii():
        return block
    places, widths, characters = _wide_characters(block)
    text = block.decode("utf-8", "surrogateescape")
    if _table_of(_LOWER_IN_OTHER_BYTES)[characters].any():
        text = _LOWER_IN_OTHER_BYTES.sub(lambda found: "i".ljust(len(found[0].encode())), text)
    lowered = np.frombuffer(text.lower().encode("utf-8", "surrogateescape"), np.uint8).copy()
    is_ignored = _table_of(_IGNORED_WIDE)[characters]
    for byte in range(3):
        lowered[places[is_ignored & (widths > byte)] + byte] = ord(" ")
    return lowered.tobytes()


def _wide_characters(block: bytes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The place, width and code point of each whole character of two or three bytes."""
    raw = np.frombuffer(block + b"\0\0", np.uint8)
    places = np.flatnonzero((raw >= 0xC2) & (raw < 0xF0))
    first, second, third = (raw[places + byte].astype(np.uint16) for byte in range(3))
    widths = np.where(first < 0xE0, 2, 3)
    two_bytes = (first & 0x1F) << 6 | second & 0x3F
    characters = np.where(widths == 2, two_bytes, two_bytes << 6 | third & 0x3F)
    return places, widths, np.where(places + widths <= len(block), characters, 0)


@functools.cache
def _table_of(pattern: re.Pattern[str]) -> np.ndarray:
    """Return a table of which code points match. A look-up is faster than searching a text."""
    table = np.zeros(1 << 16, bool)
    table[[*map(ord, pattern.findall("".join(map(chr, range(1 << 16)))))]] = True
    return table


def _powers(count: int, sign: int) -> np.ndarray:
    return _power_table(1 << count.bit_length(), sign)


@functools.lru_cache(maxsize=6)
def _power_table(size: int, sign: int) -> np.ndarray:
    factors = np.full(size, pow(_BASE, sign, _MODULUS), np.uint64)
    factors[0] = 1
    return np.cumprod(factors)
