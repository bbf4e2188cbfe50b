"""Which scores compare. Tables, plots, sweeps and MLflow all ask here.

Bits per byte compare when they are of the same text and pay for the same part of it. A tokenizer
that loses text pays nothing for the spelling of its unknown words, so its scores compare only with
those of the very same vocabulary.
"""

import string
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from data_prep.errors import listed
from data_prep.splitting.limits import NEGLIGIBLE_SHARE
from zoo.store.record import Record

Key = TypeVar("Key", bound=Hashable)
SPLIT_NAMES = {"valid": "validation", "test": "test"}
DOUBT_MARK = "†"  # beside a score whose text may not have been new to the model, or is tiny
WITHOUT_RECENT = "without_recent"  # begins the keys of scores with no copying from the text scored


class Group(NamedTuple):
    """Two final scores compare if, and only if, their groups are equal."""

    text: str  # the digest of the scored text
    lossy_vocabulary: str = ""  # the tokenizer's digest, if it loses some of that text

    def __str__(self) -> str:
        return "-".join(digest[:12] for digest in self if digest)

    @property
    def metric(self) -> str:
        return "bpb_lossy" if self.lossy_vocabulary else "bpb"


def group_of(record: Record, split: str = "valid") -> Group:
    """Returns the group of a run's score on a split. It is known once the run is created."""
    facts = record.splits[split]
    return Group(facts.digest, record.tokenizer_digest if facts.is_lossy else "")


def deciding_group(groups: Iterable[Group]) -> Group | None:
    """Returns the group whose best may be called the best of all, if there is just one.

    All must be scored on one text, and a lossy score never beats a true one.
    """
    distinct = set(groups)
    candidates = {group for group in distinct if not group.lossy_vocabulary} or distinct
    is_one_text = len({group.text for group in distinct}) == 1
    return candidates.pop() if is_one_text and len(candidates) == 1 else None


def experiment_names(name: str, record: Record) -> tuple[str, str]:
    """Returns `name`, and the name to take if that experiment has another validation text."""
    ending = f"-{group_of(record).text[:6]}"
    return name, name.removesuffix(ending) + ending


def letters(groups: Iterable[Key]) -> dict[Key, str]:
    """Names the groups A, B, ... in the order that they appear. After Z come A1, B1, ..."""
    found = {}
    for number, group in enumerate(dict.fromkeys(groups)):
        lap, place = divmod(number, len(string.ascii_uppercase))
        letter = string.ascii_uppercase[place]
        found[group] = f"{letter}{lap}" if lap else letter
    return found


def group_cautions(groups: Iterable[Group]) -> list[str]:
    """Returns the reasons that validation scores of these groups are not ranked together."""
    distinct = set(groups)
    lossy = {group for group in distinct if group.lossy_vocabulary}
    found = []
    if len({group.text for group in distinct}) > 1:
        found.append(
            "These runs are scored on different texts; scores compare only within a group."
        )
    if lossy:
        found.append(
            "Scores marked * leave out unknown words' spelling or folded case, and so flatter."
        )
    if len(lossy) > len({group.text for group in lossy}):
        found.append("Scores marked * compare only within a group, which shares a vocabulary.")
    return found


def copies_recent_text(record: Record) -> bool:
    return f"{WITHOUT_RECENT}/valid/perplexity" in record.metrics


def copied_percentage(share: float) -> str | None:
    """Returns the share as a percentage, or None if it is too small to matter."""
    return f"{share:.0%}" if share > NEGLIGIBLE_SHARE else None


def doubts(record: Record, beside: Iterable[Record] = ()) -> list[str]:
    """Returns the reasons that a run's held-out text may not have been new to it.

    A run from before copies were looked for is doubted once a run `beside` it has found some.
    """
    if record.is_yardstick:
        return ["It was trained elsewhere, and may have seen this text."]
    if record.left_out is not None:
        return record.doubts
    if record.parent:
        return ["It started from another run, which may have seen this text."]
    copied = (
        other.left_out.bytes / other.splits["valid"].bytes
        for other in beside
        if other.left_out and group_of(other).text == group_of(record).text
    )
    if any(map(copied_percentage, copied)):
        return ["Copies of its validation text were not left out of its training text."]
    return []


def doubt_cautions(records: Mapping[str, Record]) -> list[str]:
    """Returns a footnote for each doubt, with the names of the runs that it is about."""
    names: dict[str, list[str]] = {}
    for name, record in records.items():
        for doubt in doubts(record, records.values()):
            names.setdefault(doubt, []).append(name)
    return [f"{DOUBT_MARK} {listed(some)}: {doubt}" for doubt, some in names.items()]


def perplexity_cautions(records: Sequence[Record]) -> list[str]:
    texts = {group_of(record).text for record in records}
    tokenized_texts = {(group_of(record).text, record.tokenizer_digest) for record in records}
    if len(tokenized_texts) > len(texts):
        return ["Perplexity does not compare across tokenizers; bits per byte does."]
    return []


def cautions(records: Sequence[Record]) -> list[str]:
    """Returns the reasons that these runs' test scores, or a mixture's scores, may not compare."""
    found = []
    tested = [record for record in records if record.final_score("test") is not None]
    group_pairs = {(group_of(record), group_of(record, "test")) for record in tested}
    valid_groups = {valid for valid, _ in group_pairs}
    if len(group_pairs) > len(valid_groups):
        found.append(
            "The test texts differ, or the unknown words in them; test scores compare only within "
            "a test group."
        )
    if any(test.lossy_vocabulary and not valid.lossy_vocabulary for valid, test in group_pairs):
        found.append("Test scores marked * leave out the spelling of unknown words.")
    if any(map(copies_recent_text, records)):
        found.append(
            "A mixture copies from the text that it has just scored. Its score without the recent "
            "text is nearer to what a line scored alone gets, and to published static figures."
        )
    return found
