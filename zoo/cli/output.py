"""Printing: results go to standard output, and all else to standard error.

Control characters are spelled out, so that a user's text cannot act on the terminal.
"""

import json
import sys
from collections.abc import Mapping

from zoo.comparison.table import Table
from zoo.terminal.formatting import escape_controls

_STYLES = {"text": Table.text, "csv": Table.csv, "markdown": Table.markdown, "latex": Table.latex}


def say(text: str = "") -> None:
    print(escape_controls(text, keep="\n\t"))


def warn(text: str) -> None:
    print(escape_controls(text), file=sys.stderr)


def print_json(value: object) -> None:
    print(json.dumps(value), flush=True)


def print_table(table: Table, style: str = "text") -> None:
    sys.stdout.write(_STYLES[style](table))


def print_links(links: Mapping[str, str], is_ui_running: bool) -> None:
    if links:
        say("\nIn MLflow:" if is_ui_running else "\nIn MLflow, once `zoo ui` is running:")
    for what, url in links.items():
        say(f"  {what:<12} {url}")
