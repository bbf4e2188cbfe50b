"""Searching the store to the last page, and only in the experiments that zoo has used."""

from collections.abc import Callable, Iterator
from typing import Any

from zoo.tracking.address import LEADERBOARD
from zoo.tracking.connection import Client

LEADERBOARD_TAG = f"mlflow.sharedViewState.{LEADERBOARD}"
_OLDEST_FIRST = "attributes.start_time ASC"


def every(search: Callable[..., Any], *arguments: Any, **options: Any) -> Iterator[Any]:
    """Yield all that one of MLflow's searches finds. A page is fetched only when it is needed."""
    token = None
    while True:
        page = search(*arguments, **options, page_token=token)
        yield from page
        token = page.token
        if not token:
            return


def all_experiments(client: Client, deleted_too: bool) -> list[Any]:
    return list(every(client.search_experiments, _view(deleted_too)))


def our_experiments(client: Client, deleted_too: bool) -> list[Any]:
    """The experiments that zoo has put a run in, which it knows by its tags on them."""
    return [
        experiment
        for experiment in all_experiments(client, deleted_too)
        if any(key.startswith("zoo.") or key == LEADERBOARD_TAG for key in experiment.tags)
    ]


def search(client: Client, condition: str, deleted_too: bool = True) -> list[Any]:
    """The runs of our experiments that meet `condition`, oldest first."""
    ids = [experiment.experiment_id for experiment in our_experiments(client, deleted_too)]
    return search_in(client, ids, condition, deleted_too)


def search_in(
    client: Client, experiment_ids: list[str], condition: str, deleted_too: bool
) -> list[Any]:
    if not experiment_ids:
        return []
    view = _view(deleted_too)
    found = every(client.search_runs, experiment_ids, condition, view, order_by=[_OLDEST_FIRST])
    return list(found)


def _view(deleted_too: bool) -> Any:
    from mlflow.entities import ViewType

    return ViewType.ALL if deleted_too else ViewType.ACTIVE_ONLY
