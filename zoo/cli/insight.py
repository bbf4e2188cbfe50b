"""zoo neighbors and inspect."""

import itertools
import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import click

from data_prep.errors import listed
from zoo.cli import options
from zoo.cli.globs import TextCommand
from zoo.cli.output import print_json, print_table, say, warn
from zoo.cli.tracking import send
from zoo.formatting import token_label

if TYPE_CHECKING:
    from data_prep.tokens import Stream
    from zoo.store.run import Run


@click.command()
@options.run_argument
@click.argument("words", nargs=-1, required=True, metavar="TOKEN...")
@click.option("--count", type=click.IntRange(1), default=10, show_default=True)
@options.as_json
def neighbors(reference: str, words: tuple[str, ...], count: int, as_json: bool) -> None:
    """Find the nearest embeddings, and the cosines between the tokens named."""
    from zoo.insight.embeddings import Embeddings

    run = options.open_run(reference)
    embeddings = Embeddings.of(run)
    ids = {word: embeddings.ids_of(word) for word in words}
    cosines = {
        (a, b): float(embeddings.direction(ids[a]) @ embeddings.direction(ids[b]))
        for a, b in itertools.permutations(ids, 2)
    }
    for word in ids:
        tokens = [embeddings.labels[i] for i in ids[word]]
        nearest = embeddings.neighbors(ids[word], count)
        if as_json:
            found = [{"token": token, "cosine": cosine} for token, cosine in nearest]
            others = {b: cosine for (a, b), cosine in cosines.items() if a == word}
            print_json({"word": word, "tokens": tokens, "neighbors": found, "cosines": others})
            continue
        name = " + ".join(map(token_label, tokens))
        if len(tokens) > 1:
            say(f"{word!r} is {len(tokens)} tokens, so this is for the mean of their vectors.")
        rows = ([token_label(token), f"{cosine:.3f}"] for token, cosine in nearest)
        print_table([[f"nearest to {name}", "cosine"], *rows])
        say()
    if cosines and not as_json:
        pairs = ([a, b, f"{cosines[a, b]:.3f}"] for a, b in itertools.combinations(ids, 2))
        print_table([["between", "and", "cosine"], *pairs])
    if not as_json and (run.is_shipped or not run.is_export):
        warn(f"`zoo inspect {shlex.quote(run.handle)}` writes a map of the tokens to explore.")


@click.command(cls=TextCommand)
@options.run_argument
@click.option("--text", multiple=True, metavar="PATH", help="[default: the validation text]")
@click.option("--output", type=click.Path(path_type=Path), help="[default: in the run's folder]")
@options.offline
@options.reading
@options.backend
def inspect(reference: str, text: tuple[str, ...], output: Path | None, **given: Any) -> None:
    """Report on gradients, gates, surprise and context; map the embeddings."""
    from zoo.insight.embeddings import Embeddings, has_embeddings
    from zoo.insight.explorer import explorer_page
    from zoo.insight.report import report_page
    from zoo.store.files import check_output, write_output
    from zoo.tracking import address
    from zoo.tracking.artifacts import REPORTS

    run = options.open_run(reference, given["backend"])
    run.require_own_weights("to look into")
    # The package's own folder is not ours to write in.
    reports = Path(REPORTS, run.folder.name).absolute() if run.is_shipped else run.folder / REPORTS
    path = output or reports / _report_name(text)
    check_output(path)
    files = options.files(text, given)
    if run.is_shipped and not text:
        warn(f"{run.name} holds no text, so this reads what it writes. --text gives it another.")
        stream, text_name = _own_writing(run), "its own writing"
    else:
        stream, text_name = files.stream(run) if text else run.held_out("valid"), _text_name(text)
    page = report_page(run, stream, text_name, files.choices)
    write_output(path, page.encode())
    for choice in files.choices:
        warn(choice)
    say(f"Report: {path}")
    if not (text or output) and has_embeddings(run):
        explorer = path.with_name("explorer.html")
        write_output(explorer, explorer_page(Embeddings.of(run), run.name).encode())
        say(f"Embedding explorer: {explorer}")
    if not (output or given["offline"] or run.is_export) and send(run):
        say(f"In MLflow: {address.run_url(run.link, f'/artifacts/{quote(path.name)}')}")


def _own_writing(run: "Run") -> "Stream":
    from data_prep.tokens import encode_stream
    from zoo.serving.sampling import Sampling, continuations

    model = options.text_model(run, None)
    (text,) = continuations(model, "", Sampling(tokens=20_000, seed=0))
    return encode_stream([model.reading.entry_bytes(text)], model.tokenizer, model.reading)


def _text_name(paths: tuple[str, ...]) -> str:
    names = ["standard input" if path == "-" else path for path in paths]
    return listed(names, 3) or "its validation text"


def _report_name(paths: tuple[str, ...]) -> str:
    """Each text has its own report, and leaves the one on the validation text alone."""
    name = re.sub(r"\W+", "-", _text_name(paths))[-50:].strip("-") or "text"
    return f"inspect-{name}.html" if paths else "inspect.html"
