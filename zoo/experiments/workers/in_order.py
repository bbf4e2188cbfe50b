"""A stream of small pieces of work, done on several workers and given back in order."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from data_prep.errors import UserError
from data_prep.progress import Progress
from zoo.experiments.workers.pool import Pool

Work = Callable[[Progress], Any]


def in_order(
    works: Iterable[Work | None], set_up: Work, environments: list[dict[str, str]]
) -> Iterator[Any]:
    """Each worker first does `set_up`. Only a few results wait, however many works there are.

    None among the works is a pause: all results so far are given before the next is asked for.
    """
    works = iter(works)
    with Pool(environments) as pool:
        for place in pool.free_places():
            pool.give(place, set_up, Progress())
        for first in filter(None, works):
            up_to_a_pause = itertools.chain([first], iter(lambda: next(works, None), None))
            yield from _results(pool, up_to_a_pause, most_ahead=2 * len(environments))


def _results(pool: Pool, works: Iterable[Work], most_ahead: int) -> Iterator[Any]:
    waiting, ended, under_way = enumerate(works), dict[int, Any](), dict[int, int]()
    due, ready = 0, list[Any]()
    while True:
        free = pool.free_places() if len(ended) < most_ahead else []
        for place, (number, work) in zip(free, waiting, strict=False):
            under_way[place] = number
            pool.give(place, work, Progress())
        yield from ready
        if not pool.is_busy:
            return
        place, result, has_died = pool.next_ended()
        if has_died:
            raise UserError("a worker died, perhaps for want of memory: try --workers 0")
        if place in under_way:
            ended[under_way.pop(place)] = result
        ready = []
        while due in ended:
            ready.append(ended.pop(due))
            due += 1
