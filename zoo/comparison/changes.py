"""What each recipe of a series changes from the one before it, in words."""

import itertools
from collections.abc import Mapping, Sequence

from zoo.terminal.formatting import setting_text

FAMILY = "model.family"  # given as if it were a setting


def changes_by_step(steps: Sequence[Mapping[str, object]]) -> list[str]:
    """From each step's settings, by dotted key. The first has nothing to differ from."""
    return ["", *(_change(before, after) for before, after in itertools.pairwise(steps))]


def _change(before: Mapping[str, object], after: Mapping[str, object]) -> str:
    keys = [key for key in after if key in before and after[key] != before[key]]
    parts = []
    if FAMILY in keys:
        parts.append(f"{before[FAMILY]} → {after[FAMILY]}")
        # Where one family leaves a setting open and the other states it, that is no change.
        keys = [key for key in keys if key != FAMILY and None not in (before[key], after[key])]
    parts += [f"{key}={setting_text(after[key], between=',')}" for key in keys]
    return " ".join(parts) or "nothing"
