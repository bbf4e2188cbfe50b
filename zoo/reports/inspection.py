"""Choosing the text that a model is inspected on."""

from collections.abc import Callable

from data_prep.errors import listed
from zoo.evaluation.input_files import Files
from zoo.inference.quick import quick_text_model
from zoo.inference.sampling import own_writing
from zoo.store.run import Run


def report(run: Run, files: Files, tell: Callable[[str], None]) -> str:
    """The page of `zoo inspect`."""
    from zoo.reports.inspection_page import report_page

    run.require_own_weights("to look into")
    if files.names:
        stream, name = files.stream(run), text_name(files)
    elif run.is_shipped:
        tell(f"{run.name} holds no text, so this reads what it writes. You may name a text.")
        stream, name = own_writing(quick_text_model(run)), "its own writing"
    else:
        stream, name = run.held_out("valid"), "its validation text"
    for choice in files.choices:
        tell(choice)
    return report_page(run, stream, name, files.choices)


def text_name(files: Files) -> str:
    return listed(("standard input" if name == "-" else name for name in files.names), 3)
