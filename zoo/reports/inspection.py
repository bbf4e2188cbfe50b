"""Choosing the text that `zoo inspect` has a model read."""

from collections.abc import Callable

from data_prep.errors import listed
from zoo.evaluation.input_files import InputFiles
from zoo.inference.own_writing import own_writing
from zoo.inference.quick import quick_text_model
from zoo.store.model_source import ModelSource
from zoo.store.shipped import is_shipped


def report(source: ModelSource, files: InputFiles, tell: Callable[[str], None]) -> str:
    """Returns the page of `zoo inspect`, on the files or else on a text of the model's own."""
    from zoo.reports.inspection_page import report_page

    source.own_weights("to look into")  # which refuses a model that was trained elsewhere
    if files.names:
        stream = files.stream(source)
        name = text_name(files)
    elif is_shipped(source.path):
        tell(f"{source.name} holds no text, so this reads what it writes. You may name a text.")
        stream = own_writing(quick_text_model(source))
        name = "its own writing"
    else:
        stream = source.held_out("valid")
        name = "its validation text"
    for note in files.reading_notes:
        tell(note)
    return report_page(source, stream, name, files.reading_notes)


def text_name(files: InputFiles) -> str:
    return listed(("standard input" if name == "-" else name for name in files.names), 3)
