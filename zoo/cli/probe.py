"""zoo probe."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from data_prep.errors import UserError
from zoo.cli import options
from zoo.cli.output import print_json, print_table, say, warn

if TYPE_CHECKING:
    from zoo.experiments.probe.tasks import Task


@click.command()
@click.argument("arguments", nargs=-1, required=True, metavar="RECIPE... [KEY=VALUE]...")
@click.option("--task", type=click.Choice(["parity", "recall", "copy"]), required=True)
@options.backend
@options.offline
@options.as_json
def probe(arguments: tuple[str, ...], task: str, as_json: bool, **given: Any) -> None:
    """Test what each model can remember, on generated sequences.

    A small model of each recipe trains on short sequences, and is tested on longer ones too.
    Each takes about two minutes. train.learning_rate=A,B,C sets the rates that are tried.
    """
    from zoo.experiments.probe import suite
    from zoo.experiments.probe.plan import ProbePlan
    from zoo.experiments.probe.tasks import TASKS
    from zoo.store.probe_folder import PLOT, read_results
    from zoo.terminal import Terminal

    scripts, overrides = options.scripts_and_overrides(arguments, given)
    plans = [ProbePlan.of(*pair, TASKS[task]) for pair in zip(scripts, overrides, strict=True)]
    for plan in plans:
        if sum(plan.label == other.label for other in plans) > 1:
            raise UserError(f"two of these recipes are named {plan.recipe}: drop or rename one")
    with Terminal() as terminal:
        folder = suite.probe(plans, given["backend"], terminal)
    results = read_results(folder)
    if as_json:
        for result in results:
            print_json(result)
    else:
        _print(TASKS[task], results)
    tell = warn if as_json else say
    tell(f"Plot: {folder / PLOT}")
    if not given["offline"] and (url := _send(folder)):
        tell(f"In MLflow: {url}")


def _print(task: "Task", results: list[dict[str, Any]]) -> None:
    lengths = [f"{length}{'*' * (length > task.trained_length)}" for length in task.lengths]
    table = [[task.unit, *lengths, "learning rate", "parameters", "state"]]
    for result in results:
        has_diverged = all(tried["diverged"] for tried in result["tried"])
        rate = "diverged" if has_diverged else f"{result['learning_rate']:g}"
        shares = (f"{share:.1%}" for share in result["accuracy"].values())
        sizes = (f"{result[key]:,}" for key in ("parameters", "state"))
        table.append([result["label"], *shares, rate, *sizes])
    print_table([*table, ["chance", *[f"{task.chance:.1%}"] * len(lengths), "", "", ""]])
    say("* Longer than any sequence in training. Each row is one seed: seed=1 tries another.")


def _send(folder: Path) -> str | None:
    from zoo.store.probe_folder import PLOT
    from zoo.tracking import address
    from zoo.tracking.connection import connect
    from zoo.tracking.probe_runs import sync_probes

    try:
        (links,) = sync_probes(connect(), [folder], warn)
    except UserError as error:
        warn(f"{error}. `zoo sync` sends the probe later.")
        return None
    return address.run_url(links[-1], f"/artifacts/{PLOT}")
