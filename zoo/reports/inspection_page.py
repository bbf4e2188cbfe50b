"""The page that `zoo inspect` writes."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from data_prep.tokenizers import StreamDecoder
from data_prep.tokens import Stream
from zoo.backend import Tensor
from zoo.comparison.table import Table, figure
from zoo.evaluation.scorer import token_nats
from zoo.reports import credit_page, measurements, pages
from zoo.reports.plots import Panel
from zoo.store.model_source import ModelSource
from zoo.terminal.formatting import token_label
from zoo.text_model import TextModel

if TYPE_CHECKING:
    from zoo.layers.language_model import LanguageModel

_COLOURED_TOKENS = 400
_SENTENCE_TOKENS = 36
_UNITS_SHOWN = 3
_HEADS_SHOWN = 8
_BLUE = "11,87,208"
_RED = "194,40,15"
_DARKEST_BITS = 16


def report_page(
    source: ModelSource, text: Stream, text_name: str, remarks: Sequence[str] = ()
) -> str:
    """Returns the page's HTML. `remarks` say how the text was read."""
    model = source.text_model()
    network = model.predictor.keras_model
    sentence = np.asarray(text.ids[:_SENTENCE_TOKENS], "int32")
    matrices = network.recurrent_matrices() if network else {}
    gates = network.gate_activations(sentence) if network else {}
    is_recurrent = bool(matrices or gates)
    sections: list[str] = []
    if is_recurrent:
        sections.append(_gradient(network, text))
    if matrices:
        sections.append(_singular_values(matrices))
    if network:
        sections += _forgetting(network, text, source)
    sections += _clipping(source)
    if gates:
        sections.append(_gates(gates, model, sentence, source))
    sections += credit_page.sections(model, text, _COLOURED_TOKENS)
    sections += [_surprise(model, text), _context(model, text)]
    record = source.record
    about = f"The recipe is {record.recipe}, with {record.parameters:,} parameters, "
    about += f"and its training text was “{record.corpus}”."
    if not is_recurrent:
        about += " Gradient flow and gates are shown for recurrent families."
    reading = " ".join([f"This report reads {text_name} ({text.tokens:,} tokens).", *remarks])
    introduction = f"<p>{pages.text(about)}</p><p>{pages.text(reading)}</p>"
    return pages.page(f"{source.name} on {text_name}", introduction + "".join(sections))


def _gradient(network: "LanguageModel", text: Stream) -> str:
    if text.tokens < 3:
        return _too_short("Gradient flow", "a line of two points")
    norms = measurements.gradient_flow(network, text.ids)
    factor = (norms[-1] / norms[0]) ** (1 / max(len(norms) - 1, 1))
    curve = range(1, len(norms) + 1), norms.tolist()
    return pages.section(
        "Gradient flow",
        "The gradient of one token's loss at the state so many steps before it. A line that falls "
        "is a vanishing gradient, and one that rises an exploding one. Here each step back "
        f"multiplies it by {factor:.2f} on average.",
        pages.picture(Panel("steps back in time", "gradient norm", {"": curve}, log_y=True)),
    )


def _singular_values(layers: dict[str, dict[str, Tensor]]) -> str:
    names = list(next(iter(layers.values())))
    rows = [
        [layer, *(figure(float(np.linalg.norm(matrix, 2)), ".2f") for matrix in gates.values())]
        for layer, gates in layers.items()
    ]
    meaning = (
        "In a gated model like this one, values over 1 are usual and do not mean that the gradient "
        "explodes. The gates decide how much of it passes, which the plot of gradient flow shows."
        if len(names) > 1
        else "In a plain RNN like this one, a value under 1 makes the gradient vanish, and a value "
        "over 1 allows it to explode."
    )
    return pages.section(
        "Largest singular values",
        f"The most that each recurrent matrix can stretch the hidden vector. {meaning}",
        Table(["", *names], rows).html(),
    )


def _forgetting(network: "LanguageModel", text: Stream, source: ModelSource) -> Iterator[str]:
    title = "How fast it forgets"
    plots = ""
    passages = measurements.passages(text.ids, count=16, length=256)
    for layer, gates in network.forget_gates(passages).items():
        left = measurements.retention(np.asarray(gates))
        if len(left) < 2:
            yield _too_short(title, "a line of two points")
            return
        shares = np.array([*left.values()])  # [distances, heads]
        order = np.argsort(-shares.mean(axis=0))
        shown = order[np.unique(np.linspace(0, len(order) - 1, _HEADS_SHOWN).round().astype(int))]
        curves = {
            f"{_noun(source, len(order))} {head}": (list(left), shares[:, head].tolist())
            for head in shown
        }
        y_label = f"share left in {layer}"
        panel = Panel("tokens later", y_label, curves, log_x=True, y_range=(-0.02, 1.02))
        plots += pages.picture(panel)
    if plots:
        yield pages.section(
            title,
            "The share of a memory that the forget gate leaves after so many tokens, in the mean "
            "over the text. A line that stays high is a long memory, though later tokens may still "
            f"overwrite or drown it. At most {_HEADS_SHOWN} lines are drawn for a layer, "
            "evenly from the slowest to the fastest.",
            plots,
        )


