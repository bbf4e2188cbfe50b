"""A recipe's text: preparing it, describing it, and finding it again."""

import contextlib
import re
import sys
from dataclasses import fields, replace
from pathlib import Path

from data_prep import cache
from data_prep.errors import UserError
from data_prep.prepared_text import Text, TextSource, TextSplit, prepare_text
from data_prep.progress import Progress
from data_prep.reading import Reading
from data_prep.splitting.split import Split
from data_prep.tokenizers import Tokenizer
from data_prep.tokenizers.words import Folding
from data_prep.tokens import Prepared, prepare_tokens
from zoo.settings import Data, Recipe, text_rule
from zoo.store.manifest import manifest_of
from zoo.store.model_source import ModelSource
from zoo.store.record import LeftOut, SplitRecord, TrainingText

PATH_KEYS = ("data.text", "data.valid", "data.test")  # a text may move and stay the same text
_DOCUMENTS = {
    "stream": "one stream",
    "lines": "one document a line",
    "records": "one document a record",
    "files": "one document a file",
    "marker": "documents split at {marker}",
}


class TextLoader:
    """Reads each text once, however many recipes ask for it: a pipe cannot be read again."""

    def __init__(self, version: int = Reading.version) -> None:
        self._version = version
        self._known: dict[Data, Text] = {}

    def of(self, data: Data, progress: Progress) -> Text:
        if data not in self._known:
            source = TextSource(**{f.name: getattr(data, f.name) for f in fields(TextSource)})
            shared = {field.name for field in fields(Reading)} & Data.model_fields.keys()
            reading = Reading(**{key: getattr(data, key) for key in shared}, version=self._version)
            self._known[data] = prepare_text(source, reading, progress, manifest_of)
        return self._known[data]


def tokenize(
    recipe: Recipe, text: Text, parent: ModelSource | None, progress: Progress
) -> Prepared:
    """Tokenize with the parent's tokenizer, or the model's own, or else as the recipe says."""
    known = parent.tokenizer if parent else recipe.model.own_tokenizer()
    if known:
        return _tokenized_with(known, text, progress)
    settings = recipe.tokenizer
    existing = Path(settings.file) if settings.file else None
    at_least = text_rule.least_vocabulary(recipe, text.splits["train"].bytes)
    folding = Folding(settings.fold_case, settings.split_punctuation)
    return prepare_tokens(
        text, settings.kind, settings.vocab_size, existing, progress, at_least, folding
    )


def tokenizer_changes(recipe: Recipe, text: Text, progress: Progress) -> dict[str, object]:
    """The keys that put BPE in the place of words, if these leave too much of the text unknown."""
    if recipe.max_unknown is None or recipe.tokenizer.kind != "word":
        return {}
    valid = tokenize(recipe, text, None, progress).streams["valid"]
    if valid.lost <= recipe.max_unknown * valid.tokens:
        return {}
    return {
        "tokenizer.kind": "bpe",
        "tokenizer.fold_case": False,
        "tokenizer.split_punctuation": False,
    }


def _tokenized_with(tokenizer: Tokenizer, text: Text, progress: Progress) -> Prepared:
    with cache.scratch() as folder:
        tokenizer.save(folder)
        return prepare_tokens(text, "", None, folder, progress)


def prepare_again(run: ModelSource, data: Data, progress: Progress) -> Prepared:
    """The text that `run` trained on, from its sources or, if they are gone, from the cache."""
    names = [*data.text, *data.valid, *data.test]
    reads_standard_input = "-" in names
    if reads_standard_input and (text := _cached(run)):
        return _tokenized_with(run.tokenizer, text, progress)
    try:
        if reads_standard_input and sys.stdin.isatty():
            raise UserError("there is nothing on standard input")
        text = TextLoader(run.record.reading.version).of(data, progress)
    except UserError as error:
        if reads_standard_input:
            raise UserError(
                f"{run.name} read standard input, and the cached copy is gone or damaged: pipe "
                "the same text in again, or give `zoo resume` --text"
            ) from None
        are_all_there = all(Path(name).exists() for name in names)
        text = None if are_all_there else _cached(run)
        if not text:
            raise UserError(
                f"{error} (put the run's text back, or give `zoo resume` --text)"
            ) from None
    if text.digests != run.record.digests:
        raise UserError(
            f"this is not the text that {run.name} began with, or it has changed: put the old "
            f"text back, or go on with `zoo run {run.record.recipe} --from {run.handle} "
            "--text PATH`"
        )
    # Whatever the cache was read with, the run's own account of it stands.
    return _tokenized_with(run.tokenizer, replace(text, reading=run.card.reading), progress)


