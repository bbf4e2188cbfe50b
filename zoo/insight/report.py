"""The page that `zoo inspect` writes."""

import base64
import html
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from data_prep.tokenizers import StreamDecoder
from data_prep.tokens import Stream
from zoo.evaluation.scorer import token_nats
from zoo.insight import probes
from zoo.insight.plots import Panel, draw
from zoo.legible import legible, token_label
from zoo.models.text_model import TextModel
from zoo.settings.models import FAMILIES, Recurrent
from zoo.store.journal import read_journal
from zoo.store.loading import load_text_model
from zoo.store.run import Run

_COLOURED_TOKENS = 400
_SENTENCE_TOKENS = 36
_UNITS_SHOWN = 3
_DARKEST_BITS = 16


def report_page(run: Run, text: Stream) -> str:
    model = load_text_model(run)
    keras_model = getattr(model.predictor, "model", None)
    is_recurrent = issubclass(FAMILIES[run.record.family], Recurrent)
    sections = []
    if is_recurrent:
        sections += [_gradient(keras_model, text), _singular_values(keras_model)]
    sections += _clipping(run)
    if is_recurrent:
        sections.append(_gates(keras_model, model, text))
    sections += [_surprise(model, text), _context(model, text)]
    record = run.record
    about = (
        f"{record.recipe} on {record.corpus}: {record.family}, {record.parameters:,} parameters."
    )
    if not is_recurrent:
        about += " Gradient flow, singular values and gates are shown for recurrent families."
    body = f"<h1>{_text(run.name)}</h1><p>{_text(about)}</p>" + "".join(sections)
    return Path(__file__).with_name("report.html").read_text("utf-8").replace("BODY", body, 1)


def _gradient(keras_model: Any, text: Stream) -> str:
    norms = probes.gradient_flow(keras_model, text.ids)
    factor = (norms[-1] / norms[0]) ** (1 / max(len(norms) - 1, 1))
    curve = range(1, len(norms) + 1), norms.tolist()
    return _section(
        "Gradient flow",
        "The gradient of one token's loss at the state so many steps before it. A line that falls "
        "is a vanishing gradient, and one that rises an exploding one. Here each step back "
        f"multiplies it by {factor:.2f} on average.",
        _plot(Panel("steps back in time", "gradient norm", {"": curve}, log_y=True)),
    )


def _singular_values(keras_model: Any) -> str:
    layers = probes.largest_singular_values(keras_model)
    head = "".join(f"<th>{gate}</th>" for gate in next(iter(layers.values())))
    rows = "".join(
        f"<tr><th>{name}</th>{''.join(f'<td>{v:.2f}</td>' for v in gates.values())}</tr>"
        for name, gates in layers.items()
    )
    return _section(
        "Largest singular values",
        "The most that each recurrent matrix can stretch the hidden vector. In a plain RNN, a "
        "value under 1 makes the gradient vanish, and one over 1 lets it explode.",
        f'<table class="figures"><tr><th></th>{head}</tr>{rows}</table>',
    )


def _clipping(run: Run) -> Iterator[str]:
    entries = [e for e in read_journal(run.journal_path)[0] if "train/clipped" in e.metrics]
    if not entries:
        return
    steps = [entry.step for entry in entries]
    shares, norms = ([e.metrics[f"train/{k}"] for e in entries] for k in ("clipped", "grad_norm"))
    limit = run.record.settings.get("train.clipnorm")
    overall = np.average(shares, weights=np.diff(steps, prepend=0))
    curves = {"norm": (steps, norms)} | ({"clip": (steps, [limit] * len(steps))} if limit else {})
    yield _section(
        "Clipping",
        f"The norm was over {limit:g}, and was clipped, on {overall:.1%} of the steps."
        if limit
        else "Clipping was off.",
        _plot(
            Panel("step", "gradient norm before clipping", curves, log_y=True),
            Panel("step", "share of steps clipped", {"": (steps, shares)}),
        ),
    )


def _gates(keras_model: Any, model: TextModel, text: Stream) -> str:
    ids = text.ids[:_SENTENCE_TOKENS]
    labels = (_text(token_label(model.tokenizer.label(i))) for i in ids.tolist())
    rows = ["<tr><td></td>" + "".join(f"<th><bdi>{label}</bdi></th>" for label in labels) + "</tr>"]
    for layer, gates in probes.gate_activations(keras_model, ids).items():
        for gate, values in gates.items():
            rows.append(_heat_row(f"<b>{layer} {gate}, mean</b>", values.mean(axis=1)))
            for unit in np.argsort(-values.std(axis=0))[:_UNITS_SHOWN]:
                rows.append(_heat_row(f"unit {unit}", values[:, unit]))
    return _section(
        "Gate activations",
        "Each gate as the model reads a sentence: its mean, then the units that vary most. "
        "Blue is 1, white 0 and red -1.",
        f'<div class="wide"><table class="heat">{"".join(rows)}</table></div>',
    )


def _heat_row(name: str, values: np.ndarray) -> str:
    cells = (
        f'<td title="{v:.2f}" style="background:rgba({"11,87,208" if v > 0 else "194,40,15"},'
        f'{min(abs(v), 1):.2f})"></td>'
        for v in values.tolist()
    )
    return f'<tr><td class="name">{name}</td>{"".join(cells)}</tr>'


def _surprise(model: TextModel, text: Stream) -> str:
    ids = text.ids[: _COLOURED_TOKENS + 1]
    decoder, spans, bits = StreamDecoder(model.tokenizer), [], 0.0
    for token, nats in zip(ids[1:].tolist(), token_nats(model.predictor, ids), strict=True):
        bits += nats / math.log(2)
        if piece := decoder.push(token):  # the bytes of one character are shown together
            shown = html.escape(legible(piece, keep="\n").replace("\n", "↵\n"))
            shade = f"rgba(240,110,20,{min(bits / _DARKEST_BITS, 1):.2f})"
            spans.append(f'<span title="{bits:.1f} bits" style="background:{shade}">{shown}</span>')
            bits = 0.0
    return _section(
        "Surprise",
        f"Each token, from white (certain) to orange ({_DARKEST_BITS} bits or more). Point at one "
        "for its figure.",
        f'<pre dir="auto">{"".join(spans)}</pre>',
    )


def _context(model: TextModel, text: Stream) -> str:
    losses = probes.loss_by_context(model.predictor, text.ids)
    curve = list(losses), list(losses.values())
    return _section(
        "Loss against context",
        "The same tokens, predicted from more and more of the text before them. Where the line "
        "goes flat, the model has stopped using what it reads.",
        _plot(Panel("tokens of context", "nats a token", {"": curve}, log_x=True)),
    )


def _section(title: str, explanation: str, content: str) -> str:
    return f"<h2>{title}</h2><p>{explanation}</p>{content}"


def _plot(*panels: Panel) -> str:
    picture = base64.b64encode(draw(panels)).decode()
    alternative = f"{panels[0].y_label} against {panels[0].x_label}"
    return f'<img alt="{alternative}" src="data:image/png;base64,{picture}">'


def _text(text: str) -> str:
    return html.escape(legible(text))
