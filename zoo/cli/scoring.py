"""zoo score."""

import itertools
from typing import Any

import click

from data_prep.errors import UserError
from zoo.cli import options, score_output
from zoo.cli.output import warn

_FILTERS = ("max_bpb", "min_bpb", "keep")
_CLASHES = [
    ("as_csv", "as_json"),
    *(("pairs", other) for other in ("by_token", "by_word", "column", "item_column", *_FILTERS)),
    *itertools.product(_FILTERS, ("by_token", "by_word", "item_column", "as_csv", "as_json")),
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
    type=float,
    metavar="BITS",
    help="Print only the records with at most so many bits per byte, unchanged.",
)
@click.option("--min-bpb", type=float, metavar="BITS", help="Or those with at least so many.")
@click.option("--keep", metavar="SHARE", help="Or the likeliest share, as 20% or 0.2.")
@click.option(
    "--workers",
    type=int,
    metavar="N",
    help="Score a large file in so many processes; 0 stays in this one.  [default: one a core]",
)
@options.reading
@options.backend
@click.option("--csv", "as_csv", is_flag=True, help="Print a table with every input column.")
@options.as_json
def score(arguments: tuple[str, ...], **given: Any) -> None:
    """Give the log-probability (natural) of each line or record, its end included.

    With two runs, a filter goes by the first's bits per byte less the second's.
    """
    from zoo.api import scoring

    _check(given)
    how = scoring.ScoreOptions(
        by_token=given["by_token"],
        by_word=given["by_word"],
        worst=given["as_json"] or given["as_csv"],
        end=not given["no_end"],
        context_column=given["context_column"],
        item_columns=given["item_column"],
        pair_columns=_pair_columns(given["pairs"]) if given["pairs"] else None,
    )
    share = None if given["keep"] is None else scoring.share_of(given["keep"])
    limits = scoring.Limits(given["min_bpb"], given["max_bpb"], share)
    models, paths = scoring.models_and_paths(arguments, given["backend"])
    by_bpb = (
        None if limits == scoring.Limits() else scoring.Filter(limits, [*scoring.by_name(models)])
    )
    files = options.files(paths, given, whole=given["as_csv"] or bool(by_bpb))
    may_be_empty = not (given["pairs"] or given["as_csv"])
    scored = scoring.score_files(
        models, files, how, given["backend"], may_be_empty, given["workers"]
    )
    if by_bpb:
        score_output.print_records(by_bpb.passing(scored), given["encoding"] or "utf-8")
        for remark in by_bpb.remarks():
            warn(remark)
    elif given["as_csv"]:
        score_output.print_csv(scoring.long_rows(scored, how, warn))
    elif given["pairs"]:
        score_output.print_pairs(scoring.pair_accuracies(scored), given["as_json"])
    elif given["as_json"]:
        score_output.print_objects(scored, how.by_token, how.by_word)
    else:
        score_output.print_rows(scored)


def _check(given: dict[str, Any]) -> None:
    def flag(key: str) -> str:
        return "--" + key.removeprefix("as_").replace("_", "-")

    def is_given(key: str) -> bool:
        return given[key] is not None if key in _FILTERS else bool(given[key])

    for first, second in _CLASHES:
        if is_given(first) and is_given(second):
            raise UserError(f"{flag(first)} does not go with {flag(second)}: drop one")
    if given["as_csv"] and given["by_token"] and given["by_word"]:
        raise UserError("a row of --csv is a token or a word: drop --by-token or --by-word")


def _pair_columns(pairs: str) -> tuple[str, str]:
    good, _, bad = pairs.partition(",")
    if not good or not bad or "," in bad or good == bad:
        raise UserError("--pairs takes two columns, as in --pairs sentence_good,sentence_bad")
    return good, bad
