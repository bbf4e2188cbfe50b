"""The forms in which `zoo score` prints its results."""

import codecs
import io
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from zoo.cli.output import print_json, print_table, say, warn
from zoo.comparison.table import Table, csv_line, figure
from zoo.terminal.formatting import LOSSY_NOTE, escape_controls, perplexity_text, token_label

if TYPE_CHECKING:
    from zoo.evaluation.classifying import BestRun
    from zoo.evaluation.entries import ScoredEntry
    from zoo.evaluation.pairs import PairAccuracy


def flushing_at_pauses(scored: Iterable["ScoredEntry"]) -> Iterator["ScoredEntry"]:
    """Passes the entries on, and flushes what has been printed before a pipe is waited for."""
    for one in scored:
        yield one
        if one.entry.is_before_a_pause:
            sys.stdout.flush()


def print_rows(scored: Iterable["ScoredEntry"]) -> None:
    """Prints a table whose columns have fixed widths, so that rows can go out as they come."""
    is_any_lossy = False
    for one in scored:
        has_names = len(one.by_run) > 1  # only several runs need a column of names
        width = max(map(len, ["run", *one.by_run])) + 2 if has_names else 0
        indent = " " * width
        if one.number == 1:
            heads = f"{'log prob':>10}  {'tokens':>6}  {'perplexity':>12}  {'bpb':>7}   text"
            say("run".ljust(width) + heads if has_names else heads)
        for name, (line,) in one.by_run.items():
            is_any_lossy |= line.is_lossy
            name_cell = name.ljust(width) if has_names else ""
            figures = f"{name_cell}{line.log_probability:10.3f}  {line.tokens:6}"
            figures += f"  {perplexity_text(line.perplexity):>12}  {line.bpb:7.4f}"
            say(f"{figures}{'*' if line.is_lossy else ' '}  {escape_controls(line.text)}")
            for token, log_probability in line.by_token:
                say(f"{indent}{log_probability:10.3f}{'':36}{token_label(token)}")
            for word in line.by_word:
                mark = "*" if word.unknown else ""
                say(f"{indent}{word.surprisal:10.3f} bits{mark:31}{escape_controls(word.word)}")
    if is_any_lossy:
        warn(LOSSY_NOTE)


def print_objects(scored: Iterable["ScoredEntry"], by_token: bool, by_word: bool) -> None:
    for one in scored:
        for name, (line,) in one.by_run.items():
            result = one.position | {"run": name, "text": line.text}
            result |= {**line.totals(), **line.figures(), **line.worst()}
            if by_token:
                result["by_token"] = [{"token": t, "log_probability": p} for t, p in line.by_token]
            if by_word:
                result["by_word"] = list(map(vars, line.by_word))
            print_json(result)


def print_best(found: Iterable["BestRun"], as_json: bool) -> None:
    for one in found:
        if as_json:
            print_json(one.cells | {"text": one.text})
            continue
        width = max(map(len, ["best", *one.scored.by_run])) + 2
        if one.scored.number == 1:
            say(f"{'best':{width}}probability  text")
        probability = "" if one.probability is None else f"{one.probability:.4f}"
        say(f"{one.run or '':{width}}{probability:>11}  {escape_controls(one.text)}")


def print_csv(rows: Iterable[Sequence[object]]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(newline="")
    sys.stdout.writelines(map(csv_line, rows))


def print_pairs(accuracies: Sequence["PairAccuracy"], as_json: bool) -> None:
    if as_json:
        for one in accuracies:
            print_json(vars(one))
        return
    rows = [
        [
            one.run,
            one.file or "(all)",
            figure(one.pairs, ","),
            figure(one.ties, ","),
            figure(one.accuracy, ".1%"),
            f"{one.low:.1%} to {one.high:.1%}",
        ]
        for one in accuracies
    ]
    print_table(Table(["run", "file", "pairs", "ties", "accuracy", "95% interval"], rows))
    warn("A pair is right if its whole good sentence is the likelier. A tie is not right.")


def print_records(records: Iterable[str], encoding: str) -> None:
    """Writes records in their file's own encoding and line ends, unless they go to a terminal."""
    if sys.stdout.isatty():
        for record in records:
            print(escape_controls(record.removeprefix("\ufeff"), keep="\r\n\t"), end="")
    else:
        sys.stdout.buffer.writelines(codecs.iterencode(records, encoding))