def _noun(source: ModelSource, count: int) -> str:
    """Returns what to call one of a gate's `count` values: a head, or else a unit."""
    return "head" if count == source.card.settings.get("model.heads") else "unit"


def _clipping(source: ModelSource) -> Iterator[str]:
    journal = source.results.journal if source.results else []
    entries = [entry for entry in journal if "train/clipped" in entry.metrics]
    if not entries:
        return
    steps = [entry.step for entry in entries]
    shares = [entry.metrics["train/clipped"] for entry in entries]
    norms = [entry.metrics["train/grad_norm"] for entry in entries]
    limit = source.record.settings.get("train.clipnorm")
    overall = np.average(shares, weights=np.diff(steps, prepend=0))
    curves = {"mean norm": (steps, norms)}
    meaning = "Clipping was off."
    plots = ""
    if limit:
        curves["limit"] = steps, [limit] * len(steps)
        meaning = f"In training, the gradient's norm stayed under the limit of {limit:g}."
    if limit and overall:
        meaning = (
            f"In training, the gradient's norm was over the limit of {limit:g}, and was clipped, "
            f"on {round(overall * steps[-1]):,} of {steps[-1]:,} steps. Each point stands for all "
            "the steps since the point before, so their mean can be under the limit though some "
            "of them were clipped."
        )
        percentages = {"": (steps, [100 * share for share in shares])}
        most = 100 * max(shares)
        span = -0.02 * most, 1.02 * most
        plots = pages.picture(Panel("step", "% of steps clipped", percentages, y_range=span))
    plots += pages.picture(Panel("step", "gradient norm before clipping", curves, log_y=True))
    yield pages.section("Clipping", meaning, plots)


def _gates(
    layers: dict[str, dict[str, Tensor]], model: TextModel, ids: np.ndarray, source: ModelSource
) -> str:
    labels = (pages.text(token_label(model.tokenizer.label(i))) for i in ids.tolist())
    rows = ["<tr><td></td>" + "".join(f"<th><bdi>{label}</bdi></th>" for label in labels) + "</tr>"]
    for layer, gates in layers.items():
        for gate, tensor in gates.items():
            values = np.asarray(tensor)  # [tokens, units]
            # Some, such as the size of Mamba-2's step, are no share and need their own scale.
            peak = float(np.abs(values).max())
            full = 1 if 0.5 <= peak <= 1 or not peak else peak
            name = f"<b>{layer} {pages.text(gate)}, mean</b>"
            if full != 1:
                name += f" (blue is {full:.2g})"
            rows.append(_heat_row(name, values.mean(axis=1), full))
            noun = _noun(source, values.shape[1])
            for at in np.argsort(-values.std(axis=0))[:_UNITS_SHOWN]:
                rows.append(_heat_row(f"{noun} {at}", values[:, at], full))
    return pages.section(
        "Gate activations",
        "Each gate as the model reads a sentence: its mean, then the parts of it that vary most. "
        "Blue is 1 unless its row says otherwise, white is 0, and red is negative.",
        f'<div class="wide"><table class="heat">{"".join(rows)}</table></div>',
    )


def _heat_row(name: str, values: np.ndarray, full: float) -> str:
    """Returns a row of coloured cells, in which a value of `full` has the darkest colour."""
    cells = []
    for value in values.tolist():
        colour = _BLUE if value > 0 else _RED
        opacity = min(abs(value) / full, 1)
        style = f"background:rgba({colour},{opacity:.2f})"
        cells.append(f'<td title="{value:.2g}" style="{style}"></td>')
    return f'<tr><td class="name">{name}</td>{"".join(cells)}</tr>'


def _surprise(model: TextModel, text: Stream) -> str:
    ids = text.ids[: _COLOURED_TOKENS + 1]
    decoder = StreamDecoder(model.tokenizer)
    spans = []
    bits = 0.0
    for token, nats in zip(ids[1:].tolist(), token_nats(model.predictor, ids), strict=True):
        bits += nats / math.log(2)
        if piece := decoder.push(token):  # the bytes of one character are shown together
            shade = f"rgba(240,110,20,{min(bits / _DARKEST_BITS, 1):.2f})"
            spans.append(pages.marked(piece, f"{bits:.1f} bits", f'style="background:{shade}"'))
            bits = 0.0
    return pages.section(
        "Surprise",
        f"Each token, from white (certain) to orange ({_DARKEST_BITS} bits or more). Point at one "
        "for its figure.",
        f'<pre dir="auto">{"".join(spans)}</pre>',
    )


def _context(model: TextModel, text: Stream) -> str:
    losses = measurements.loss_by_context(model.predictor, text.ids)
    if len(losses) < 2:
        return _too_short(
            "Loss against context", f"a mean of {measurements.FEWEST_PASSAGES} losses"
        )
    curve = list(losses), list(losses.values())
    return pages.section(
        "Loss against context",
        "The mean loss of the same tokens, predicted from more and more of the text before them. "
        "Where the line goes flat, the model has stopped using what it reads.",
        pages.picture(Panel("tokens of context", "bits a token", {"": curve}, log_x=True)),
    )


def _too_short(title: str, purpose: str) -> str:
    return pages.section(title, f"The text is too short for {purpose}: give a longer one.", "")
