"""Line plots in one style. A user's names are drawn as they are, and never read as formulas."""

import contextlib
import io
import logging
import re
import textwrap
import unicodedata
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from data_prep.errors import UserError
from zoo.terminal.formatting import escape_controls

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure
    from matplotlib.font_manager import FontEntry

Curve = tuple[Sequence[float], Sequence[float]]
_Keywords = dict[str, Any]  # of a call to Matplotlib
_FONT = "DejaVu Sans"  # ships with Matplotlib
_HEIGHT = 3.8  # inches
_WIDEST = 56  # characters in a line of a legend below the axes
_WIDEST_INSIDE = 36  # characters of a name in a legend inside them
_MARKERS = "os^Dv"


@dataclass(frozen=True)
class Panel:
    """One pair of axes, and the curves to draw on it by their names."""

    x_label: str
    y_label: str
    curves: Mapping[str, Curve]
    log_x: bool = False
    log_y: bool = False
    joined: bool = True  # or else the points stand alone
    legend_below: bool = False  # where its marks cannot be taken for points
    x_marks: Mapping[str, float] = field(default_factory=dict)  # dashed lines, by their labels
    y_marks: Mapping[str, float] = field(default_factory=dict)
    y_range: tuple[float, float] | None = None
    bands: Mapping[str, Curve] = field(default_factory=dict)  # a curve's lowest and highest y
    title: str = ""


def check_picture_path(path: Path) -> None:
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise UserError(f"a plot cannot be saved as {path.name}: end it in .png, .svg or .pdf")


def draw(panels: Sequence[Panel], format: str = "png") -> bytes:
    texts = [text for panel in panels for text in (panel.x_label, panel.y_label, *panel.curves)]
    texts += [panel.title for panel in panels]
    with canvas(len(panels), texts, format) as (figure, row, shown):
        for axes, panel in zip(row, panels, strict=True):
            _draw_panel(axes, panel, shown)
        return rendered(figure, format)


def _draw_panel(axes: "Axes", panel: Panel, shown: Mapping[str, str]) -> None:
    hidden = _hidden_by(panel) if panel.joined else [0] * len(panel.curves)
    lines = [
        axes.plot(x, y, **_style(number, x, panel.joined, hidden[number]))[0]
        for number, (x, y) in enumerate(panel.curves.values())
    ]
    for line, (name, (x, _)) in zip(lines, panel.curves.items(), strict=True):
        if band := panel.bands.get(name):
            axes.fill_between(x, *band, color=line.get_color(), alpha=0.2, linewidth=0)
    axes.set(xlabel=shown[panel.x_label], ylabel=shown[panel.y_label])
    if panel.title:
        axes.set_title(shown[panel.title], fontsize="medium", pad=16)
    _mark(axes, panel)
    if panel.log_x:
        axes.set_xscale("log")
    if panel.log_y:
        axes.set_yscale("log")
    if panel.y_range:  # even None would freeze the limits as they then are
        axes.set_ylim(panel.y_range)
    is_x_whole = all(isinstance(x, int) for xs, _ in panel.curves.values() for x in xs)
    if is_x_whole and not panel.log_x:
        axes.locator_params("x", integer=True, min_n_ticks=1)
    _set_ticks(axes.xaxis, panel.log_x)
    _set_ticks(axes.yaxis, panel.log_y)
    if any(panel.curves):  # a curve has a name
        _legend(axes, lines, [shown[name] for name in panel.curves], panel.legend_below)


@contextlib.contextmanager
def canvas(
    panels: int, texts: Sequence[str], format: str = "png"
) -> Iterator[tuple["Figure", Sequence["Axes"], dict[str, str]]]:
    """Yields a figure, its row of axes, and how to spell each of `texts` in the fonts at hand."""
    logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)
    import matplotlib
    from matplotlib.figure import Figure

    fonts, missing = _fonts_for("".join(map(escape_controls, texts)))
    viewer_draws = format == "svg" and bool(missing)  # in fonts of its own, which may have them
    if viewer_draws:
        missing = set()
    shown = {text: _spelled_without(missing, escape_controls(text)) for text in texts}
    style = {
        "text.parse_math": False,
        "font.family": [*fonts, "sans-serif"],
        "svg.fonttype": "none" if viewer_draws else "path",
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.grid": True,
        "grid.alpha": 0.3,
    }
    with matplotlib.rc_context(style), warnings.catch_warnings():
        if viewer_draws:
            warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(1 + 4.6 * panels, _HEIGHT), dpi=110, layout="constrained")
        if missing:
            note = "Some names need a font that is not installed, such as Noto Sans CJK."
            figure.supxlabel(note, fontsize="small", color="gray")
        yield figure, figure.subplots(1, panels, squeeze=False)[0], shown


def rendered(figure: "Figure", format: str) -> bytes:
    picture = io.BytesIO()
    figure.savefig(picture, format=format)
    return picture.getvalue()


def _legend(axes: "Axes", lines: list[Any], names: list[str], is_below: bool) -> None:
    """Adds a legend. Long names go below the axes, where there is room to break them into lines."""
    longest = max(map(_width, names))
    place: _Keywords = {}
    if is_below or longest > _WIDEST_INSIDE:
        names = [_wrapped(name) for name in names]
        columns = 2 if longest <= _WIDEST // 2 - 4 else 1
        rows = sum(name.count("\n") + 1 for name in names) / columns
        figure: Any = axes.figure
        figure.set_figheight(max(figure.get_figheight(), _HEIGHT + 0.19 * rows))
        place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "ncols": columns}
        place["borderaxespad"] = 4.5  # in the font's size: past the ticks and the label
    legend = axes.legend(lines, ["-"] * len(lines), frameon=False, fontsize="small", **place)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(name)  # afterwards, or a name that starts with _ is hidden


