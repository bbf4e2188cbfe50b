"""zoo eval."""

from typing import Any

import click

from data_prep.errors import UserError
from zoo.cli import options
from zoo.cli.output import print_json, say, warn
from zoo.cli.run_summary import score_line
from zoo.cli.tracking import send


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
    from zoo.comparison.comparability import DOUBT_MARK, doubts
    from zoo.evaluation import methods as evaluating
    from zoo.store.loading import load_predictor
    from zoo.terminal import Terminal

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
    for doubt in [] if paths else doubts(run.record):
        warn(f"{DOUBT_MARK} {doubt}")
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
    if method.name != "static" and not paths and run.step is None:
        evaluating.record(run, method, split, result)
        if not given["offline"]:
            send(run)
