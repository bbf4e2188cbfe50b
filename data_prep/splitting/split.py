"""Splitting a folder's text into train.txt, valid.txt and test.txt, keeping copies apart."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from data_prep.splitting import comparison, holdout, places
from data_prep.splitting.records import Kind, Records, count_documents, kind_of

# A training record so many times as long as the held-out text that it copies is worth more than
# the score: it stays, and the score is marked.
_MOST_LEFT_OUT = 10
_SAMPLE_BYTES = 2_000_000  # of a text whose copies are only measured


@dataclass
class Split:
    """How a text was split."""

    held_out: str | None = None  # how validation text was taken from training text, if it was
    left_out_bytes: int = 0  # of copies, which are in no split
    left_out_documents: int = 0
    # By "valid", "test" and "test in valid": the share that has a copy where it should have none.
    copied: dict[str, float] = field(default_factory=dict)
    is_all_repeats: bool = False  # so validation text was held out by its place


def split_apart(folder: Path, documents: str, fraction: float | None) -> Split:
    """Hold out validation text that is new, or leave out the copies of that which is given."""
    train, valid, test = (folder / f"{name}.txt" for name in ("train", "valid", "test"))
    split = Split()
    kind = kind_of(train, documents)
    for given in (test, valid):
        if given.exists() and train.stat().st_size:
            _leave_out_copies(train, given, kind, split)
    if valid.exists() and test.exists():
        split.copied["test in valid"] = copied_share(test, valid, documents)
    if not valid.exists() and train.stat().st_size:
        _hold_out_new_text(train, valid, documents, fraction, split)
    return split


def split_by_place(
    folder: Path, documents: str, fraction: float | None, checked: set[str], at_any_byte: bool
) -> Split:
    """Hold validation text out whatever it holds, and measure the copies of `checked` splits."""
    train, valid = folder / "train.txt", folder / "valid.txt"
    split = Split()
    kind = kind_of(train, documents)
    if not valid.exists():
        _hold_out_by_place(Records.of(train, kind), valid, fraction, at_any_byte, split)
    for name in sorted(checked):
        split.copied[name] = copied_share(folder / f"{name}.txt", train, documents)
    return split


def copied_share(path: Path, other: Path, documents: str) -> float:
    """About how much of one cleaned file stands in another."""
    if not all(file.exists() and file.stat().st_size for file in (path, other)):
        return 0
    kind = kind_of(other, documents)
    if bool(count_documents(path)) != bool(count_documents(other)):
        kind = "lines"  # which a stream has in common with documents
    found = comparison.of_files(path, other, kind, _SAMPLE_BYTES)
    return found.copied_share(found.rest)


def _leave_out_copies(train: Path, given: Path, kind: Kind, split: Split) -> None:
    found = comparison.of_files(given, train, kind)
    text, copies = found.text, found.copies
    is_copied = copies.counts(found.rest) > 0
    copied_bytes = (found.sizes * is_copied) @ copies.shares.sign()  # by each training record
    left_out = text.sizes <= _MOST_LEFT_OUT * copied_bytes
    split.copied[given.stem] = found.copied_share(~left_out)
    _write(text, ~left_out, train)
    _count_left_out(text, left_out, split)


def _hold_out_new_text(
    train: Path, valid: Path, documents: str, fraction: float | None, split: Split
) -> None:
    text = Records.of(train, kind_of(train, documents))
    size = train.stat().st_size
    if text.kind == "documents":
        split.held_out = "whole documents"
        choice = holdout.new_documents(text, fraction or places.steady_fraction(size))
    else:
        split.held_out = "the tail"
        found = comparison.of_tail(text, fraction or places.default_fraction(size))
        text = found.text
        choice = holdout.new_part_of_tail(found)
    if choice is None:
        _hold_out_by_place(text, valid, fraction, at_any_byte=False, split=split)
        split.copied["valid"] = copied_share(valid, train, documents)
        split.is_all_repeats = split.copied["valid"] > 0.5
        return
    _write(text, choice.held, valid)
    _write(text, ~choice.held & ~choice.left_out, train)
    _count_left_out(text, choice.left_out, split)


def _hold_out_by_place(
    text: Records, valid: Path, fraction: float | None, at_any_byte: bool, split: Split
) -> None:
    fraction = fraction or places.default_fraction(text.ends[-1])
    if text.kind == "documents":
        split.held_out = "whole documents"
        held = places.spread_evenly(text, fraction)
    else:
        split.held_out = "the tail"
        text, held = places.with_tail(text, fraction, at_any_byte)
    _write(text, held, valid)
    _write(text, ~held, text.path)


def _count_left_out(text: Records, left_out: np.ndarray, split: Split) -> None:
    split.left_out_bytes += int(text.sizes[left_out].sum())
    if text.kind == "documents":
        split.left_out_documents += int(left_out.sum())


def _write(text: Records, chosen: np.ndarray, out: Path) -> None:
    """Write the chosen records to `out`, which may be the text's own file."""
    if out == text.path and chosen.all():
        return
    with out.with_suffix(".new").open("wb") as file:
        file.writelines(text.text_of(chosen))
    out.with_suffix(".new").replace(out)
