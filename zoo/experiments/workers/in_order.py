"""A stream of small pieces of work, done on several workers and given back in order."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from data_prep.errors import UserError
from data_prep.progress import Progress
from zoo.experiments.workers.pool import Pool

Work = Callable[[Progress], Any]


def in_order(
    works: Iterable[Work | None], set_up: Work, environments: list[dict[str, str]]
) -> Iterator[Any]:
    """Yield the result of each piece of work, in order. Each worker first does `set_up`.

    Only a few results wait at a time, however much work there is.

    None among the works is a pause: all results so far are given before the next is asked for.
    """
    remaining = iter(works)
    with Pool(environments) as pool:
        for slot in pool.free_slots():
            pool.submit(slot, set_up, Progress())
        for first in remaining:
            if first is not None:
                batch = _up_to_a_pause(first, remaining)
                yield from _results(pool, batch, most_ahead=2 * len(environments))


def _up_to_a_pause(first: Work, rest: Iterator[Work | None]) -> Iterator[Work]:
    yield first
    for work in rest:
        if work is None:
            return
        yield work


def _results(pool: Pool, works: Iterable[Work], most_ahead: int) -> Iterator[Any]:
    waiting = enumerate(works)
    under_way: dict[int, int] = {}  # the number of the work in each slot
    ended: dict[int, Any] = {}  # by number, the results that wait for an earlier one
    ready: list[Any] = []  # yielded only once the workers have their next work
    next_number = 0
    while True:
        free = pool.free_slots() if len(ended) < most_ahead else []
        for slot, (number, work) in zip(free, waiting, strict=False):
            under_way[slot] = number
            pool.submit(slot, work, Progress())
        yield from ready
        if not pool.is_busy:
            return
        slot, result, has_died = pool.next_ended()
        if has_died:
            raise UserError("a worker died, perhaps for want of memory: try --workers 0")
        if slot in under_way:
            ended[under_way.pop(slot)] = result
        ready = []
        while next_number in ended:
            ready.append(ended.pop(next_number))
            next_number += 1
