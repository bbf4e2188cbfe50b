"""The page that `zoo compare --html` writes, for someone who has not seen the runs."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from data_prep.errors import UserError
from zoo.comparison import ranking
from zoo.comparison.comparability import DOUBT_MARK, group_of, letters
from zoo.comparison.ranking import Contender
from zoo.reports import curves
from zoo.reports.pages import page, picture, section, text
from zoo.reports.plots import Curve, Panel
from zoo.store.files import check_output
from zoo.store.run import Run

_STYLE = """<style>
  .figures th:first-child, .figures td:first-child, .settings th, .settings td { text-align: left; }
  .figures th, .figures td { padding: 4px 6px; vertical-align: top; }
  .figures td:first-child, .settings td { overflow-wrap: anywhere; min-width: 6em; }
  .settings td:first-child { white-space: nowrap; }
  .figures { font-size: 14px; font-variant-numeric: tabular-nums; }
  .figures small { display: block; color: #566; }
  .samples { display: grid; gap: 12px; grid-template-columns: repeat(auto-fit, minmax(210px, 1fr)); }
  .samples div { min-width: 0; padding: 8px; background: #f3f5f8; }
  .samples pre { margin: 4px 0 0; max-height: 16em; overflow-y: auto; font-size: 13px; line-height: 1.4; }
</style>"""  # noqa: E501
_SCORE = "validation bits per byte"


def check_page_path(path: Path) -> None:
    check_output(path)
    if path.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"a page cannot be saved as {path.name}: end it in .html")


def comparison_page(found: Sequence[Contender]) -> str:
    sets = ranking.rival_sets(ranking.best_first(found))
    unranked = [contender for contender in found if not contender.scores]
    in_order = [contender for rivals in [*sets, unranked] for contender in rivals]
    runs = [run for contender in in_order for run in contender.runs]
    unless = f", unless it is marked {DOUBT_MARK}" * any(one.mark for one in found)
    parts = [
        _STYLE,
        f"<p>Each model is scored on validation text, which it did not train on{unless}. The "
        "score is the "
        "number of bits that it needs for each byte of that text, so lower is better. Models are "
        "tied when the luck of the text and of their random seeds could explain the gap.</p>",
    ]
    for number, letter in letters(range(len(sets))).items():
        parts += _ranking(sets[number], f" of group {letter}" * (len(sets) > 1))
    if unranked:
        parts.append(section("Not ranked", "These have no final score.", _table(unranked)))
    if notes := [*curves.cautions(runs), *ranking.remarks(in_order)]:
        parts.append(f"<h2>Bear in mind</h2>{_list(notes)}")
    parts += [*_settings(in_order), *_samples(in_order)]
    texts = ", ".join(dict.fromkeys(f"“{run.record.corpus}”" for run in runs))
    return page(f"Language models compared on {texts}", "".join(parts))


def _ranking(rivals: Sequence[Contender], of_group: str) -> Iterator[str]:
    about = dict.fromkeys(_about_the_text(contender.runs[0]) for contender in rivals)
    verdicts = filter(None, (ranking.verdict(rivals[0], other) for other in rivals[1:]))
    yield section(f"Ranking{of_group}", text(" ".join(about)), _table(rivals) + _list(verdicts))
    yield section(
        f"Costs{of_group}",
        "Each mark is one run. The nearer it is to the lower left, the more it gives for its cost.",
        _plot(rivals, "minutes", _against(lambda run: run.record.seconds / 60), joined=False)
        + _plot(rivals, "parameters", _against(lambda run: run.record.parameters), joined=False),
    )
    yield section(
        f"Curves{of_group}",
        "The score at each check during training, with a line for each seed. A counted model reads "
        "the text once, and is a single mark.",
        _plot(rivals, "passes over the text", _curve, joined=True),
    )


def _about_the_text(run: Run) -> str:
    record = run.record
    files = ", ".join(Path(name).name for name in record.settings.get("data.text") or ())
    sizes = (f"{record.splits[split].bytes:,} bytes" for split in ("train", "valid"))
    name = f"“{record.corpus}”" + f" ({files[:200]})" * bool(files)
    return f"The text is {name}, with {' for training and '.join(sizes)} for validation."


def _table(found: Sequence[Contender]) -> str:
    rows = []
    for one in found:
        figures = one.standing
        score = f"{figures['mean']:.4f}" if one.scores else ""
        score += "*" * bool(score and group_of(one.runs[0].record).lossy_vocabulary)
        score += one.mark * bool(score)
        spread = "" if one.spread is None else f"<small>± {one.spread:.4f}</small>"
        rank, _, ties = ranking.rank_text(one).partition(" ")
        notes = [ties.strip("()"), ranking.status_text(one).removeprefix("finished").strip(", ")]
        name = f"{rank}. " * bool(rank) + f"<b><bdi>{text(one.label)}</bdi></b>"
        name += "".join(f"<small>{note}</small>" for note in notes if note)
        rows.append({"model": name, "bits per byte": score + spread, **ranking.cost_cells(one)})
    header = [heading for heading in rows[0] if any(row[heading] for row in rows)]
    return _grid(header, ([row[heading] for heading in header] for row in rows))


def _against(cost: Callable[[Run], float]) -> Callable[[Run], Curve]:
    def point(run: Run) -> Curve:
        return [cost(run)], [run.record.metrics[f"valid/{group_of(run.record).metric}"]]

    return point


def _curve(run: Run) -> Curve:
    tokens, scores = curves.validation_curve(run)
    return [count / run.record.splits["train"].tokens for count in tokens], scores


def _plot(
    rivals: Sequence[Contender], x_label: str, curve_of: Callable[[Run], Curve], joined: bool
) -> str:
    curves = {}
    for one in rivals:  # NaN lifts the pen between seeds, which thus share a colour
        xs, ys = (
            [value for part in parts for value in (*part, math.nan)]
            for parts in zip(*map(curve_of, one.runs), strict=True)
        )
        name = one.label if len(one.label) < 30 else f"{one.label[:12]}…{one.label[-15:]}"
        curves[f"{one.rank}. {name}{one.mark}"] = xs, ys
    spanned = [x for xs, _ in curves.values() for x in xs if not math.isnan(x)] or [0]
    log_x = not joined and max(spanned) > 10 * min(spanned) > 0
    return picture(Panel(x_label, _SCORE, curves, log_x=log_x, joined=joined, legend_below=True))


def _settings(found: Sequence[Contender]) -> Iterator[str]:
    settings = curves.differing_settings([one.runs for one in found])
    rows = [["runs", *(", ".join(run.name for run in one.runs) for one in found)]]
    rows += [[key, *map(curves.spelled, values)] for key, values in settings.items()]
    header = ["", *(text(one.label) for one in found)]
    yield section(
        "Settings that differ",
        "An empty cell means that the model has no such setting.",
        _grid(header, ([*map(text, row)] for row in rows), "settings"),
    )


def _samples(found: Sequence[Contender]) -> Iterator[str]:
    cards: dict[str, list[str]] = {}
    for one in found:
        for sample in one.runs[0].record.samples:
            prompt, rest = (text(sample[key], keep="\n\t") for key in ("prompt", "continuation"))
            card = f'<bdi>{text(one.label)}</bdi><pre dir="auto"><b>{prompt}</b>{rest}</pre>'
            cards.setdefault(prompt, []).append(f"<div>{card}</div>")
    if cards:
        yield section(
            "Samples",
            "What each model writes: first unprompted, and then after the words in bold.",
            "<hr>".join(f'<div class="samples">{"".join(row)}</div>' for row in cards.values()),
        )


def _grid(header: Sequence[str], rows: Iterable[Sequence[str]], kind: str = "") -> str:
    """Of cells that are HTML already."""
    lines = ["".join(f"<th>{cell}</th>" for cell in header)]
    lines += ["".join(f"<td>{cell}</td>" for cell in row) for row in rows]
    body = "".join(f"<tr>{line}</tr>" for line in lines)
    return f'<div class="wide"><table class="figures {kind}">{body}</table></div>'


def _list(sentences: Iterable[str]) -> str:
    return "<ul>" + "".join(f"<li>{text(sentence)}</li>" for sentence in sentences) + "</ul>"
