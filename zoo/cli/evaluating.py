"""The command `zoo eval`, which gives one score for a whole text."""

from functools import partial
from typing import Any

import click

from data_prep.errors import UserError
from zoo.cli import options
from zoo.cli.output import print_json, say
from zoo.terminal.formatting import score_line


@click.command("eval")
@options.run_argument
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option("--split", type=click.Choice(["valid", "test"]), help="[default: test, if any]")
@click.option("--rows", type=click.IntRange(1, 1024), help="1 is exact; more are faster.")
@click.option("--cache", is_flag=True, help="Mix in a neural cache of the recent tokens.")
@click.option("--dynamic", is_flag=True, help="Learn from the text once it has been scored.")
@click.option("--mix", multiple=True, metavar="RUN", help="Mix in a run on the same tokens.")
@click.option("--typing", is_flag=True, help="Type the text again, with three suggestions.")
@options.offline
@options.reading
@options.backend
@options.as_json
def evaluate(reference: str, paths: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """Score a split, or any text: perplexity and bits per byte."""
    from zoo.api import evaluating
    from zoo.api.messages import shown_progress
    from zoo.api.opening import open_on_backend

    if given["typing"]:
        _evaluate_typing(reference, paths, as_json, given)
        return
    source = open_on_backend(reference, given["backend"])
    mix = [open_on_backend(other, given["backend"]) for other in given["mix"]]
    method = evaluating.Method(given["cache"], given["dynamic"], mix, given["rows"])
    files = options.input_files(paths, given)
    with shown_progress() as progress:
        found = evaluating.evaluate(
            source, source.predictor, files, given["split"], method, progress
        )
    if as_json:
        print_json(found.as_json())
    else:
        sizes = f"{found.score.tokens:,} tokens, {found.score.bytes:,} bytes"
        say(f"{found.name} on {found.text} ({sizes})")
        say(f"  {method.name}: {score_line(found.score.figures())}{found.mark}")
        if found.settings:
            chosen = ", ".join(f"{key} {value:.4g}" for key, value in found.settings.items())
            say(f"  fitted on validation: {chosen}")
    evaluating.save_with_run(source, found, given["offline"])


def _evaluate_typing(
    reference: str, paths: tuple[str, ...], as_json: bool, given: dict[str, Any]
) -> None:
    from zoo.api import generating, keystrokes
    from zoo.api.messages import shown_progress
    from zoo.api.opening import open_on_backend

    for flag in ("rows", "cache", "dynamic", "mix"):
        if given[flag]:
            raise UserError(f"--typing does not go with --{flag}: drop one")
    source = open_on_backend(reference, given["backend"])
    files = options.input_files(paths, given)
    with shown_progress() as progress:
        load_keyboard = partial(generating.keyboard_of, source, given["backend"])
        found = keystrokes.evaluate(source, load_keyboard, files, given["split"], progress)
    typed = found.typing
    shares = typed.figures()
    if as_json:
        print_json(found.as_json())
    else:
        say(f"{found.name} typing {found.text} ({typed.words:,} words, {typed.keys:,} keys)")
        say(f"  keystrokes saved: {shares['keystrokes_saved']:.1%}")
        say(f"  the next word is first: {shares['top1']:.1%}; among three: {shares['top3']:.1%}")
    keystrokes.save_with_run(source, found, given["offline"])
