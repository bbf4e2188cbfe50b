"""The page that a race or `zoo compare --html` writes, for someone who has not seen the runs."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from data_prep.errors import UserError
from zoo.comparison.ablation import steps_of
from zoo.comparison.advice import advice, verdict
from zoo.comparison.comparability import DOUBT_MARK
from zoo.comparison.leaderboard import differing_settings, leaderboard, settings_by_key
from zoo.comparison.ranking import Contender, Ranking
from zoo.comparison.table import Cell, Table
from zoo.reports.ablation_page import ablation_sections
from zoo.reports.curves import panel_of, validation_curve
from zoo.reports.pages import page, picture, section, text
from zoo.reports.plots import Panel
from zoo.store.files import check_output
from zoo.store.own_text import has_own_text
from zoo.store.results import Results
from zoo.terminal.formatting import LOSSY_NOTE

_STYLE = """<style>
  .figures { font-size: 13px; font-variant-numeric: tabular-nums; }
  .figures th, .figures td { padding: 4px; vertical-align: top; }
  @media (max-width: 600px) { .figures { font-size: 11px; } .figures th, .figures td { padding: 3px; } }
  .figures .words { text-align: left; }
  .figures td:first-child, .settings td { overflow-wrap: anywhere; min-width: 6em; }
  .settings td:first-child { white-space: nowrap; }
  summary { margin-top: 8px; cursor: pointer; }
  .samples { display: grid; gap: 12px; grid-template-columns: repeat(auto-fit, minmax(210px, 1fr)); }
  .samples div { min-width: 0; padding: 8px; background: #f3f5f8; }
  .samples pre { margin: 4px 0 0; max-height: 16em; overflow-y: auto; font-size: 13px; line-height: 1.4; }
</style>"""  # noqa: E501
_PUBLIC = "<!-- These samples are of public text. -->"
_SCORE = "validation bits per byte"
_COLUMNS = [
    "model",
    "rank",
    "valid bpb",
    "spread",
    "without recent",
    "parameters",
    "MB",
    "minutes",
    "copies left out",
    "status",
]
_MEANINGS = {
    "spread": "“Spread” is the score's standard deviation over random seeds.",
    "without recent": "“Without recent” is the score when it may not copy from the text it scores.",
    "parameters": "“Parameters” counts a model's weights, or its n-grams.",
    "MB": "“MB” is its size on disk.",
    "minutes": "“Minutes” is how long it took to train and score.",
    "copies left out": "“Copies left out” is training text that repeated the validation text.",
}


def check_page_path(path: Path) -> None:
    check_output(path)
    if path.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"a page cannot be saved as {path.name}: end it in .html")


def comparison_page(ranking: Ranking, remarks: Sequence[str] = ()) -> str:
    """Returns the page's HTML. `remarks` are sentences that stand above the ranking."""
    rows = ranking.best_first
    unless = f", unless it is marked {DOUBT_MARK}" if any(one.doubts for one in rows) else ""
    parts = [
        _STYLE,
        f"<p>Each model is scored on validation text, which it did not train on{unless}. "
        "The score, “valid bpb”, is the number of bits that it needs for each byte of that text, "
        "so lower is better. Models are tied when the luck of the text and of their random seeds "
        "could explain the gap.</p>",
        *(f"<p><b>{text(remark)}</b></p>" for remark in remarks),
    ]
    if steps := steps_of(ranking):
        parts += ablation_sections(ranking, steps)
    for rivals in ranking.rival_sets:
        parts += _rivals_sections(ranking, rivals)
    if ranking.unranked:
        why = "These did not finish."
        if any(run.status == "pruned" for one in ranking.unranked for run in one.runs):
            why += " A pruned run was given up for being behind."
        parts.append(section("Not ranked", why, _table(ranking, ranking.unranked)))
    if notes := [*ranking.cautions(shows_perplexity=False), *advice(ranking)]:
        parts.append(f"<h2>Bear in mind</h2>{_list(notes)}")
    parts += [_settings(rows), *_samples(rows)]  # the samples come last, for `without_samples`
    if not any(has_own_text(run.record) for run in ranking.results):
        parts.append(_PUBLIC)
    texts = ", ".join(dict.fromkeys(f"“{run.record.corpus}”" for run in ranking.results))
    return page(f"Language models compared on {texts}", "".join(parts))


def has_only_public_samples(html: bytes) -> bool:
    """Whether this is a comparison page whose runs all trained on public text."""
    return _PUBLIC.encode() in html


def without_samples(html: bytes) -> bytes:
    """Returns the page with its samples cut off, since they may quote the text."""
    before, heading, _ = html.partition(b"<h2>Samples</h2>")
    if not heading:
        return html
    return before + heading + b"<p>They were kept back, since they quote the text.</p></html>\n"


def _rivals_sections(ranking: Ranking, rivals: Sequence[Contender]) -> Iterator[str]:
    """Yields the ranking, the costs and the curves of rows whose scores compare."""
    of_group = f" of group {ranking.letters[rivals[0].group]}" if len(ranking.letters) > 1 else ""
    about = " ".join(dict.fromkeys(_about_the_text(one.results[0]) for one in rivals))
    rows = {_short_label(one): one.results for one in rivals}
    against_the_best = (verdict(rivals[0], other) for other in rivals[1:])
    verdicts = [line for line in against_the_best if line]
    machines = (_machine(run) for one in rivals for run in one.results if run.record.system)
    about += f" The times are from {'; '.join(dict.fromkeys(machines)) or 'an unknown machine'}."
    yield section(f"Ranking{of_group}", text(about), _table(ranking, rivals) + _list(verdicts))
    if sum(map(len, rows.values())) > 1:
        yield _costs_section(f"Costs{of_group}", ranking, rows)
    panels = (panel_of(rows, validation_curve, axis, _SCORE) for axis in ("passes", "minutes"))
    yield section(
        f"Curves{of_group}",
        "The score at each check during training, which may read only a part of the validation "
        "text. For several seeds, the line is their mean, and the band runs from the best to the "
        "worst. A counted model is a single mark.",
        "".join(picture(replace(panel, legend_below=True)) for panel in panels),
    )


def _about_the_text(run: Results) -> str:
    record = run.record
    files = ", ".join(Path(name).name for name in record.settings.get("data.text") or ())
    name = f"“{record.corpus}”"
    if files:
        name += f" ({files[:200]})"
    return (
        f"The text is {name}, with {record.splits['train'].bytes:,} bytes for training and "
        f"{record.splits['valid'].bytes:,} bytes for validation."
    )


def _table(ranking: Ranking, rows: Sequence[Contender]) -> str:
    table = leaderboard(ranking, rows, "model").only(_COLUMNS)
    meanings = [meaning for column, meaning in _MEANINGS.items() if column in table.header]
    if any(run.record.members for one in rows for run in one.results):
        meanings.append("A mixture's minutes leave out the training of its members.")
    if any(one.group and one.group.lossy_vocabulary for one in rows):
        meanings.append(LOSSY_NOTE)
    return f"{table.html()}<p><small>{' '.join(meanings)}</small></p>"


def _machine(run: Results) -> str:
    return run.record.system.get("device", "an unknown machine")


def _short_label(one: Contender) -> str:
    name = one.label if len(one.label) < 30 else f"{one.label[:12]}…{one.label[-15:]}"
    mark = DOUBT_MARK if one.doubts else ""
    return f"{one.rank}. {name}{mark}"


def _costs_section(title: str, ranking: Ranking, rows: Mapping[str, list[Results]]) -> str:
    own = {run.record.id: run.record.seconds / 60 for run in ranking.results}

    def minutes(run: Results) -> float:
        return run.record.seconds / 60 + sum(own.get(one.id, 0) for one in run.record.members)

    meaning = "Each mark is one run. The nearer to the lower left, the more it gives for its cost."
    if any(run.record.members for runs in rows.values() for run in runs):
        meaning += " Here a mixture's minutes include those of its members that are on this page."
    sizes = _cost_plot(rows, "parameters", lambda run: run.record.parameters)
    return section(title, meaning, _cost_plot(rows, "minutes", minutes) + sizes)


def _cost_plot(
    rows: Mapping[str, list[Results]], unit: str, cost: Callable[[Results], float]
) -> str:
    marks = {
        name: ([*map(cost, runs)], [run.record.final_score() or math.nan for run in runs])
        for name, runs in rows.items()
    }
    spanned = [x for xs, _ in marks.values() for x in xs]
    log_x = max(spanned) > 10 * min(spanned) > 0
    return picture(Panel(unit, _SCORE, marks, log_x=log_x, joined=False, legend_below=True))


def _settings(rows: Sequence[Contender]) -> str:
    """Returns the section of settings. A model's setting that only some have also differs."""
    results = [one.results for one in rows]
    differing = differing_settings(results)
    every = settings_by_key(results)
    is_set = {key: any(cell and cell.value for cell in cells) for key, cells in every.items()}
    keys = [key for key in every if key in differing or is_set[key]]
    # The model's settings come after the general ones, and training's come last.
    keys.sort(key=lambda key: (key.startswith("train."), key.startswith("model.")))
    first = [k for k in keys if k in differing or (k.startswith("model.") and None in every[k])]

    def table(keys: Iterable[str], *head: list[str]) -> str:
        lines = ([key, *map(_in_words, every[key])] for key in keys)
        html = Table(["", *(one.label for one in rows)], [*head, *lines]).html()
        return f'<div class="settings">{html}</div>'

    names = ["runs", *(", ".join(run.name for run in one.runs) for one in rows)]
    # The text's settings are left out, since they hold its paths.
    rest = table(key for key in keys if key not in first and not key.startswith("data."))
    return section(
        "Settings that differ",
        "An empty cell means that the model has no such setting.",
        f"{table(first, names)}<details><summary>The other settings</summary>{rest}</details>",
    )


def _in_words(cell: Cell | None) -> Cell | None:
    """Shows a setting as "yes", "no" or "not set" where JSON has true, false, null or []."""
    if cell is None:
        return None
    if cell.value is None or cell.value == []:
        return Cell(cell.value, "not set")
    if isinstance(cell.value, bool):
        return Cell(cell.value, "yes" if cell.value else "no")
    return cell


def _samples(rows: Sequence[Contender]) -> Iterator[str]:
    cards: dict[str, list[str]] = {}
    for one in rows:
        for sample in one.results[0].record.samples:
            prompt, rest = (text(sample[key], keep="\n\t") for key in ("prompt", "continuation"))
            card = f'<bdi>{text(one.label)}</bdi><pre dir="auto"><b>{prompt}</b>{rest}</pre>'
            cards.setdefault(prompt, []).append(f"<div>{card}</div>")
    if cards:
        yield section(
            "Samples",
            "What each model writes: first unprompted, and then after the words in bold.",
            "<hr>".join(f'<div class="samples">{"".join(row)}</div>' for row in cards.values()),
        )


def _list(sentences: Iterable[str]) -> str:
    items = "".join(f"<li>{text(sentence)}</li>" for sentence in sentences)
    return "<ul>" + re.sub(r"`(zoo [^`<]*)`", r"<code>\1</code>", items) + "</ul>"
