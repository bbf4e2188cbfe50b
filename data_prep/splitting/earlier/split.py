"""Making a folder's train.txt, valid.txt and test.txt into an honest split."""

from pathlib import Path

import numpy as np

from data_prep.splitting.earlier import holdout, spans
from data_prep.splitting.earlier.copies import find_copies
from data_prep.splitting.places import default_fraction, steady_fraction
from data_prep.splitting.records import count_documents
from data_prep.splitting.split import Split

_FEWEST_VALID_BYTES = 200  # below which validation text is not cut down any further


def split_apart(folder: Path, fraction: float | None, exact: bool) -> Split:
    """Hold validation text out unless it is given, and leave all held-out text's copies out."""
    train, valid, test = (folder / f"{name}.txt" for name in ("train", "valid", "test"))
    split, size, documents = Split(), train.stat().st_size, count_documents(train)
    for given in filter(Path.exists, (test, valid)):
        _cut(train, find_copies(train, given).spans)
    if valid.exists() and test.exists():
        split.copied = _shares({"test in valid": (valid, test)})
    if not valid.exists() and train.stat().st_size:
        split.held_out = _hold_out_new_text(train, valid, fraction, exact)
        size, documents = size - valid.stat().st_size, documents - count_documents(valid)
    split.left_out_bytes = size - train.stat().st_size
    split.left_out_documents = documents - count_documents(train)
    return split


def split_as_it_is(folder: Path, fraction: float | None, exact: bool, checked: set[str]) -> Split:
    """Hold validation text out by its place alone, and measure the copies of `checked` splits."""
    train, valid, split = folder / "train.txt", folder / "valid.txt", Split()
    if not valid.exists():
        fraction = fraction or default_fraction(train.stat().st_size)
        if (documents := count_documents(train)) >= holdout.FEWEST_DOCUMENTS:
            split.held_out, held = (
                "whole documents",
                holdout.by_position(train, fraction, documents),
            )
        else:
            split.held_out, held = "the tail", holdout.tail(train, fraction, exact)
        _copy_out(train, held, valid)
        _cut(train, held)
    split.copied = _shares({name: (train, folder / f"{name}.txt") for name in sorted(checked)})
    return split


def _hold_out_new_text(train: Path, valid: Path, fraction: float | None, exact: bool) -> str:
    size = train.stat().st_size
    by_document = count_documents(train) >= holdout.FEWEST_DOCUMENTS
    fraction = fraction or (steady_fraction if by_document else default_fraction)(size)
    while True:
        held = (
            holdout.by_content(train, fraction)
            if by_document
            else holdout.tail(train, fraction, exact)
        )
        _copy_out(train, held, valid)
        gone = spans.united(
            [held, *([find_copies(train, valid).spans] if valid.stat().st_size else [])]
        )
        # In a text that stands many times over, a tenth may hold a copy of all the rest.
        is_affordable = 2 * (size - spans.total(gone)) >= size - spans.total(held)
        if is_affordable or min(fraction * size, spans.total(held)) / 3 < _FEWEST_VALID_BYTES:
            _cut(train, gone)
            return "whole documents" if by_document else "the tail"
        fraction /= 3


def _shares(pairs: dict[str, tuple[Path, Path]]) -> dict[str, float]:
    present = {
        name: pair
        for name, pair in pairs.items()
        if all(p.exists() and p.stat().st_size for p in pair)
    }
    shares = {name: find_copies(*pair).held_share for name, pair in present.items()}
    return {name: share for name, share in shares.items() if share}


def _copy_out(path: Path, held: np.ndarray, out: Path) -> None:
    with out.open("wb") as file:
        file.writelines(inside for inside, _ in spans.divided(path, held))


def _cut(path: Path, gone: np.ndarray) -> None:
    if gone.size:
        with path.with_suffix(".kept").open("wb") as file:
            file.writelines(outside for _, outside in spans.divided(path, gone))
        path.with_suffix(".kept").replace(path)
