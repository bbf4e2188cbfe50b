"""The forms in which `zoo score` prints its results."""

import codecs
import json
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from data_prep.errors import UserError
from zoo.cli.output import perplexity_text, print_json, print_table, say, warn
from zoo.cli.tidy import Row
from zoo.evaluation import pairs
from zoo.formatting import escape_controls, token_label

if TYPE_CHECKING:
    from zoo.evaluation.entries import Scored
    from zoo.evaluation.lines import LineScore


def print_rows(scored: Iterable["Scored"]) -> None:
    """In fixed widths, so that rows can be printed as they come."""
    for one in scored:
        width = max(map(len, ["run", *one.by_run])) + 2
        name_cell = f"{{:{width}}}".format if len(one.by_run) > 1 else lambda _: ""
        if one.number == 1:
            heads = f"{'log prob':>10}  {'tokens':>6}  {'perplexity':>12}  {'bpb':>7}   text"
            say(name_cell("run") + heads)
        for name, (line,) in one.by_run.items():
            figures = f"{name_cell(name)}{line.log_probability:10.3f}  {line.tokens:6}"
            figures += f"  {perplexity_text(line.perplexity):>12}  {line.bpb:7.4f}"
            say(f"{figures}{'*' if line.is_lossy else ' '}  {escape_controls(line.text)}")
            for token, log_probability in line.by_token:
                say(f"{name_cell('')}{log_probability:10.3f}{'':36}{token_label(token)}")
            for word in line.by_word:
                bits = f"{word.surprisal:10.3f} bits{'*' * word.unknown:31}"
                say(f"{name_cell('')}{bits}{escape_controls(word.word)}")


def print_objects(scored: Iterable["Scored"], by_token: bool, by_word: bool) -> None:
    for one in scored:
        for name, (line,) in one.by_run.items():
            result = one.place | {"run": name, "text": line.text, **_totals(line), **line.figures()}
            if by_token:
                result["by_token"] = [{"token": t, "log_probability": p} for t, p in line.by_token]
            if by_word:
                result["by_word"] = list(map(vars, line.by_word))
            print_json(result)


def tidy_rows(scored: Iterable["Scored"], detail: str | None) -> Iterator[Row]:
    """A row for each entry and run, or with a `detail`, for each word or token of it."""
    for one in scored:
        for name, lines in one.by_run.items():
            for cells in _pair_cells(*lines) if len(lines) > 1 else _cells(lines[0], detail):
                yield one.entry.row.fields, one.place | {"run": name} | cells


def print_pairs(scored: Iterable["Scored"], as_json: bool) -> None:
    tallies: dict[str, dict[str | None, Counter[pairs.Outcome]]] = {}
    for one in scored:
        for name, (good, bad) in one.by_run.items():
            outcome = pairs.outcome(good.log_probability, bad.log_probability)
            tallies.setdefault(name, defaultdict(Counter))[one.entry.file][outcome] += 1
    table = [["run", "file", "pairs", "ties", "accuracy", "95% interval"]]
    rows = [(name, f, tally) for name in tallies for f, tally in tallies[name].items() if f]
    rows += [(name, "", sum(by_file.values(), Counter())) for name, by_file in tallies.items()]
    for name, file, tally in rows:
        found = pairs.figures(tally)
        if as_json:
            print_json({"run": name, "file": file or None, **found})
        counts = [f"{found['pairs']:,}", f"{found['ties']:,}", f"{found['accuracy']:.1%}"]
        table.append([name, file or "(all)", *counts, f"{found['low']:.1%} to {found['high']:.1%}"])
    if not as_json:
        print_table(table)
        warn("A pair is right if its whole good sentence is the likelier. A tie is not right.")


def print_passing(scored: Iterable["Scored"], max_bpb: float, encoding: str) -> None:
    """Each record as its file has it, in the file's own encoding and line ends."""
    counts, header, last = Counter[str](), "", "\n"
    encode = codecs.getincrementalencoder(encoding)().encode

    def write(source: str) -> None:
        nonlocal last
        source, last = "\n" * (last not in "\r\n") + source, source[-1]
        if sys.stdout.isatty():
            print(escape_controls(source, keep="\r\n\t"), end="")
        else:
            sys.stdout.buffer.write(encode(source))

    for one in scored:
        row, ((line,),) = one.entry.row, one.by_run.values()
        if one.number == 1 and one.entry.has_mark and not sys.stdout.isatty():
            sys.stdout.buffer.write(encode("\ufeff"))
        if one.number == 1 and (header := row.header):
            write(header)
        if row.header.split() != header.split():
            raise UserError(f"{one.entry.file} has another header: filter it on its own")
        # An unknown word is cheap, so a line of nonsense would pass.
        verdict = "unknown" if line.lost else "kept" if line.bpb <= max_bpb else "dropped"
        counts.update([verdict, "all"] + ["converted"] * (row.source is None))
        if verdict == "kept":
            write(row.source or json.dumps(row.fields, ensure_ascii=False, default=str) + "\n")
    warn(f"Kept {counts['kept']:,} of {counts['all']:,}.")
    if counts["unknown"]:
        warn(f"{counts['unknown']:,} are left out for their unknown words, whose score flatters.")
    if counts["converted"]:
        warn("Records of JSON and Parquet files are written as JSON Lines.")


def _totals(line: "LineScore") -> dict[str, object]:
    return {"log_probability": line.log_probability, "tokens": line.tokens, "bytes": line.bytes}


def _cells(line: "LineScore", detail: str | None) -> list[dict[str, object]]:
    """A text with no word still has its row, so that no item goes missing."""
    if detail == "word":
        empty = dict.fromkeys(["position", "word", "surprisal", "unknown"])
        return list(map(vars, line.by_word)) or [empty]
    if detail == "token":
        names = "position", "token", "log_probability"
        rows = ((position, *pair) for position, pair in enumerate(line.by_token, 1))
        return [dict(zip(names, row, strict=True)) for row in rows] or [dict.fromkeys(names)]
    lossy = {"unknown_tokens": line.lost, "lossy": line.is_lossy}
    return [_totals(line) | {"perplexity": line.perplexity, "bpb": line.bpb} | lossy]


def _pair_cells(*lines: "LineScore") -> list[dict[str, object]]:
    good, bad = (line.log_probability for line in lines)
    both = {"log_probability_good": good, "log_probability_bad": bad}
    return [{**both, "outcome": pairs.outcome(good, bad)}]
