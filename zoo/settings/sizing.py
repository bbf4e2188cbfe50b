"""Finding the widths that give a model so many parameters."""

import contextlib
import itertools
import math
from collections.abc import Iterator, Sequence

from data_prep.errors import UserError
from zoo.settings.model import ModelSettings

TOLERANCE = 0.03
WIDTHS = ("hidden_size", "embedding_size")
_NEAR = 12  # how far from its share of the scale a width may be moved


def sized_fields(model: ModelSettings) -> list[str]:
    """The names of the fields that `model.parameters` may change."""
    if not model.wanted_parameters():
        return []
    return [name for name in (*WIDTHS, "heads") if getattr(model, name, None)]


def sizes_for(model: ModelSettings, vocab_size: int) -> dict[str, object]:
    """Find the sizes that give a model the parameters that it asks for, if it asks for any.

    The widths are scaled together. The heads change only if no width of whole heads will do.
    """
    wanted = model.wanted_parameters()
    if not wanted:
        return {}

    def count(sizes: dict[str, object]) -> int:
        return sum(model.changed(sizes).parameters_by_layer(vocab_size).values())

    nearest = 0
    for heads in _heads_to_try(model):
        fixed: dict[str, object] = {"heads": heads} if heads else {}
        low, high = -12.0, 12.0  # logarithms of the scale, which is found by bisection
        for _ in range(40):
            middle = (low + high) / 2
            _, sizes = next(_widths_near(model, math.exp(middle), heads or 1, reach=0))
            if count(sizes | fixed) < wanted:
                low = middle
            else:
                high = middle
        found = []
        for moved, sizes in _widths_near(model, math.exp(high), heads or 1, reach=_NEAR):
            with contextlib.suppress(UserError):  # widths that a user's own class refuses
                size = count(sizes | fixed)
                nearest = min(nearest or size, size, key=lambda n: abs(n - wanted))
                gap = abs(size / wanted - 1)
                if gap <= TOLERANCE:
                    found.append((gap + moved / 4, sizes | fixed))
        if found:
            return min(found, key=lambda pair: pair[0])[1]
    raise UserError(
        f"model.parameters={wanted} cannot be met within {TOLERANCE:.0%} with {vocab_size:,} "
        f"tokens (the nearest is {nearest:,}): change it, model.layers or tokenizer.vocab_size"
    )


def _heads_to_try(model: ModelSettings) -> Sequence[int | None]:
    """Numbers of heads, nearest to the model's own first. A model without heads has only None."""
    heads: int = getattr(model, "heads", 0)
    if not heads:
        return [None]
    return sorted(range(1, 2 * heads + 1), key=lambda n: abs(n - heads))


def _widths_near(
    model: ModelSettings, scale: float, heads: int, reach: int
) -> Iterator[tuple[float, dict[str, object]]]:
    """Yield the widths within `reach` steps of that scale, each after its relative distance."""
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
