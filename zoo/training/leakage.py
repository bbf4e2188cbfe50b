"""Why a new run's scores may mislead: its held-out text has copies, was seen before, or is tiny."""

from collections.abc import Sequence

from data_prep import cache
from data_prep.prepared_text import Text
from data_prep.splitting.limits import FEWEST_BYTES
from data_prep.splitting.split import copied_share
from zoo.comparison.comparability import SPLIT_NAMES, copied_percentage
from zoo.store.record import Record, TrainingText


def text_doubts(text: Text) -> list[str]:
    """A sentence for each pair of splits that still share text, and each that is too small."""
    sentences = []
    for pair, share in text.split.copied.items():
        split, _, other = pair.partition(" in ")
        if percentage := copied_percentage(share):
            sentences.append(
                f"{percentage} of its {SPLIT_NAMES[split]} text also stands in its "
                f"{SPLIT_NAMES.get(other, 'training')} text."
            )
    for split, name in SPLIT_NAMES.items():
        if split in text.splits and text.splits[split].bytes < FEWEST_BYTES:
            size = text.splits[split].bytes
            sentences.append(f"Its {name} text has only {size} bytes, so its score is mostly luck.")
    return sentences


def earlier_texts(parents: Sequence[Record]) -> list[TrainingText]:
    """Every text that the weights of these models were trained on."""
    texts = []
    for parent in parents:
        own = TrainingText(key=parent.text_key, digest=parent.splits["train"].digest)
        # A run that was fine-tuned before this was stored came from some text, but from which?
        unknown = [TrainingText(key="", digest="")] if parent.parent else []
        texts += [*(parent.earlier_texts or unknown), own]
    return list(dict.fromkeys(texts))


def inherited_doubts(earlier: Sequence[TrainingText], text: Text) -> list[str]:
    """Sentences that say how much of this held-out text the `earlier` training texts hold."""
    held_out = [split for split in text.splits if split != "train"]
    # The run's own check covers a text that it trains on too.
    others = [one for one in earlier if one.digest != text.splits["train"].digest]
    folders = [cache.existing("texts", one.key, {"train.txt": one.digest}) for one in others]
    if None in folders:
        return ["It started from a model whose text is not at hand, and which may have seen this."]
    sentences = []
    for split in held_out:
        path = text.path(split)
        documents = text.reading.documents
        shares = [
            copied_share(path, folder / "train.txt", documents) for folder in folders if folder
        ]
        if percentage := copied_percentage(max(shares, default=0)):
            sentences.append(
                f"It started from a model that had trained on {percentage} of its "
                f"{SPLIT_NAMES[split]} text."
            )
    return sentences