def _wrapped(name: str) -> str:
    letters_per_line = _WIDEST * len(name) // max(_width(name), 1)  # fewer, if they are wide
    return textwrap.fill(name, max(letters_per_line, 1))


def _width(text: str) -> int:
    """Counts the places that a text takes. An East Asian letter takes two."""
    return sum(2 if unicodedata.east_asian_width(letter) in ("W", "F") else 1 for letter in text)


def _hidden_by(panel: Panel) -> list[int]:
    """For each curve, how many of those that are drawn over it would hide most of it."""
    curves = [(tuple(x), np.asarray(y, float)) for x, y in panel.curves.values()]
    values = np.concatenate([[], *(y[np.isfinite(y)] for _, y in curves)])
    near = 0.008 * np.ptp(panel.y_range or values) if len(values) and not panel.log_y else 0

    def hides(one: tuple[Any, np.ndarray], other: tuple[Any, np.ndarray]) -> bool:
        xs, ys = one
        other_xs, other_ys = other
        return bool(xs) and xs == other_xs and np.mean(abs(ys - other_ys) <= near) > 0.6

    return [sum(hides(one, later) for later in curves[n + 1 :]) for n, one in enumerate(curves)]


def _mark(axes: "Axes", panel: Panel) -> None:
    line: _Keywords = {"color": "gray", "linestyle": "--", "linewidth": 1, "zorder": 1}
    text: _Keywords = {"color": "gray", "fontsize": "small", "textcoords": "offset points"}
    for label, x in panel.x_marks.items():
        axes.axvline(x, **line)
        axes.annotate(label, (x, 1), (0, 3), axes.get_xaxis_transform(), ha="center", **text)
    for label, y in panel.y_marks.items():
        axes.axhline(y, **line)
        axes.annotate(label, (1, y), (3, 0), axes.get_yaxis_transform(), va="center", **text)


def _style(number: int, xs: Sequence[float], joined: bool, hidden_by: int) -> _Keywords:
    # The colours repeat after ten. Lone marks all differ in shape, so one shows under another.
    shape = number // 10
    if not joined:
        shape += number
    marker = _MARKERS[shape % len(_MARKERS)]
    if joined:
        wider = 3 * min(hidden_by, 3)  # so that it shows on both sides of them
        sizes = {"linewidth": 1.5 + wider, "markersize": 4 + wider}
        return {"marker": marker if len(xs) <= 20 else "", **sizes}
    return {"marker": marker, "linestyle": "", "markersize": 7, "alpha": 0.8}


def _set_ticks(axis: "Axis", is_log: bool) -> None:
    from matplotlib import ticker

    low, high = axis.get_view_interval()
    if is_log:  # Matplotlib's own labels are formulas, which are switched off
        if high / low < 300:
            steps = (1, 2, 5) if high / low > 6 else (1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 7, 8, 9)
            axis.set_major_locator(ticker.LogLocator(subs=steps))
        axis.set_minor_formatter(ticker.NullFormatter())
    axis.set_major_formatter(lambda value, _: _tick_label(value, high))


def _tick_label(value: float, highest: float) -> str:
    if highest >= 1e4 and 1e3 <= abs(value) < 1e10:
        return f"{value / 1e3:g}k" if abs(value) < 1e6 else f"{value / 1e6:g}M"
    return f"{value:g}"


def _spelled_without(missing: set[str], text: str) -> str:
    """Replaces the `missing` characters: Korean and kana by their sounds, and the rest by codes."""

    def spelled(character: str) -> str:
        name = unicodedata.name(character, "")
        sound = re.fullmatch(r"(?:HANGUL SYLLABLE|(?:HIRAGANA|KATAKANA) LETTER) (\w+)", name)
        return sound[1].lower() if sound else ascii(character)[1:-1]

    return "".join(spelled(c) if c in missing else c for c in text)


def _fonts_for(text: str) -> tuple[list[str], set[str]]:
    """Returns installed fonts that together cover `text`, and the characters that none has."""
    from matplotlib import font_manager

    listed = font_manager.fontManager
    _, missing = _covering(text, listed.ttflist)
    if missing:
        # Matplotlib lists the fonts once, and overlooks any installed since.
        listed.ttflist = [*dict.fromkeys(listed.ttflist + font_manager.FontManager().ttflist)]
    return _covering(text, listed.ttflist)


def _covering(text: str, listed: Sequence["FontEntry"]) -> tuple[list[str], set[str]]:
    from matplotlib.font_manager import get_font

    fonts = []
    missing = set(text)
    usable = (font for font in listed if not font.name.startswith("Last Resort"))
    # Our own font is tried first, and then the other sans-serif ones.
    for font in sorted(usable, key=lambda font: (font.name != _FONT, "Sans" not in font.name)):
        if not missing:
            break
        with contextlib.suppress(OSError, RuntimeError):  # a font that has since been removed
            covered = missing & set(map(chr, get_font(font.fname).get_charmap()))
            if covered:
                fonts.append(font.name)
            missing -= covered
    return fonts or [_FONT], missing
