"""zoo eval and score."""

import functools
import itertools
from typing import TYPE_CHECKING, Any

import click

from data_prep.errors import UserError
from zoo.cli import options
from zoo.cli.output import perplexity_text, print_json, say, warn
from zoo.cli.run_summary import score_line
from zoo.cli.tracking import send
from zoo.formatting import escape_controls, token_label

if TYPE_CHECKING:
    from zoo.evaluation.input_files import Entry
    from zoo.evaluation.lines import LineScore


@click.command("eval")
@options.run_argument
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option("--split", type=click.Choice(["valid", "test"]), help="[default: test, if any]")
@click.option("--rows", type=click.IntRange(1, 1024), help="1 is exact; more are faster.")
@click.option("--cache", is_flag=True, help="Mix in a neural cache of the recent tokens.")
@click.option("--dynamic", is_flag=True, help="Learn from the text once it has been scored.")
@click.option("--mix", multiple=True, metavar="RUN", help="Mix in a run on the same tokens.")
@options.offline
@options.reading
@options.backend
@options.as_json
def evaluate(reference: str, paths: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """Score a split, or any text: perplexity and bits per byte."""
    from zoo.store.loading import load_predictor
    from zoo.terminal import Terminal
    from zoo.workflows import evaluate as evaluating

    if paths and given["split"]:
        raise UserError("give a PATH or --split, not both")
    run = options.open_run(reference, given["backend"])
    split = given["split"] or run.final_split
    files = options.files(paths, given)
    others = [options.open_run(other, given["backend"]) for other in given["mix"]]
    method = evaluating.Method(given["cache"], given["dynamic"], others, given["rows"])
    with Terminal() as terminal:
        stream = files.stream(run) if paths else evaluating.held_out(run, split, terminal)
        fitted = evaluating.fit(run, load_predictor(run), method, terminal)
        result = fitted.score(stream)
    text = ", ".join(paths) or split
    for choice in files.choices:
        warn(choice)
    if as_json:
        counts = {"nats": result.nats, "tokens": result.tokens, "bytes": result.bytes}
        about = {"name": run.name, "text": text, "method": method.name, "choices": files.choices}
        print_json({**about, **counts, **result.figures(), "settings": fitted.settings})
    else:
        say(f"{run.name} on {text} ({result.tokens:,} tokens, {result.bytes:,} bytes)")
        say(f"  {method.name}: {score_line(result.figures())}")
        if fitted.settings:
            chosen = ", ".join(f"{key} {value:.4g}" for key, value in fitted.settings.items())
            say(f"  fitted on validation: {chosen}")
    if method.name != "static" and not paths:
        evaluating.record(run, method, split, result)
        if not given["offline"]:
            send(run)


@click.command()
@options.run_argument
@click.argument("paths", nargs=-1, required=True, metavar="PATH|-")
@click.option("--by-token", is_flag=True, help="Also give each token's log-probability.")
@options.reading
@options.backend
@options.as_json
def score(
    reference: str, paths: tuple[str, ...], by_token: bool, as_json: bool, **given: Any
) -> None:
    """Give the log-probability (natural) of each line or record, its end included."""
    from zoo.evaluation.lines import score_lines

    run, files = options.open_run(reference, given["backend"]), options.files(paths, given)
    entries, to_score = itertools.tee(files.entries(run))
    model = options.text_model(run, given["backend"])
    scores = score_lines(model, (entry.text for entry in to_score), by_token)
    warn_once = functools.cache(warn)
    for number, (line, entry) in enumerate(zip(scores, entries, strict=True), 1):
        if number == 1:
            for choice in files.choices:
                warn_once(choice)
            if not as_json:  # fixed widths, so that rows can be printed as they come
                say(f"{'log prob':>10}  {'tokens':>6}  {'perplexity':>12}  {'bpb':>7}   text")
        if as_json:
            _print_object(number, entry, line, by_token)
        else:
            _print_row(line, by_token)
    for choice in files.choices:  # later files may have added some
        warn_once(choice)


def _print_object(number: int, entry: "Entry", line: "LineScore", by_token: bool) -> None:
    result: dict[str, object] = {"line": number}
    if entry.file:
        result |= {"file": entry.file, "line_in_file": entry.number}
    result |= {"text": line.text, "log_probability": line.log_probability}
    result |= {"tokens": line.tokens, "bytes": line.bytes, **line.figures()}
    if by_token:
        result["by_token"] = [{"token": token, "log_probability": p} for token, p in line.by_token]
    print_json(result)


def _print_row(line: "LineScore", by_token: bool) -> None:
    figures = f"{line.log_probability:10.3f}  {line.tokens:6}"
    figures += f"  {perplexity_text(line.perplexity):>12}  {line.bpb:7.4f}"
    say(f"{figures}{'*' if line.lost else ' '}  {escape_controls(line.text)}")
    for token, log_probability in line.by_token if by_token else []:
        say(f"{log_probability:10.3f}{'':36}{token_label(token)}")
