"""zoo score."""

import functools
import itertools
import os
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from data_prep.errors import UserError
from zoo.cli import options, score_output
from zoo.cli.output import warn
from zoo.cli.tidy import print_tidy

if TYPE_CHECKING:
    from zoo.cli.score_output import Scored
    from zoo.evaluation.input_files import Entry, Files
    from zoo.store.run import Run

_CLASHES = [
    ("as_csv", "as_json"),
    *(("pairs", other) for other in ("by_token", "by_word", "column", "max_bpb")),
    *(("max_bpb", other) for other in ("by_token", "by_word", "as_csv", "as_json")),
]


@click.command()
@click.argument("arguments", nargs=-1, required=True, metavar="RUN... PATH|-")
@click.option("--by-token", is_flag=True, help="Also give each token's log-probability.")
@click.option("--by-word", is_flag=True, help="Also give each word's surprisal, in bits.")
@click.option("--context-column", metavar="NAME", help="Text that is read first, and not scored.")
@click.option("--no-end", is_flag=True, help="Score each text as a prefix, without its end.")
@click.option("--pairs", metavar="GOOD,BAD", help="Count how often one column beats another.")
@click.option(
    "--max-bpb",
    type=click.FloatRange(0, 1000, min_open=True),
    metavar="BITS",
    help="Print only the records with at most so many bits per byte, unchanged.",
)
@options.reading
@options.backend
@click.option("--csv", "as_csv", is_flag=True, help="Print a table with every input column.")
@options.as_json
def score(arguments: tuple[str, ...], **given: Any) -> None:
    """Give the log-probability (natural) of each line or record, its end included."""
    _check(given)
    runs, paths = _runs_and_paths(arguments, given["backend"])
    is_filter = given["max_bpb"] is not None
    if is_filter and len(runs) > 1:
        raise UserError("--max-bpb goes by one run's scores: name one")
    files = _files(paths, given)
    scored = _scored(runs, files, given)
    if is_filter:
        score_output.print_passing(scored, given["max_bpb"], given["encoding"] or "utf-8")
    elif given["as_csv"]:
        detail = "word" if given["by_word"] else "token" if given["by_token"] else None
        print_tidy(score_output.tidy_rows(scored, detail))
    elif given["pairs"]:
        score_output.print_pairs(scored, given["as_json"])
    elif given["as_json"]:
        score_output.print_objects(scored, given["by_token"], given["by_word"])
    else:
        score_output.print_rows(scored)


def _check(given: dict[str, Any]) -> None:
    def flag(key: str) -> str:
        return "--" + key.removeprefix("as_").replace("_", "-")

    for first, second in _CLASHES:
        if given[first] and given[second]:
            raise UserError(f"{flag(first)} does not go with {flag(second)}: drop one")
    if given["as_csv"] and given["by_token"] and given["by_word"]:
        raise UserError("a row of --csv is a token or a word: drop --by-token or --by-word")


def _runs_and_paths(
    arguments: tuple[str, ...], backend: str | None
) -> tuple[list["Run"], list[str]]:
    from zoo.store.run import NoSuchRun
    from zoo.store.views import is_model_path

    first, *rest = arguments
    if not rest:
        raise UserError("name a run and then the text to score, or - for standard input")
    runs = [options.open_run(first, backend)]
    while len(rest) > 1 and (is_model_path(rest[0]) or not os.path.exists(rest[0])):
        try:
            runs.append(options.open_run(rest[0], backend))
        except NoSuchRun:  # a glob, then, or standard input
            break
        del rest[0]
    return list({run.handle: run for run in runs}.values()), rest


def _files(paths: list[str], given: dict[str, Any]) -> "Files":
    beside = {"context": given["context_column"]} if given["context_column"] else {}
    files = options.files(paths, given)
    if given["pairs"]:
        good, _, bad = given["pairs"].partition(",")
        if not good or not bad or "," in bad or good == bad:
            raise UserError("--pairs takes two columns, as in --pairs sentence_good,sentence_bad")
        files, beside = replace(files, column=good), beside | {"bad": bad}
    return replace(files, beside=beside, whole=given["as_csv"] or given["max_bpb"] is not None)


def _scored(runs: list["Run"], files: "Files", given: dict[str, Any]) -> Iterator["Scored"]:
    """The files are read once, however many runs there are: a pipe cannot be read again."""
    from zoo.evaluation.lines import LineScore, score_lines

    sides = ["text", "bad"] if given["pairs"] else ["text"]
    read = files.entries(runs[0])
    if given["pairs"] or given["as_csv"]:
        read = _checked_items(read, files.names[0], sides)
    entries, *copies = itertools.tee(read, 1 + 2 * len(runs))

    def scores_of(run: "Run") -> Iterator[tuple[LineScore, ...]]:
        texts, contexts = copies.pop(), copies.pop()
        scores = score_lines(
            options.text_model(run, given["backend"]),
            (text for entry in texts for text in _texts(entry, sides)),
            given["by_token"],
            by_word=given["by_word"],
            contexts=(entry.row.beside.get("context", "") for entry in contexts for _ in sides),
            end=not given["no_end"],
        )
        return zip(*[scores] * len(sides), strict=True)

    names = [run.name for run in runs]
    names = [run.name if names.count(run.name) == 1 else run.handle for run in runs]
    warn_once, number = functools.cache(warn), 0
    for number, (*results, entry) in enumerate(zip(*map(scores_of, runs), entries, strict=True), 1):
        for choice in files.choices if number == 1 else []:
            warn_once(choice)
        yield score_output.Scored(number, entry, dict(zip(names, results, strict=True)))
    if not number and (given["pairs"] or given["as_csv"]):
        raise UserError(f"{files.names[0]} is empty: give a file with text in it")
    for choice in files.choices:  # later files may have added some
        warn_once(choice)


def _texts(entry: "Entry", sides: list[str]) -> list[str]:
    return [entry.row.beside.get(side, entry.row.text) for side in sides]


def _checked_items(entries: Iterator["Entry"], name: str, sides: list[str]) -> Iterator["Entry"]:
    """A spreadsheet shows neither fault, and either can decide a comparison."""
    has_warned = False
    for entry in entries:
        texts = _texts(entry, sides)
        place = f"{entry.file or name}, record {entry.number}"
        if len(texts) > 1 and not all(map(str.strip, texts)):
            raise UserError(
                f"{place}: a sentence of the pair is empty; fill it in or drop the pair"
            )
        if not has_warned and any(text != text.strip() for text in texts):
            has_warned = True
            warn(f"{place} is the first with white space around its text, which is scored too")
        yield entry
