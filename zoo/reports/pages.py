"""The parts of a self-contained page, in which users' text stays text."""

import base64
import html
from pathlib import Path

from zoo.reports.plots import Panel, draw
from zoo.terminal.formatting import escape_controls


def page(title: str, body: str) -> str:
    title = text(title)
    template = Path(__file__).with_name("report.html").read_text("utf-8")
    return template.replace("BODY", f"<title>{title}</title><h1>{title}</h1>{body}", 1)


def section(title: str, explanation: str, content: str) -> str:
    return f"<h2>{title}</h2><p>{explanation}</p>{content}"


def picture(panel: Panel) -> str:
    """One panel a picture, so that a narrow page stacks them and does not shrink them."""
    encoded = base64.b64encode(draw([panel])).decode()
    alternative = text(f"{panel.y_label} against {panel.x_label}")
    return f'<img alt="{alternative}" src="data:image/png;base64,{encoded}">'


def marked(piece: str, title: str, attribute: str) -> str:
    """A piece of a user's text, with a `title` to point at. `attribute` is markup already."""
    shown = text(piece, keep="\n").replace("\n", "↵\n")
    return f'<span title="{text(title)}" {attribute}>{shown}</span>'


def text(value: str, keep: str = "") -> str:
    return html.escape(escape_controls(value, keep))
