"""For a model with parts: which of them predicted each token."""

from collections.abc import Iterator

import numpy as np

from data_prep.tokenizers import StreamDecoder
from data_prep.tokens import Stream
from zoo.reports import pages
from zoo.text_model import TextModel

_READ_TOKENS = 6_000  # so that there is recent text to copy from
# Mostly from Paul Tol's light scheme, on which black text can be read.
_COLOURS = ["#ddd", "#cdf", "#e86", "#ed8", "#fab", "#7ad", "#4b9", "#bc3", "#aa0", "#c9e", "#ca8"]
_COLOURS += ["#fd4"]


def sections(model: TextModel, text: Stream, shown: int) -> Iterator[str]:
    ids = text.ids[: _READ_TOKENS + 1]
    if not (credits := model.predictor.credits(ids)):
        return
    names, shares = [*map(pages.text, credits)], np.array([*credits.values()]).T
    decoder, spans = StreamDecoder(model.tokenizer), []
    for at, (token, own) in enumerate(zip(ids[1:].tolist(), shares, strict=True)):
        if (piece := decoder.push(token)) and at >= len(shares) - shown:
            order = np.argsort(-own)
            title = ", ".join(f"{names[i]} {own[i]:.0%}" for i in order if own[i] >= 0.005)
            spans.append(pages.shaded(piece, title, _COLOURS[order[0]]))
    firsts = np.bincount(shares.argmax(1), minlength=len(names)) / len(shares)
    rows = "".join(
        f'<tr><td class="words"><span class="swatch" style="background:{colour}"></span>{name}</td>'
        f"<td>{first:.0%}</td><td>{share:.0%}</td></tr>"
        for name, colour, first, share in zip(names, _COLOURS, firsts, shares.mean(0), strict=False)
    )
    head = (
        '<tr><th class="words">part</th><th>tokens where it gave most</th><th>mean share</th></tr>'
    )
    yield pages.section(
        "Which part predicted each token",
        "Each token has the colour of the part that gave it most of its probability. Point at one "
        f"for the shares. The table is of the first {len(shares):,} tokens, and the passage is the "
        "last of them.",
        f'<table class="figures">{head}{rows}</table><pre dir="auto">{"".join(spans)}</pre>',
    )
