"""zoo sweep."""

from collections import Counter
from typing import Any

import click

from data_prep.errors import UserError
from zoo.cli import options
from zoo.cli.output import print_json, print_table, say, warn
from zoo.settings.scripts import load_script


@click.command()
@click.argument("recipe")
@click.argument("pairs", nargs=-1, metavar="KEY=A,B,C|KEY=LOW..HIGH...")
@click.option("--seeds", type=click.IntRange(1, 1000), help="Repeat each point with so many seeds.")
@click.option("--trials", type=click.IntRange(1), help="Search, with pruning.  [default: 20]")
@click.option("--name", help="[default: made from the settings]")
@click.option(
    "--storage", metavar="URL", help="An Optuna database that workers on other machines share."
)
@options.text
@options.experiment
@options.machine
@options.as_json
def sweep(recipe: str, pairs: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """Try a grid of values, or search ranges.

    The same command carries an interrupted sweep on, or adds a worker to a running one.
    """
    from zoo.running.job import Options
    from zoo.running.start import Request
    from zoo.sweeping.plan import Plan
    from zoo.sweeping.results import conclude
    from zoo.sweeping.worker import Worker
    from zoo.terminal import Terminal

    shared = Request(load_script(recipe), options.text_overrides(given), None, given["experiment"])
    plan = Plan.parse(shared, options.only_pairs(pairs), given["seeds"], given["trials"])
    with Terminal() as terminal:
        worker = Worker(plan, given["name"], given["storage"], Options.of(given), terminal)
        try:
            worker.work()
        except KeyboardInterrupt:
            terminal.tell("Stopped. The same command carries the sweep on.")
            raise
    summary = conclude(worker)
    url = None if given["offline"] else _send(worker.name)
    if as_json:
        print_json(summary)
    else:
        _print(summary)
        say(f"Plot: {worker.folder / 'sweep.png'}" + (f"\nIn MLflow: {url}" if url else ""))
    if not summary["complete"]:
        warn("Other workers still have trials; the last to finish prints the whole result.")
    elif all(set(result["runs"].values()) == {"refused"} for result in summary["results"]):
        raise UserError("every trial was refused, for the reasons above")


def _send(name: str) -> str | None:
    from zoo.tracking import address
    from zoo.tracking.connection import connect
    from zoo.tracking.sweeps import sync_sweep

    try:
        link = sync_sweep(connect(), name)
    except UserError as error:
        warn(f"{error}. `zoo sync` sends the sweep later.")
        return None
    return address.run_url(link, "/artifacts") if link else None


def _print(summary: dict[str, Any]) -> None:
    from zoo.sweeping.results import describe

    table = [["settings", summary["metric"], "spread", "trials"]]
    for result in sorted(summary["results"], key=lambda result: result["mean"] or float("inf")):
        figures = ("" if result[k] is None else f"{result[k]:.4f}" for k in ("mean", "spread"))
        outcomes = ", ".join(f"{n} {word}" for word, n in Counter(result["runs"].values()).items())
        table.append([describe(result["settings"]), *figures, outcomes])
    print_table(table)
    if best := summary["best"]:
        say(f"Best: {describe(best['settings'])} ({', '.join(best['runs'])})")
