"""The first stage of preparing: sources read, cleaned and split once, for every tokenizer."""

import json
import shutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from data_prep import cache, corpora
from data_prep.errors import UserError, listed
from data_prep.files.sources import Finder, finding
from data_prep.manifest import Manifest, ManifestFinder
from data_prep.progress import Progress
from data_prep.reading import Reading, TextReader, merge_remarks
from data_prep.segments import blocks, character_start, file_chunks, lines_of
from data_prep.splitting import lists
from data_prep.splitting.earlier import split as earlier
from data_prep.splitting.limits import FEWEST_BYTES
from data_prep.splitting.records import count_documents
from data_prep.splitting.split import Split, split_apart, split_by_place

_MOST_COPIES = 0.99  # if a larger share of the training text is left out, only scraps remain


@dataclass(frozen=True)
class TextSource:
    """Where text comes from: `text` if given, else the named corpus."""

    corpus: str = corpora.BUILT_IN
    text: Sequence[str] = ()
    valid: Sequence[str] = ()
    test: Sequence[str] = ()
    valid_fraction: float | None = None
    max_bytes: int | None = None
    repeats: str = "drop"  # or keep


@dataclass(frozen=True)
class TextSplit:
    """The size and checksum of one split's cleaned file."""

    bytes: int
    documents: int
    digest: str


@dataclass(frozen=True)
class Text:
    """Cleaned text in the cache: `folder` holds train.txt, valid.txt and perhaps test.txt."""

    folder: Path
    reading: Reading
    splits: dict[str, TextSplit]
    split: Split
    choices: list[str] = field(default_factory=list)  # what was chosen for the user, in words

    @property
    def digests(self) -> dict[str, str]:
        return {split: facts.digest for split, facts in self.splits.items()}

    def path(self, split: str) -> Path:
        return self.folder / f"{split}.txt"

    @classmethod
    def open(cls, folder: Path) -> "Text":
        facts = json.loads((folder / "text.json").read_bytes())
        sizes = {name: TextSplit(**split) for name, split in facts["splits"].items()}
        reading = facts["reading"]
        if isinstance(reading["column"], list):
            reading["column"] = tuple(reading["column"])
        return cls(folder, Reading(**reading), sizes, Split(**facts["split"]))


def prepare_text(
    source: TextSource,
    reading: Reading,
    progress: Progress,
    manifest_of: ManifestFinder = Manifest.read,
) -> Text:
    may_be_a_list = (
        bool(source.text) and reading.documents == "auto" and reading.rules.keeps_copies_apart
    )
    with finding(cache.cache_root(), reading.version, manifest_of) as finder:
        files = _files_by_split(source, finder, progress)
        if not source.text and source.corpus in corpora.CORPORA:
            corpus = corpora.CORPORA[source.corpus]
            documents = corpus.documents if reading.documents == "auto" else reading.documents
            reading = replace(reading, documents=documents, exact=True)
            source = replace(source, valid_fraction=source.valid_fraction or corpus.valid_fraction)
        reading = reading.decided_for(files["train"])
        is_a_list = may_be_a_list and _is_a_list(files["train"], reading)
        if is_a_list:
            reading = replace(reading, documents="lines")
        contents = {
            split: [(reading.format_of(file), cache.file_digest(file)) for file in paths]
            for split, paths in files.items()
        }
        # Validation text that is held out must come from the whole, wherever training is cut.
        later_max_bytes = None
        if source.max_bytes and "valid" not in files and reading.rules.holds_out_before_cutting:
            later_max_bytes = source.max_bytes
            source = replace(source, max_bytes=None)
        key = cache.key_of(
            contents,
            asdict(reading),
            source.valid_fraction,
            source.max_bytes,
            source.repeats,
            sorted(_own_splits(source)),
        )
        folder = cache.entry("texts", key, lambda out: _fill(out, files, source, reading, progress))
        text = Text.open(folder)
        remarks = json.loads((folder / "remarks.json").read_bytes())
        choices = [*finder.remarks, *merge_remarks(_in_order(files), remarks)]
    if is_a_list:
        choices.append(
            "Read as a list, each line on its own; data.documents=stream reads it as one"
        )
    _, first_digest = contents["train"][0]
    name = corpora.named_by(first_digest)
    if source.text and name:
        choices.append(
            f"This is the benchmark {name}, read as a text of your own; data.corpus={name} "
            "keeps it as published, so that its scores compare with other people's"
        )
    if text.split.is_all_repeats:
        choices.append(
            "Next to nothing in this text is new, so its repeats are taken to be the text, "
            "and validation text is held out by its place"
        )
    if later_max_bytes:
        text = _shortened(text, later_max_bytes)
    return replace(text, choices=[finder.shown(choice) for choice in choices])


def _in_order(files: dict[str, list[Path]]) -> list[Path]:
    return [file for split in sorted(files) for file in files[split]]


def _own_splits(source: TextSource) -> set[str]:
    """Return the splits that the user gave. The rest are a named corpus's, kept as published."""
    given = {split for split in ("valid", "test") if getattr(source, split)}
    return {"train", "valid", "test"} if source.text else given


