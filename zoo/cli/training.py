"""The commands `zoo run`, `zoo resume` and `zoo prepare`."""

from typing import TYPE_CHECKING, Any

import click

from data_prep.errors import UserError
from zoo.api.choices import AUTO
from zoo.cli import options
from zoo.cli.endings import print_auto_result, print_ending, print_race
from zoo.cli.globs import TextCommand
from zoo.cli.output import print_json, say
from zoo.terminal.formatting import escape_controls

if TYPE_CHECKING:
    from zoo.store.run import Run


@click.command(cls=TextCommand)
@click.argument("arguments", nargs=-1, required=True, metavar="RECIPE... [KEY=VALUE]...")
@options.text
@click.option("--name", help="[default: the recipe's, numbered]")
@click.option(
    "--seeds",
    type=int,
    metavar="N",
    help="Train each recipe with so many seeds, and rank their means. [default: 1, or a script's]",
)
@options.experiment
@click.option(
    "--from",
    "parent",
    metavar="RUN",
    help="Start from this run's tokenizer, settings and weights. Without --text, on its own text.",
)
@click.option(
    "--register",
    metavar="NAME",
    help="Put the model, or the winner, in MLflow's registry. Implies --send-text for that run.",
)
@options.machine
@options.workers
@options.as_json
def run(arguments: tuple[str, ...], name: str | None, as_json: bool, **given: Any) -> None:
    """Train recipes: names from `zoo ls`, or scripts' paths.

    `zoo run auto --text my.txt` gives the best model that five minutes allow, or train.minutes=N.

    `zoo run ladder` goes from a bigram to a tied LSTM, and shows what each step gains.

    Several recipes or seeds make a race, which ends with a ranking. With train.minutes=N, each
    trains for the same time. The same command carries a stopped race on.
    """
    from zoo.api import racing, training

    recipes, pairs = options.split_arguments(arguments)
    overrides = pairs | options.text_overrides(given)
    if recipes == [AUTO]:
        _run_auto(overrides, name, as_json, given)
        return
    requests = racing.requests_for(
        recipes, overrides, given["seeds"], name, given["experiment"], given["parent"]
    )

    def on_end(ended: "Run") -> None:
        if as_json or len(requests) == 1:
            print_ending(ended, as_json)

    trained = racing.train_all(requests, options.machine_of(given), given["register"], on_end)
    if trained.page:
        print_race(trained, as_json)
    for ended in trained.runs:
        training.require_success(ended)
    if lost := len(requests) - len(trained.runs):
        raise UserError(
            f"{lost} of the runs died: the same command carries them on, and fewer --workers "
            "leave each more memory"
        )


def _run_auto(
    overrides: dict[str, object], name: str | None, as_json: bool, given: dict[str, Any]
) -> None:
    from zoo.api.auto import find_best

    if given["seeds"] not in (None, 1):
        raise UserError("auto chooses how many seeds to train: drop --seeds")
    found = find_best(
        overrides,
        options.machine_of(given),
        name,
        experiment=given["experiment"],
        start_from=given["parent"],
        register=given["register"],
    )
    print_auto_result(found, as_json)


@click.command(cls=TextCommand)
@options.run_argument
@click.argument("pairs", nargs=-1, metavar="[KEY=VALUE]...")
@options.text_paths
@options.machine
@options.as_json
def resume(reference: str, pairs: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """Carry a run on, or extend it with train.epochs=N.

    --text, --valid and --test say where the same text is now.
    """
    from zoo.api import training

    overrides = options.only_pairs(pairs) | options.text_overrides(given)
    ended = training.resume_run(reference, overrides, options.machine_of(given))
    print_ending(ended, as_json)
    training.require_success(ended)


@click.command(cls=TextCommand)
@click.argument("arguments", nargs=-1, metavar="[RECIPE]... [KEY=VALUE]...")
@options.text
@options.as_json
def prepare(arguments: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """Read and tokenize text ahead of time, by default as `lstm` would."""
    from zoo.api import training

    recipes, pairs = options.split_arguments(arguments)
    for prepared in training.prepare(recipes or ["lstm"], pairs | options.text_overrides(given)):
        if as_json:
            print_json(prepared.facts)
        else:
            say("\n".join(map(escape_controls, prepared.lines)))
