"""Why a new run's held-out text may not be new to it: its copies, or a parent that saw it."""

from collections.abc import Sequence

from data_prep import cache
from data_prep.prepared_text import Text
from data_prep.splitting.earlier.copies import find_copies
from zoo.comparison.comparability import SPLIT_NAMES, copied_share
from zoo.store.record import Record, TrainingText


def text_doubts(text: Text) -> list[str]:
    """Of the copies that still stand on both sides of a split."""
    sentences = []
    for pair, share in text.split.copied.items():
        split, _, other = pair.partition(" in ")
        if percentage := copied_share(share):
            sentences.append(
                f"{percentage} of its {SPLIT_NAMES[split]} text also stands in its "
                f"{SPLIT_NAMES.get(other, 'training')} text."
            )
    return sentences


def earlier_texts(parents: Sequence[Record]) -> list[TrainingText]:
    """All that their weights were trained on."""
    texts = []
    for parent in parents:
        own = TrainingText(key=parent.text_key, digest=parent.splits["train"].digest)
        # A run that was fine-tuned before this was stored came from some text, but from which?
        unknown = [TrainingText(key="", digest="")] if parent.parent else []
        texts += [*(parent.earlier_texts or unknown), own]
    return list(dict.fromkeys(texts))


def inherited_doubts(earlier: Sequence[TrainingText], text: Text) -> list[str]:
    held_out = [split for split in text.splits if split != "train"]
    # The run's own check covers a text that it trains on too.
    others = [one for one in earlier if one.digest != text.splits["train"].digest]
    folders = [cache.existing("texts", one.key, {"train.txt": one.digest}) for one in others]
    if None in folders:
        return ["It started from a model whose text is not at hand, and which may have seen this."]
    shares = {
        split: max(find_copies(f / "train.txt", text.path(split)).held_share for f in folders if f)
        for split in held_out * bool(folders)
    }
    return [
        f"It started from a model that had trained on {share} of its {SPLIT_NAMES[split]} text."
        for split in shares
        if (share := copied_share(shares[split]))
    ]
