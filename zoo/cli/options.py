"""Options and arguments that several commands share."""

import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from data_prep.errors import UserError
from zoo.api.choices import TEXT_FORMATS

if TYPE_CHECKING:
    from zoo.api.requests import Machine
    from zoo.api.texts import InputFiles

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
_TEXT_KEYS = ("text", "valid", "test", "encoding", "column", "format", "exact")
_MACHINE_KEYS = ("backend", "device", "devices", "offline", "workers", "send_text")


def together(*decorators: Decorator) -> Decorator:
    """Returns one decorator that adds all these options, in this order."""

    def apply(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def _choice(flag: str, values: str, **settings: Any) -> Decorator:
    return click.option(flag, type=click.Choice(values.split()), **settings)


as_json = click.option("--json", "as_json", is_flag=True, help="Print only JSON, an object a line.")
offline = click.option("--offline", is_flag=True, help="Leave MLflow for a later `zoo sync`.")
send_text = click.option(
    "--send-text",
    is_flag=True,
    help="Let an MLflow outside this folder have the files that your text can be read from.",
)
run_argument = click.argument("reference", metavar="RUN")
reading = together(
    click.option("--encoding", metavar="NAME", help="Such as cp1252 or cp949.  [default: utf-8]"),
    click.option(
        "--column",
        multiple=True,
        metavar="NAME",
        help="The field of a table that holds the text, or its number from 1. May be repeated.",
    ),
    click.option(
        "--header/--no-header", default=None, help="Whether a table's first row names its columns."
    ),
    click.option(
        "--format",
        type=click.Choice(TEXT_FORMATS),
        help="If the extension does not tell. text keeps any markup.",
    ),
)
_path = functools.partial(click.option, multiple=True, metavar="PATH")
text_paths = together(
    _path("--text", help="A file, folder, archive, glob or - to train on. May be repeated."),
    _path("--valid", help="Validation text, if it is apart."),
    _path("--test", help="Test text."),
)
text = together(
    text_paths, reading, click.option("--exact", is_flag=True, help="Skip all cleaning.")
)
backend = _choice("--backend", "tensorflow jax", help="[default: tensorflow]")
machine = together(
    backend,
    _choice("--device", "auto cpu gpu", default="auto", help="auto takes a GPU if there is one."),
    click.option(
        "--devices", type=click.IntRange(1, 256), default=1, help="Share each batch among so many."
    ),
    offline,
    send_text,
)
workers = click.option(
    "--workers",
    type=int,
    metavar="N",
    help="Train so many at once; 0 stays in this process.  [default: as cores and memory allow]",
)
experiment = click.option("--experiment", metavar="NAME", help="[default: the corpus's name]")


def text_overrides(given: Mapping[str, Any]) -> dict[str, object]:
    """Returns the recipe's keys for the `text` options that were given."""
    overrides: dict[str, object] = {
        f"data.{key}": given[key] for key in _TEXT_KEYS if given.get(key)
    }
    if given.get("header") is not None:  # False is a choice too
        overrides["data.header"] = given["header"]
    return overrides


def input_files(
    names: Sequence[str], given: Mapping[str, Any], keep_fields: bool = False
) -> "InputFiles":
    """Returns the files to score, to be read as the `reading` options say."""
    from zoo.api.texts import InputFiles

    reading = {key: given[key] for key in ("encoding", "column", "format", "header")}
    return InputFiles(names, **reading, keep_fields=keep_fields)


def split_arguments(arguments: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """Splits the arguments into the recipes' names and the KEY=VALUE pairs."""
    names = [word for word in arguments if "=" not in word or Path(word).is_file()]
    return names, dict(word.split("=", 1) for word in arguments if word not in names)


def machine_of(given: Mapping[str, Any]) -> "Machine":
    from zoo.api.requests import Machine

    return Machine(**{key: given[key] for key in _MACHINE_KEYS if key in given})


def only_pairs(arguments: Sequence[str]) -> dict[str, str]:
    """Returns the KEY=VALUE pairs, and refuses any other argument."""
    names, pairs = split_arguments(arguments)
    if names:
        raise UserError(f"{names[0]!r} is not a setting: write KEY=VALUE, such as train.epochs=3")
    return pairs
