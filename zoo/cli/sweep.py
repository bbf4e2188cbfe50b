"""zoo sweep."""

from collections import Counter
from typing import TYPE_CHECKING, Any

import click

from data_prep.errors import UserError
from zoo.cli import options
from zoo.cli.globs import TextCommand
from zoo.cli.output import print_json, print_table, say, warn
from zoo.settings.scripts import load_script

if TYPE_CHECKING:
    from zoo.experiments.sweep.study import Sweep
    from zoo.store.run import Run


@click.command(cls=TextCommand)
@click.argument("recipe")
@click.argument("pairs", nargs=-1, metavar="KEY=A,B,C|KEY=LOW..HIGH...")
@click.option("--seeds", type=click.IntRange(1, 1000), help="Repeat each point with so many seeds.")
@click.option("--trials", type=click.IntRange(1), help="Search, with pruning.  [default: 20]")
@click.option("--name", help="[default: made from the settings]")
@click.option("--storage", metavar="URL", help="An Optuna database that several machines share.")
@options.text
@options.experiment
@options.machine
@options.as_json
def sweep(recipe: str, pairs: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """Try a grid of values, or search ranges.

    The same command carries an interrupted sweep on, or adds a worker to a running one.
    """
    from zoo.experiments.sweep.plan import SweepPlan
    from zoo.experiments.sweep.whole import run_sweep
    from zoo.terminal import Terminal
    from zoo.training.job import Options
    from zoo.training.start import Request

    shared = Request(load_script(recipe), options.text_overrides(given), None, given["experiment"])
    plan = SweepPlan.parse(shared, options.only_pairs(pairs), given["seeds"], given["trials"])
    with Terminal() as terminal:
        where = given["name"], given["storage"]
        stored, summary, url = run_sweep(plan, *where, Options.of(given), terminal)
    if as_json:
        print_json(summary)
    else:
        _print(summary, stored)
        say(f"Plot: {stored.folder / 'sweep.png'}" + (f"\nIn MLflow: {url}" if url else ""))
    for caution in summary["cautions"]:
        warn(caution)
    if not summary["complete"]:
        warn("Other workers still have trials; the last to finish prints the whole result.")
    elif all(set(result["runs"].values()) == {"refused"} for result in summary["results"]):
        raise UserError("every trial was refused, for the reasons above")


def _print(summary: dict[str, Any], stored: "Sweep") -> None:
    from zoo.comparison.comparability import DOUBT_MARK, letters
    from zoo.comparison.improvement import longer_command, was_still_improving
    from zoo.experiments.sweep.plan import describe
    from zoo.experiments.sweep.summary import ranked

    results, runs = ranked(summary["results"]), stored.runs()

    def stopped_too_soon(result: dict[str, Any]) -> list["Run"]:
        """All of a row's runs, if at least half of them were still improving."""
        own = [run for run in runs if run.name in result["runs"]]
        return own if 2 * sum(bool(was_still_improving(run)) for run in own) >= len(own) else []

    groups = letters(result["group"] for result in results if result["group"])
    table = [["settings", "group", summary["metric"], "spread", "trials"]]
    for result in results:
        mean, spread = ("" if result[k] is None else f"{result[k]:.4f}" for k in ("mean", "spread"))
        mean += "*" * bool(mean and result["lossy"])
        mean += DOUBT_MARK * bool(mean and result["doubts"])
        outcomes = ", ".join(f"{n} {word}" for word, n in Counter(result["runs"].values()).items())
        outcomes += ", still improving" * bool(stopped_too_soon(result))
        outcomes += (
            f", {gone:,} bytes of copies left out" if (gone := result["left_out_bytes"]) else ""
        )
        group = groups.get(result["group"], "-")
        table.append([describe(result["settings"]), group, mean, spread, outcomes])
    print_table(table if len(groups) > 1 else [[row[0], *row[2:]] for row in table])
    if best := summary["best"]:
        heading = "Best" if summary["complete"] else "Best so far"
        say(f"{heading}: {describe(best['settings'])} ({', '.join(best['runs'])})")
        if short := stopped_too_soon(best):
            say(f"It was still improving. To train it for longer: {longer_command(short)}")
    elif len(groups) > 1:
        say("No setting is named best, since their scores do not all compare.")