def training_files(model: ModelSource, progress: Progress) -> list[Path]:
    """The cleaned texts that a model trained on, with those of the runs it started from."""
    record = model.record
    own = TrainingText(key=record.text_key, digest=record.splits["train"].digest)
    folders = [
        cache.existing("texts", one.key, {"train.txt": one.digest})
        for one in dict.fromkeys([own, *record.earlier_texts])
    ]
    data = Data.among(record.settings)
    # A pipe cannot be read again, and a corpus is not worth a download.
    paths = [Path(name) for name in [*data.text, *data.valid, *data.test]]
    can_be_read = data.text and all(path.is_file() or path.is_dir() for path in paths)
    if not folders[0] and model.run and can_be_read:
        with contextlib.suppress(UserError):  # the files are no longer what they were
            text = TextLoader(record.reading.version).of(data, progress)
            folders[0] = text.folder if text.digests == record.digests else None
    return [folder / "train.txt" for folder in folders if folder]


def _cached(run: ModelSource) -> Text | None:
    """The cache's copy of a run's text, checked against the run's own digests."""
    record = run.record
    splits = {
        name: TextSplit(facts.bytes, facts.documents, facts.digest)
        for name, facts in record.splits.items()
    }
    digests = {f"{name}.txt": split.digest for name, split in splits.items()}
    folder = cache.existing("texts", record.text_key, digests)
    return Text(folder, record.reading, splits, Split()) if folder else None


def corpus_name(data: Data) -> str:
    """A short name for a recipe's text: that of its corpus, its file or its folder."""
    if not data.text:
        return data.corpus
    if data.text[0] == "-":
        return "standard-input"
    path = Path(data.text[0]).expanduser().resolve()
    stem = path.name.partition(".")[0]
    # Many files are called input.txt or train.txt: their folder says more.
    generic = stem.lower() in ("", "input", "train", "text", "data") or re.search(r"[*?\[]", stem)
    folder = next((parent.name for parent in path.parents if parent.name != "**"), "")
    name = stem
    if generic or len(data.text) > 1:
        name = re.sub(r"\.(zip|tgz|tar(\.\w+)?)$", "", folder)
    return re.sub(r"[^\w. -]+", "-", name).strip("-. ")[:80] or "text"


def split_records(prepared: Prepared) -> dict[str, SplitRecord]:
    return {
        split: SplitRecord(
            **vars(prepared.text.splits[split]), tokens=ids.tokens, lost=ids.lost, folded=ids.folded
        )
        for split, ids in prepared.streams.items()
    }


def describe(name: str, prepared: Prepared) -> list[str]:
    """The lines that tell the user how the text was split and tokenized, with counts."""
    text = prepared.text
    tokenizer = prepared.tokenizer
    form = _DOCUMENTS[text.reading.documents].format(marker=text.reading.marker)
    held = f"; validation takes {text.split.held_out}" if text.split.held_out else ""
    lines = [f"Text: {name}, {form}{held}; {tokenizer.vocab_size:,} {tokenizer.kind} tokens"]
    for split, facts in split_records(prepared).items():
        counts = []
        if facts.documents:
            counts.append(f"{facts.documents:,} documents")
        counts += [f"{facts.bytes:,} bytes", f"{facts.tokens:,} tokens"]
        if facts.lost:
            counts.append(f"{facts.lost / facts.tokens:.2%} unknown")
        lines.append(f"  {split:<5} {', '.join(counts)}")
    if tokenizer.folds:
        lines.append("  Folding loses case or spacing, so the scores are marked as lossy.")
    return lines


def choices(text: Text) -> list[str]:
    """The lines that tell the user what was chosen for them in reading and splitting the text."""
    sentences = list(text.choices)
    gone = left_out(text)
    if gone.bytes:
        documents = f" ({gone.documents:,} whole documents)" if gone.documents > 1 else ""
        sentences.append(
            f"Left out of training: {gone.bytes:,} bytes{documents} that are copies of held-out "
            "text; data.repeats=keep would keep them"
        )
    return [f"  {sentence}" for sentence in sentences]


def left_out(text: Text) -> LeftOut:
    return LeftOut(bytes=text.split.left_out_bytes, documents=text.split.left_out_documents)
