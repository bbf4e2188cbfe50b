"""The section of `zoo inspect` that shows which part of a mixture predicted each token."""

import itertools
from collections.abc import Iterator

import numpy as np

from data_prep.tokenizers import StreamDecoder
from data_prep.tokens import Stream
from zoo.reports import pages
from zoo.text_model import TextModel

_READ_TOKENS = 6_000  # so that there is recent text to copy from
_BLACK, _WHITE = "#000000", "#ffffff"
# Backgrounds that are far apart, each with a colour of text. The first go to the commonest parts.
_COLOURS = [
    *((light, _BLACK) for light in ("#e8e8e8", "#ffe119", "#42d4f4", "#f58231", "#3cb44b")),
    *((light, _BLACK) for light in ("#dcbeff", "#f032e6", "#aaffc3")),
    *((dark, _WHITE) for dark in ("#4363d8", "#800000", "#505050", "#000075", "#6b6b00")),
]
_MEANINGS = {  # by how a part's name begins
    "Kneser-Ney": "Counts of what followed the last few tokens in the training text.",
    "the run ": "A model that was trained by itself, and is a member of this one.",
    "context mixing": "Follows the layout: the same point of a like line, a column or a field.",
    "a match in the training text": "Copies what followed the same words in the training text.",
    "a match in the recent text": "Copies what followed the same words earlier in this text.",
    "the recent tokens": "Favours the tokens that this text has used lately.",
}
_HEAD = (
    '<tr><th class="words">part</th><th class="words">what it does</th>'
    "<th>tokens where it gave most</th><th>mean share</th></tr>"
)


def sections(model: TextModel, text: Stream, shown: int) -> Iterator[str]:
    """Yields the section, with the last `shown` tokens coloured, if the model has parts."""
    ids = text.ids[: _READ_TOKENS + 1]
    credits = model.predictor.credits(ids)
    if not credits:
        return
    names = list(credits)
    shares = np.array([*credits.values()]).T  # [tokens, parts]
    decoder = StreamDecoder(model.tokenizer)
    spans = []
    for at, (token, own) in enumerate(zip(ids[1:].tolist(), shares, strict=True)):
        piece = decoder.push(token)
        if piece and at >= len(shares) - shown:
            order = np.argsort(-own, kind="stable")
            title = ", ".join(f"{names[i]} {own[i]:.0%}" for i in order if own[i] >= 0.005)
            spans.append(pages.marked(piece, title, f'class="part-{order[0]}"'))
    # For each part, the share of the tokens to which it gave the most.
    firsts = np.bincount(shares.argmax(1), minlength=len(names)) / len(shares)
    parts = np.argsort(-firsts, kind="stable").tolist()
    rows = "".join(_row(part, names[part], firsts[part], shares[:, part].mean()) for part in parts)
    styles = "".join(map(_style, parts, itertools.cycle(_COLOURS)))
    yield pages.section(
        "Which part predicted each token",
        "Each token has the colour of the part that gave it most of its probability. Point at one "
        "for the shares, or untick a part to take its colour away. The table is of the first "
        f"{len(shares):,} tokens, and the passage is the last of them.",
        f'<style>{styles}</style><div class="wide"><table class="figures">{_HEAD}{rows}</table>'
        f'</div><pre dir="auto">{"".join(spans)}</pre>',
    )


def _row(part: int, name: str, first: float, share: float) -> str:
    meaning = next((text for start, text in _MEANINGS.items() if name.startswith(start)), "")
    box = f'<input type="checkbox" id="part-{part}" checked>'
    label = f'<label>{box} <span class="part-{part}">{pages.text(name)}</span></label>'
    return (
        f'<tr><td class="words">{label}</td><td class="words">{meaning}</td>'
        f"<td>{first:.0%}</td><td>{share:.0%}</td></tr>"
    )


def _style(part: int, colours: tuple[str, str]) -> str:
    background, text = colours
    return f"body:has(#part-{part}:checked) .part-{part}{{background:{background};color:{text}}}"
