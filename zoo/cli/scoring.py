"""zoo score."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from data_prep.errors import UserError
from zoo.cli import options, score_output
from zoo.cli.output import warn
from zoo.cli.tidy import print_tidy

if TYPE_CHECKING:
    from zoo.evaluation.entries import Scored, Scoring
    from zoo.store.run import Run

_CLASHES = [
    ("as_csv", "as_json"),
    *(("pairs", other) for other in ("by_token", "by_word", "column", "item_column", "max_bpb")),
    *(("max_bpb", other) for other in ("by_token", "by_word", "item_column", "as_csv", "as_json")),
]


@click.command()
@click.argument("arguments", nargs=-1, required=True, metavar="RUN... PATH|-")
@click.option("--by-token", is_flag=True, help="Also give each token's log-probability.")
@click.option("--by-word", is_flag=True, help="Also give each word's surprisal, in bits.")
@click.option("--context-column", metavar="NAME", help="Text that is read first, and not scored.")
@click.option(
    "--item-column",
    multiple=True,
    metavar="NAME",
    help="Rows that agree in it are the regions of one sentence. May be repeated.",
)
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
    scored = _scored(runs, paths, given)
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
    if math.isnan(given["max_bpb"] or 0):
        raise UserError("--max-bpb cannot be nan: give a number of bits, such as 2.5")
    if given["as_csv"] and given["by_token"] and given["by_word"]:
        raise UserError("a row of --csv is a token or a word: drop --by-token or --by-word")


def _runs_and_paths(
    arguments: tuple[str, ...], backend: str | None
) -> tuple[list["Run"], list[str]]:
    from zoo.store.run import NoSuchRun
    from zoo.store.views import is_run_folder, may_name_a_model

    first, *rest = arguments
    if not rest:
        raise UserError("name a run and then the text to score, or - for standard input")
    runs = [options.open_run(first, backend)]
    while len(rest) > 1 and may_name_a_model(rest[0]):
        try:
            runs.append(options.open_run(rest[0], backend))
        except NoSuchRun:  # a glob, then, or standard input
            break
        del rest[0]
    if misplaced := next(filter(is_run_folder, rest), None):
        raise UserError(f"{misplaced} is a model, not text: name the runs first, and then the text")
    return list({run.handle: run for run in runs}.values()), rest


def _scoring(given: dict[str, Any]) -> "Scoring":
    from zoo.evaluation.entries import Scoring

    good, _, bad = (given["pairs"] or "").partition(",")
    if given["pairs"] and (not good or not bad or "," in bad or good == bad):
        raise UserError("--pairs takes two columns, as in --pairs sentence_good,sentence_bad")
    return Scoring(
        by_token=given["by_token"],
        by_word=given["by_word"],
        end=not given["no_end"],
        context_column=given["context_column"],
        item_columns=given["item_column"],
        pair_columns=(good, bad) if given["pairs"] else None,
    )


def _scored(runs: list["Run"], paths: list[str], given: dict[str, Any]) -> Iterator["Scored"]:
    from zoo.evaluation.entries import score_entries

    whole = given["as_csv"] or given["max_bpb"] is not None
    files, scoring = replace(options.files(paths, given), whole=whole), _scoring(given)
    scored = score_entries(
        runs, lambda run: options.text_model(run, given["backend"]), files, scoring, warn
    )
    first = list(itertools.islice(scored, 1))
    if not first and (given["pairs"] or given["as_csv"]):
        raise UserError(f"{paths[0]} is empty: give a file with text in it")
    return itertools.chain(first, scored)
