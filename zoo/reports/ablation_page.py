"""The part of a race's page that follows an ablation step by step."""

from collections.abc import Iterator
from dataclasses import replace

from zoo.comparison.ablation import Step, steps_table
from zoo.comparison.ranking import Ranking
from zoo.reports.curves import panel_of
from zoo.reports.pages import picture, section
from zoo.reports.plots import Curve, Panel
from zoo.store.results import Results
from zoo.terminal.formatting import LOSSY_NOTE

_LABEL = "perplexity"
_GAIN = (
    "“Gain” is how many bits per byte of the validation text a step saves over the step before it, "
    "± the margin that holds 95% of the luck of that text and of the seeds. "
    "A step is “tied” if its gain is within that margin."
)
_TRAINING = (
    "“Ppl” is perplexity. “Train ppl” is that of the training text, just before the weights that "
    "were kept."
)
_CURVES = (
    "Each network's perplexity on the text that it trains on, and on text that it has not seen. "
    "Where training goes on falling while validation stalls or rises, the network is learning its "
    "text by heart: it <i>overfits</i>. Training is measured while the weights change and with "
    "dropout on, so it can lie above validation. A check may read only a part of the validation "
    "text, so a curve may not end on the table's figure. A band spans the seeds."
)


def ablation_sections(ranking: Ranking, steps: list[Step]) -> Iterator[str]:
    table = steps_table(ranking, steps)
    notes = [_GAIN, _TRAINING] if "train ppl" in table.header else [_GAIN]
    if any(step.contender.lacks_seeds for step in steps):
        notes.append("Where a network had a single seed, the margin leaves out the seed's luck.")
    if any(step.contender.group and step.contender.group.lossy_vocabulary for step in steps):
        notes.append(LOSSY_NOTE)
    yield section(
        "Step by step",
        "Each row is the row above it, with the change that it names.",
        f"{table.html()}<p><small>{' '.join(notes)}</small></p>",
    )
    if panels := overfitting_panels(steps):
        yield section("Training beside validation", _CURVES, "".join(map(picture, panels)))


def overfitting_panels(steps: list[Step]) -> list[Panel]:
    """A panel for each step that has a curve. Those with the same tokens share one scale."""
    by_tokens: dict[str, list[Panel]] = {}
    for step in steps:
        runs = step.contender.results
        if any(run.training_perplexities()[0] for run in runs):
            panel = _panel(runs, f"{step.number}. {step.name}")
            by_tokens.setdefault(runs[0].record.tokenizer_digest, []).append(panel)
    return [
        replace(panel, y_range=_range(panels)) for panels in by_tokens.values() for panel in panels
    ]


def _panel(runs: list[Results], title: str) -> Panel:
    training = panel_of({"training": runs}, Results.training_perplexities, "passes", _LABEL)
    validation = panel_of({"validation": runs}, _validation_perplexities, "passes", _LABEL)
    return replace(
        training,
        curves={**training.curves, **validation.curves},
        bands={**training.bands, **validation.bands},
        title=title,
    )


def _validation_perplexities(run: Results) -> Curve:
    return run.curve("valid/latest_perplexity")


def _range(panels: list[Panel]) -> tuple[float, float]:
    """A scale around the curves' ends, since their first points would squeeze the rest flat."""
    ends = [values[-1] for panel in panels for _, values in panel.curves.values() if values]
    return 0.8 * min(ends), 1.3 * max(ends)
