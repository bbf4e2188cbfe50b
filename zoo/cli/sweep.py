"""The command `zoo sweep`, which tries many values of a recipe's settings."""

from typing import Any

import click

from data_prep.errors import UserError
from zoo.cli import options
from zoo.cli.globs import TextCommand
from zoo.cli.output import print_json, print_table, say, warn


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
@options.workers
@options.as_json
def sweep(recipe: str, pairs: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """Try a grid of values, or search ranges.

    Brackets keep a list together, as in model.hidden_size=[512,256],[256,128].
    The same command carries an interrupted sweep on, or joins a running one.
    """
    from zoo.api import sweeping

    settings = options.only_pairs(pairs)
    texts = options.text_overrides(given)
    plan = sweeping.plan_sweep(
        recipe, settings, texts, given["seeds"], given["trials"], given["experiment"]
    )
    swept = sweeping.run_plan(plan, given["name"], given["storage"], options.machine_of(given))
    summary = swept.summary
    ranking = summary.ranking
    if as_json:
        print_json(summary.as_json())
    else:
        print_table(swept.table())
        if best := ranking.winner:
            heading = "Best" if summary.is_complete else "Best so far"
            say(f"{heading}: {best.label} ({', '.join(run.name for run in best.runs)})")
        elif len(ranking.letters) > 1:
            say("No setting is named best, since their scores do not all compare.")
        say(f"Plot: {summary.folder / 'sweep.png'}")
        if swept.link:
            say(f"In MLflow: {swept.link}")
    for line in [*ranking.cautions(), *swept.advice()[:1]]:
        warn(line)
    if not summary.is_complete:
        warn("Other workers still have trials, or died: the same command carries on what is left.")
    elif all(trial.run.status == "refused" for trial in summary.trials):
        raise UserError("every trial was refused, for the reasons above")
