"""The command `zoo score`, which scores each line or record on its own."""

import itertools
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import click

from data_prep.errors import UserError
from zoo.cli import options, score_output
from zoo.cli.output import warn

if TYPE_CHECKING:
    from zoo.api.scoring import ScoredEntry, ScoreOptions

_BPB_FILTERS = ("max_bpb", "min_bpb", "keep")
_FILTERS = (*_BPB_FILTERS, "worst", "rarer_than")
_DETAILS = ("by_token", "by_word")
_NEED_THE_WHOLE_INPUT = ("worst", "keep", "pairs", "item_column", "as_csv")
# No option on the left of a pair goes with any on its right.
_CLASHES = [
    (["as_csv"], ["as_json"]),
    (["pairs"], [*_DETAILS, "column", "item_column", "best", *_FILTERS]),
    ([*_FILTERS], [*_DETAILS, "item_column", "best"]),
    ([*_BPB_FILTERS], ["as_csv", "as_json"]),
    (["rarer_than"], [*_BPB_FILTERS, "context_column"]),
    (["best"], [*_DETAILS]),
    (["worst"], ["keep"]),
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
    "--rarer-than",
    metavar="SHARE",
    help="Or those that cost more, for their length, than all but that share of the validation "
    "text's, as 1% or 0.01.",
)
@click.option(
    "--worst",
    type=click.IntRange(1),
    metavar="N",
    help="Or the N with the most bits per byte, worst first.",
)
@click.option("--best", is_flag=True, help="Say which of the runs finds each record likeliest.")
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

    A pipe is answered line by line. --worst, --keep, --pairs, --item-column and --csv need the
    whole input.
    """
    from zoo.api import scoring

    _refuse_clashes(given)
    is_for_programs = given["as_json"] or given["as_csv"]
    how = scoring.ScoreOptions(
        by_token=given["by_token"],
        by_word=given["by_word"],
        worst_word=is_for_programs and not given["best"],
        end=not given["no_end"],
        context_column=given["context_column"],
        item_columns=given["item_column"],
        pair_columns=_pair_columns(given["pairs"]) if given["pairs"] else None,
    )
    keep = _share(given, "keep")
    rarer_than = _share(given, "rarer_than")
    limits = scoring.Limits(
        min_bpb=given["min_bpb"],
        max_bpb=given["max_bpb"],
        keep_share=keep,
        worst_count=given["worst"],
    )
    is_filtered = any(_is_given(given, key) for key in _FILTERS)
    prints_records = is_filtered and not is_for_programs

    sources, paths = scoring.models_and_paths(arguments, given["backend"])
    if given["best"]:
        scoring.check_comparable(sources)
    files = options.input_files(paths, given, keep_fields=given["as_csv"] or prints_records)
    models = scoring.quickest_models(sources, given["backend"])
    is_rare = None
    if rarer_than:
        is_rare = scoring.rarity_test(sources, models, files, rarer_than, how.end)
    record_filter = scoring.Filter(limits, list(models), is_rare) if is_filtered else None

    may_be_empty = not (given["pairs"] or given["as_csv"])
    with scoring.notice_if_waiting(files, _flag_that_needs_the_whole_input(given)):
        scored = scoring.score_files(sources, models, files, how, may_be_empty, given["workers"])
        scored = score_output.flushing_at_pauses(scored)
        if record_filter is None:
            _print_scores(scored, how, given)
        elif prints_records:
            records = record_filter.passing_records(scored)
            score_output.print_records(records, given["encoding"] or "utf-8")
        else:
            _print_scores(record_filter.passing_entries(scored), how, given)
    if record_filter:
        for remark in record_filter.remarks():
            warn(remark)


def _print_scores(
    scored: Iterable["ScoredEntry"], how: "ScoreOptions", given: dict[str, Any]
) -> None:
    from zoo.api import scoring

    if given["best"] and given["as_csv"]:
        rows = ((one.entry.row.fields, one.cells) for one in scoring.best_runs(scored, warn))
        score_output.print_csv(scoring.joined_rows(rows, warn))
    elif given["best"]:
        score_output.print_best(scoring.best_runs(scored, warn), given["as_json"])
    elif given["as_csv"]:
        score_output.print_csv(scoring.long_rows(scored, how, warn))
    elif given["pairs"]:
        score_output.print_pairs(scoring.pair_accuracies(scored), given["as_json"])
    elif given["as_json"]:
        score_output.print_objects(scored, how.by_token, how.by_word)
    else:
        score_output.print_rows(scored)


def _flag(key: str) -> str:
    """Returns an option as the user types it: "--csv" for "as_csv", "--max-bpb" for "max_bpb"."""
    return "--" + key.removeprefix("as_").replace("_", "-")


def _is_given(given: dict[str, Any], key: str) -> bool:
    if key in _FILTERS:  # for which 0 is a value too
        return given[key] is not None
    return bool(given[key])


def _share(given: dict[str, Any], key: str) -> float | None:
    from zoo.api import scoring

    return None if given[key] is None else scoring.parse_share(given[key], _flag(key))


def _flag_that_needs_the_whole_input(given: dict[str, Any]) -> str | None:
    for key in _NEED_THE_WHOLE_INPUT:
        if _is_given(given, key):
            return _flag(key)
    return None


def _refuse_clashes(given: dict[str, Any]) -> None:
    for left, right in _CLASHES:
        for first, second in itertools.product(left, right):
            if _is_given(given, first) and _is_given(given, second):
                raise UserError(f"{_flag(first)} does not go with {_flag(second)}: drop one")
    if given["as_csv"] and given["by_token"] and given["by_word"]:
        raise UserError("a row of --csv is a token or a word: drop --by-token or --by-word")


def _pair_columns(pairs: str) -> tuple[str, str]:
    good, _, bad = pairs.partition(",")
    if not good or not bad or "," in bad or good == bad:
        raise UserError("--pairs takes two columns, as in --pairs sentence_good,sentence_bad")
    return good, bad
