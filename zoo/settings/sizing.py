"""Finding the widths that give a model so many parameters."""

import contextlib
import itertools
import math
from collections.abc import Iterator

from data_prep.errors import UserError
from zoo.settings.model import ModelSettings

TOLERANCE = 0.03
WIDTHS = ("hidden_size", "embedding_size")
_NEAR = 12  # how far from its share of the scale a width may be moved


def sized_fields(model: ModelSettings) -> list[str]:
    """Those that `model.parameters` may change."""
    if not model.wanted_parameters():
        return []
    return [name for name in (*WIDTHS, "heads") if getattr(model, name, None)]


def sizes_for(model: ModelSettings, vocab_size: int) -> dict[str, object]:
    """The widths are scaled together. The heads change only if no width of whole heads will do."""
    if not (wanted := model.wanted_parameters()):
        return {}

    def count(sizes: dict[str, object]) -> int:
        return sum(model.changed(sizes).parameters_by_layer(vocab_size).values())

    heads, nearest = getattr(model, "heads", None), 0
    others = sorted(range(1, 2 * heads + 1), key=lambda n: abs(n - heads)) if heads else [None]
    for choice in others:
        fixed: dict[str, object] = {"heads": choice} if choice else {}
        low, high = -12.0, 12.0  # logarithms of the scale
        for _ in range(40):
            middle = (low + high) / 2
            _, sizes = next(_widths_near(model, math.exp(middle), choice or 1, 0))
            low, high = (middle, high) if count(sizes | fixed) < wanted else (low, middle)
        found = []
        for moved, sizes in _widths_near(model, math.exp(high), choice or 1, _NEAR):
            with contextlib.suppress(UserError):  # widths that a user's own class refuses
                size = count(sizes | fixed)
                nearest = min(nearest or size, size, key=lambda n: abs(n - wanted))
                if (gap := abs(size / wanted - 1)) <= TOLERANCE:
                    found.append((gap + moved / 4, sizes | fixed))
        if found:
            return min(found, key=lambda pair: pair[0])[1]
    raise UserError(
        f"model.parameters={wanted} cannot be met within {TOLERANCE:.0%} with {vocab_size:,} "
        f"tokens (the nearest is {nearest:,}): change it, model.layers or tokenizer.vocab_size"
    )


def _widths_near(
    model: ModelSettings, scale: float, heads: int, reach: int
) -> Iterator[tuple[float, dict[str, object]]]:
    """Each with how far it is from that scale, as a share."""
    stated = {name: getattr(model, name) for name in WIDTHS if getattr(model, name, None)}
    for moves in itertools.product(range(-reach, reach + 1), repeat=len(stated)):
        sizes: dict[str, object] = {}
        moved = 0.0
        for (name, given), move in zip(stated.items(), moves, strict=True):
            unit = heads if name == "hidden_size" else 1
            exact = [scale * width for width in (given if isinstance(given, tuple) else [given])]
            widths = [max(round(width / unit) + move, 1) * unit for width in exact]
            sizes[name] = tuple(widths) if isinstance(given, tuple) else widths[0]
            moved += abs(math.log(sum(widths) / sum(exact)))
        yield moved, sizes
