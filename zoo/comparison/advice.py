"""A ranking in sentences: what a gap means, and what to try next."""

from zoo.comparison.comparability import DOUBT_MARK
from zoo.comparison.improvement import longer_command
from zoo.comparison.ranking import Contender, Ranking, difference

_MOST_COMMANDS = 5


def verdict(first: Contender, second: Contender) -> str | None:
    """Returns a sentence on the gap between two rows, or None if their scores do not compare."""
    gap = difference(first, second)
    if gap is None:
        return None
    if gap.low > 0 or gap.high < 0:
        better, worse = (second, first) if gap.high < 0 else (first, second)
        meaning = f"so {better.label} is better on this text"
        if gap.one_seed:
            meaning += f", unless that is the luck of one seed of {' and '.join(gap.one_seed)}"
        if better.doubts:
            meaning += f", though its score may mislead ({DOUBT_MARK})"
        meaning += "."
        if worse.was_still_improving:
            meaning += f" {worse.label} was still improving."
    else:
        seeds = " and of the seeds" if len(first.runs) + len(second.runs) > 2 else ""
        meaning = f"which could be the luck of the validation text{seeds}, so they are tied."
    return (
        f"{second.label} less {first.label}: {gap.bpb:+.4f} bits per byte "
        f"(95% interval {gap.low:+.4f} to {gap.high:+.4f}), {meaning}"
    )


def advice(ranking: Ranking) -> list[str]:
    """Returns sentences on what the ranks leave out, and how to find it out, most useful first."""
    rows = ranking.best_first
    improving = [one for one in rows if one.was_still_improving and one.results[0].can_resume]
    lines = [
        f"{one.label} was still improving. To give it longer: {longer_command(one.results)}"
        for one in improving[:_MOST_COMMANDS]
    ]
    if more := len(improving[_MOST_COMMANDS:]):
        lines.append(f"`zoo compare RUN` gives that command for the {more:,} others.")
    contested = [one for one in rows if one.has_rivals]
    if one_seed := [one.results[0].record for one in contested if one.lacks_seeds]:
        # An `auto` refuses the flag, and with a mixture it would not train the members anew.
        takes_seeds = any(record.is_neural and not record.auto for record in one_seed)
        way_out = ": --seeds 3 measures this" if takes_seeds else ""
        lines.append(
            f"A model that was trained with one seed may owe its rank to that seed{way_out}."
        )
    if any(len(one.scores) == 2 and one.tied_with for one in contested):
        lines.append("Two seeds can tell only very large gaps from luck: try --seeds 3 or more.")
    if untested := [one.label for one in contested if not one.blocks]:
        lines.append(
            f"Ties were not tested for {', '.join(untested)}, whose valid_blocks.npz is damaged "
            "or not at hand."
        )
    return lines
