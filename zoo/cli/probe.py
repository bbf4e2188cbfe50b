"""The command `zoo probe`, which tests what models can remember."""

from typing import Any

import click

from zoo.cli import options
from zoo.cli.output import print_json, print_table, say, warn


@click.command()
@click.argument("arguments", nargs=-1, required=True, metavar="RECIPE... [KEY=VALUE]...")
@click.option("--task", type=click.Choice(["parity", "recall", "copy"]), required=True)
@options.backend
@options.workers
@options.offline
@options.as_json
def probe(arguments: tuple[str, ...], task: str, as_json: bool, **given: Any) -> None:
    """Test what each model can remember, on generated sequences.

    A small model of each recipe trains on short sequences, and is tested on longer ones too.
    Each takes about two minutes. train.learning_rate=A,B,C sets the rates that are tried.
    """
    from zoo.api import probing

    recipes, overrides = options.split_arguments(arguments)
    probed = probing.probe(recipes, overrides, task, options.machine_of(given))
    if as_json:
        for result in probed.results:
            print_json(result)
    else:
        say(f"{probed.task.question} The share of right answers, by length:")
        print_table(probed.table())
        say("* Longer than any sequence in training. Each row is one seed: seed=1 tries another.")
    tell = warn if as_json else say
    tell(f"Plot: {probed.plot}")
    if probed.link:
        tell(f"In MLflow: {probed.link}")