def _is_a_list(files: list[Path], reading: Reading) -> bool:
    if reading.documents not in ("stream", "files") or reading.format_of(files[0]) != "text":
        return False
    start = b""
    for chunk in TextReader(reading).read(files):
        start += chunk
        if len(start) > lists.SAMPLE_BYTES:
            break
    return lists.is_a_list(start)


def _shortened(text: Text, max_bytes: int) -> Text:
    """Return the same text with only the start of its training split."""

    def fill(folder: Path) -> None:
        _write(folder / "train.txt", file_chunks(text.path("train")), max_bytes)
        for split in text.splits.keys() - {"train"}:
            shutil.copyfile(text.path(split), folder / f"{split}.txt")
        _write_facts(folder, text.reading, text.split)

    if text.splits["train"].bytes <= max_bytes:
        return text
    return Text.open(cache.entry("texts", cache.key_of(text.folder.name, max_bytes), fill))


def _files_by_split(
    source: TextSource, finder: Finder, progress: Progress
) -> dict[str, list[Path]]:
    if [*source.text, *source.valid, *source.test].count("-") > 1:
        raise UserError("standard input can be read once: give '-' for one of the texts only")
    if not source.text:
        fetched = corpora.fetch(source.corpus, progress)
        files = {split: [path] for split, path in fetched.items()}
    else:
        files = finder.splits(source.text)
    for split, names in (("valid", source.valid), ("test", source.test)):
        if names:
            if source.text and split in files:
                finder.remarks.append(f"--{split} takes the place of {listed(files[split])}")
            files[split] = finder.files(names, f"Files for --{split}")
    return files


def _fill(
    folder: Path,
    files: dict[str, list[Path]],
    source: TextSource,
    reading: Reading,
    progress: Progress,
) -> None:
    """Read, clean and split the files into a new entry of the cache."""
    train, valid = folder / "train.txt", folder / "valid.txt"
    reader = TextReader(reading)
    for split, paths in files.items():
        limit = source.max_bytes if split == "train" else None
        out = folder / f"{split}.txt"
        expected = sum(path.stat().st_size for path in paths)
        _write(out, _with_progress(reader.read(paths), expected, progress), limit)
        if not out.stat().st_size:
            raise UserError(f"{paths[0]} is empty: give a file with text in it")
    too_short = UserError(f"{files['train'][0]} is too short to split and train on: give more text")
    if reading.rules.keeps_records_whole and not valid.exists() and _is_one_short_line(train):
        raise too_short
    progress.advance("looking for copies", 0, 1)
    how = _split(folder, source, reading)
    if how.left_out_bytes > _MOST_COPIES * (how.left_out_bytes + train.stat().st_size):
        raise UserError(
            f"{files['train'][0]} holds nothing to train on but copies of the held-out text: "
            "give other text, or data.repeats=keep if its repeats are the point"
        )
    if not (train.stat().st_size and valid.stat().st_size):
        raise too_short
    _write_facts(folder, replace(reading, column=reader.column), how)
    # By the files' order and not their names, which the cache does not know.
    (folder / "remarks.json").write_text(json.dumps(reader.remarks(_in_order(files))))


def _is_one_short_line(path: Path) -> bool:
    return path.stat().st_size < FEWEST_BYTES and len(lines_of(path.read_bytes()[:-1])) == 1


def _split(folder: Path, source: TextSource, reading: Reading) -> Split:
    own = _own_splits(source) if reading.rules.keeps_copies_apart else set()
    fraction = source.valid_fraction
    is_by_place = "train" not in own or source.repeats == "keep"
    if not reading.rules.keeps_records_whole:
        if is_by_place:
            return earlier.split_as_it_is(folder, fraction, reading.exact, own - {"train"})
        return earlier.split_apart(folder, fraction, reading.exact)
    if is_by_place:
        is_benchmark = not source.text and source.corpus in corpora.CORPORA
        return split_by_place(folder, reading.documents, fraction, own - {"train"}, is_benchmark)
    return split_apart(folder, reading.documents, fraction)


def _write_facts(folder: Path, reading: Reading, how: Split) -> None:
    paths = {split: folder / f"{split}.txt" for split in ("train", "valid", "test")}
    splits = {
        split: TextSplit(path.stat().st_size, count_documents(path), cache.file_digest(path))
        for split, path in paths.items()
        if path.exists()
    }
    facts = {"reading": reading, "splits": splits, "split": how}
    (folder / "text.json").write_text(json.dumps(facts, default=asdict))


def _with_progress(chunks: Iterable[bytes], expected: int, progress: Progress) -> Iterator[bytes]:
    done = 0
    for chunk in chunks:
        done += len(chunk)
        progress.advance("reading", done, max(expected, done))
        yield chunk


def _write(out: Path, chunks: Iterable[bytes], limit: int | None) -> None:
    if limit is not None:
        chunks = blocks(chunks)  # no block ends inside a character
    with out.open("wb") as file:
        for block in chunks:
            if limit and file.tell() + len(block) > limit:
                end = character_start(block, limit - file.tell())
                if end == 0 and file.tell() == 0:
                    raise UserError(f"data.max_bytes={limit} leaves no text to train on: raise it")
                file.write(block[:end])
                break
            file.write(block)
