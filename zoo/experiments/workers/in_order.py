"""A stream of small pieces of work, done on several workers and given back in order."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from data_prep.errors import UserError
from data_prep.progress import Progress
from zoo.experiments.workers.pool import Pool

Work = Callable[[Progress], Any]


def in_order(
    works: Iterable[Work], set_up: Work, environments: list[dict[str, str]]
) -> Iterator[Any]:
    """Each worker first does `set_up`. Only a few results wait, however many works there are."""
    waiting, ended, under_way = enumerate(works), dict[int, Any](), dict[int, int]()
    due, most_ahead = 0, 2 * len(environments)
    with Pool(environments) as pool:
        for place in pool.free_places():
            pool.give(place, set_up, Progress())
        while pool.is_busy:
            place, result, has_died = pool.next_ended()
            if has_died:
                raise UserError("a worker died, perhaps for want of memory: try --workers 0")
            if place in under_way:
                ended[under_way.pop(place)] = result
            ready = []
            while due in ended:
                ready.append(ended.pop(due))
                due += 1
            free = pool.free_places() if len(ended) < most_ahead else []
            for place, (number, work) in zip(free, waiting, strict=False):
                under_way[place] = number
                pool.give(place, work, Progress())
            yield from ready
