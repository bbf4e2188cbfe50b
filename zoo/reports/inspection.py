"""Choosing the text that a model is inspected on."""

from collections.abc import Callable

from data_prep.errors import listed
from zoo.evaluation.input_files import InputFiles
from zoo.inference.own_writing import own_writing
from zoo.inference.quick import quick_text_model
from zoo.store.model_source import ModelSource
from zoo.store.shipped import is_shipped


def report(source: ModelSource, files: InputFiles, tell: Callable[[str], None]) -> str:
    """The page of `zoo inspect`."""
    from zoo.reports.inspection_page import report_page

    source.own_weights("to look into")
    if files.names:
        stream, name = files.stream(source), text_name(files)
    elif is_shipped(source.path):
        tell(f"{source.name} holds no text, so this reads what it writes. You may name a text.")
        stream, name = own_writing(quick_text_model(source)), "its own writing"
    else:
        stream, name = source.held_out("valid"), "its validation text"
    for choice in files.choices:
        tell(choice)
    return report_page(source, stream, name, files.choices)


def text_name(files: InputFiles) -> str:
    return listed(("standard input" if name == "-" else name for name in files.names), 3)
