"""The pieces that every self-contained HTML page is built of. They escape the user's text."""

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
    """Returns a panel as its own image, so that a narrow page stacks them and does not shrink."""
    encoded = base64.b64encode(draw([panel])).decode()
    alternative = text(f"{panel.y_label} against {panel.x_label}")
    return f'<img alt="{alternative}" src="data:image/png;base64,{encoded}">'


def marked(piece: str, title: str, attribute: str) -> str:
    """Returns a span of a user's text with a tooltip, `title`. `attribute` is markup already."""
    shown = text(piece, keep="\n").replace("\n", "↵\n")
    return f'<span title="{text(title)}" {attribute}>{shown}</span>'


def text(value: str, keep: str = "") -> str:
    """Returns text that is safe in HTML. Control characters not in `keep` are spelled out."""
    return html.escape(escape_controls(value, keep))
