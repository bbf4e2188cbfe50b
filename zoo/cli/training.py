"""zoo run, resume and prepare."""

import contextlib
import shlex
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import click

from data_prep.errors import UserError
from zoo.cli import options
from zoo.cli.globs import TextCommand
from zoo.cli.output import print_json, say
from zoo.cli.run_summary import print_race, print_summary
from zoo.formatting import escape_controls

if TYPE_CHECKING:
    from zoo.store.run import Run


@click.command(cls=TextCommand)
@click.argument("arguments", nargs=-1, required=True, metavar="RECIPE... [KEY=VALUE]...")
@options.text
@click.option("--name", help="[default: the recipe's, numbered]")
@click.option(
    "--seeds",
    type=click.IntRange(1, 100),
    default=1,
    metavar="N",
    help="Train each recipe with so many seeds, and rank their means.",
)
@options.experiment
@click.option("--from", "parent", metavar="RUN", help="Fine-tune this run's tokenizer and weights.")
@click.option("--register", metavar="NAME", help="Put the model in MLflow's registry.")
@options.machine
@options.as_json
def run(arguments: tuple[str, ...], name: str | None, as_json: bool, **given: Any) -> None:
    """Train recipes: names from `zoo ls`, or scripts' paths.

    Several recipes or seeds make a race, which ends with a ranking. With train.minutes=N, each
    trains for the same time.
    """
    from zoo.experiments.race import Race
    from zoo.terminal import Terminal
    from zoo.tracking.logged_model import check_registry_name
    from zoo.training.job import Options, require_success
    from zoo.training.start import Request

    scripts, overrides = options.scripts_and_overrides(arguments, given)
    if given["register"] is not None:
        check_registry_name(given["register"])
        if any(script.recipe.model.fitted_by == "nothing" for script in scripts):
            raise UserError(
                "a model that was trained elsewhere cannot be registered: drop --register"
            )
        if given["offline"]:
            raise UserError(
                "--register needs MLflow: drop --offline, or `zoo sync --register` later"
            )
    parent = options.open_run(given["parent"]) if given["parent"] else None
    names = [name and (f"{name}-{s.name}" if len(scripts) > 1 else name) for s in scripts]
    requests = [
        Request(script, changes, run_name, given["experiment"], parent)
        for script, changes, run_name in zip(scripts, overrides, names, strict=True)
    ]
    ended = []
    with Terminal() as terminal:
        for new in Race(requests, given["seeds"], Options.of(given), terminal):
            with _saying_how_to_resume(lambda new=new: new.run, terminal.tell):  # type: ignore[misc]
                ended.append(new.train())
            terminal.clear()
            print_summary(ended[-1], as_json)
            if given["register"] and ended[-1].record.status == "finished":
                from zoo.cli.tracking import register_model

                register_model(ended[-1], given["register"])
    if len(ended) > 1:
        print_race(ended, as_json, given["offline"])
    for one in ended:
        require_success(one)


@click.command(cls=TextCommand)
@options.run_argument
@click.argument("pairs", nargs=-1, metavar="[KEY=VALUE]...")
@options.places
@options.machine
@options.as_json
def resume(reference: str, pairs: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """Carry a run on, or extend it with train.epochs=N.

    --text, --valid and --test say where the same text is now.
    """
    from zoo.terminal import Terminal
    from zoo.tracking.lookup import resolve
    from zoo.training import resume as resuming
    from zoo.training.job import Options, require_success

    stored = resolve(reference, fetch=False)
    overrides = options.only_pairs(pairs) | options.text_overrides(given)
    with Terminal() as terminal, _saying_how_to_resume(lambda: stored, terminal.tell):
        stored = resuming.resume(stored, overrides, Options.of(given), terminal)
    print_summary(stored, as_json)
    require_success(stored)


@click.command(cls=TextCommand)
@click.argument("arguments", nargs=-1, metavar="[RECIPE]... [KEY=VALUE]...")
@options.text
@options.as_json
def prepare(arguments: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """Read and tokenize text ahead of time, by default as `lstm` would."""
    from zoo.comparison.comparability import DOUBT_MARK
    from zoo.store import run_text
    from zoo.terminal import Terminal

    has_recipe = options.split_arguments(arguments)[0]
    scripts, overrides = options.scripts_and_overrides(
        [*arguments, *([] if has_recipe else ["lstm"])], given
    )
    texts = run_text.TextLoader()
    for script, changes in zip(scripts, overrides, strict=True):
        recipe = script.recipe.overridden_by_user(changes)
        with Terminal() as terminal:
            prepared = run_text.tokenize(recipe, texts.of(recipe.data, terminal), None, terminal)
        doubts = run_text.text_doubts(prepared.text)
        if as_json:
            splits = {k: v.model_dump() for k, v in run_text.split_records(prepared).items()}
            reading, choices = prepared.text.reading, prepared.text.choices
            form: dict[str, object] = {"documents": reading.documents, "splits": splits}
            form |= {"column": reading.column, "choices": choices}
            form |= {"left_out_bytes": prepared.text.split.left_out_bytes, "doubts": doubts}
            print_json({"vocab_size": prepared.tokenizer.vocab_size, **form})
        else:
            for line in run_text.describe(run_text.corpus_name(recipe.data), prepared):
                say(escape_controls(line))
            for doubt in doubts:
                say(f"  {DOUBT_MARK} {doubt}")


@contextlib.contextmanager
def _saying_how_to_resume(
    current: Callable[[], "Run | None"], tell: Callable[[str], None]
) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        if (stopped := current()) and stopped.record.status in ("running", "stopped"):
            tell(f"Stopped. To carry on: zoo resume {shlex.quote(stopped.handle)}")
        raise
