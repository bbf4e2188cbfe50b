"""What the page of an `auto` says about its outcome, which the ranking alone does not show."""

from collections.abc import Sequence

from data_prep.errors import listed
from zoo.comparison.improvement import was_still_improving
from zoo.store.auto_status import is_too_large
from zoo.store.results import Results
from zoo.store.run import Run

_LONGER = 4  # times the budget


def remarks(winner: Run, runs: Sequence[Run], minutes: float) -> list[str]:
    lines = [f"The winner is {winner.name}."]
    if too_large := [run.name for run in runs if is_too_large(run)]:
        lines.append(f"Too large to win: {listed(too_large)}.")
    networks = [run.results() for run in runs if run.record.is_neural]
    longer = f"Run the command again with train.minutes={_LONGER * minutes:g} to give them longer."
    if not networks:
        lines.append(
            "No network was trained, so the ranking says nothing of how one would do. The time, "
            "the text or the size was too small for one: the command said which."
        )
    elif short := [one.name for one in networks if _lacked_time(one)]:
        lines.append(
            f"The budget was too short for the networks: time ran out on {listed(short)}, so "
            f"their ranks are not the best that they can do. {longer}"
        )
    return lines


def _lacked_time(network: Results) -> bool:
    """Whether the network was cut off, read less than the whole text, or was still improving."""
    if network.status == "finished":
        return network.passes < 1 or bool(was_still_improving(network))
    return network.status == "stopped"
