"""Which MLflow store is meant, and the links into its UI. Imports no MLflow."""

import contextlib
import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote, urlsplit

import psutil

if TYPE_CHECKING:
    from zoo.store.run import Run

DATABASE = Path("mlflow.db")
UI_NOTE = Path("mlflow.db.ui")  # where a running `zoo ui` says which port it got
DEFAULT_PORT = 5000
PROXIED = "mlflow-artifacts:/"  # begins the address of files that a server keeps
LEADERBOARD = "zoo-leaderboard"
# Without this, a fresh browser opens an empty page about generative AI.
_WORKFLOW = "workflowType=machine_learning"


def chosen_uri() -> str | None:
    """The store that the user has named in MLFLOW_TRACKING_URI, if any."""
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def tracking_uri() -> str:
    # Relative, since a folder's name may hold characters that a database URL cannot.
    return chosen_uri() or f"sqlite:///{DATABASE}"


def registry_uri() -> str:
    return os.environ.get("MLFLOW_REGISTRY_URI") or tracking_uri()


def store_name() -> str:
    """The store as it may be shown or saved: without a password."""
    parts = urlsplit(chosen_uri() or str(DATABASE))
    return parts.geturl().replace(parts.netloc, parts.netloc.rpartition("@")[2], 1).rstrip("/")


def sqlite_file(uri: str) -> Path | None:
    match = re.fullmatch(r"sqlite[\w+]*:///(?!file:|:memory:)([^?]+)(\?.*)?", uri)
    return Path(unquote(match[1])) if match else None


def has_store() -> bool:
    """Whether the store exists. It is False only if connecting would create one."""
    file = sqlite_file(tracking_uri())
    return file is None or (os.path.isfile(file) and file.stat().st_size > 0)


def is_server() -> bool:
    return store_name().startswith(("http://", "https://"))


def is_databricks() -> bool:
    return store_name().startswith("databricks")


def ui_note() -> dict[str, int]:
    """The pid and port that the last `zoo ui` noted, or an empty dict if there is no such note.

    Its "is_here" says whether that server keeps everything in the working folder.
    """
    try:
        note = json.loads(UI_NOTE.read_bytes())
        is_here = int(note.get("is_here", False))
        return {"pid": int(note["pid"]), "port": int(note["port"]), "is_here": is_here}
    except (AttributeError, KeyError, OSError, TypeError, ValueError):
        return {}


def running_ui() -> str | None:
    """The address of a UI that shows the store, if one is running."""
    return store_name() if is_server() else _own_ui()


def is_database_here() -> bool:
    """Whether the database is in the working folder, opened directly or through its `zoo ui`."""
    if is_server():
        is_own = store_name().replace("//localhost:", "//127.0.0.1:", 1) == _own_ui()
        return is_own and bool(ui_note().get("is_here"))
    file = sqlite_file(tracking_uri())
    return file is not None and _is_here(file)


def are_files_here(location: str) -> bool:
    """Whether an artifact location is in the working folder.

    A database that is here may still name a location that is anywhere.
    """
    if re.match(rf"{PROXIED}\d", location):  # with no host, so `zoo ui` keeps them
        return _is_here(Path("mlartifacts", location.removeprefix(PROXIED)))
    if location.startswith("file:///"):
        from urllib.request import url2pathname

        return _is_here(Path(url2pathname(location.removeprefix("file://"))))
    has_scheme = re.match(r"[A-Za-z][\w+.-]+:", location)  # one letter is a drive of Windows
    return not has_scheme and _is_here(Path(location))


def _is_here(path: Path) -> bool:
    return path.resolve().is_relative_to(Path.cwd().resolve())


def _own_ui() -> str | None:
    """The address of the `zoo ui` that was started in this folder, if it is still running."""
    with contextlib.suppress(KeyError, ValueError, psutil.Error):
        note = ui_note()
        if psutil.Process(note["pid"]).cwd() == os.getcwd():
            return f"http://127.0.0.1:{note['port']}"
    return None


def was_sent(run: "Run") -> bool:
    return run.mlflow_link.get("store") == store_name()


def is_shown(run: "Run") -> bool:
    """Whether a link would open on the run as it now is, as far as the last sync can tell."""
    link = run.mlflow_link
    size = run.journal_path.stat().st_size if run.journal_path.exists() else 0
    is_current = link.get("journal_bytes", size) == size or run.record.status == "running"
    is_there = was_sent(run) and not link.get("deleted")
    return is_there and is_current and not is_databricks()  # whose pages have other addresses


def leaderboard_url(experiment_id: str | None) -> str:
    if experiment_id is None:
        return _url(f"experiments?{_WORKFLOW}")
    return _url(f"experiments/{experiment_id}/runs?{_WORKFLOW}&viewStateShareKey={LEADERBOARD}")


def link_to(stored: Any) -> dict[str, str]:
    """The ids by which an MLflow run is found again, as a run's mlflow.json keeps them."""
    return {"experiment_id": stored.info.experiment_id, "run_id": stored.info.run_id}


def run_url(link: Mapping[str, Any], tab: str = "") -> str:
    return _url(run_route(link, tab))


def run_route(link: Mapping[str, Any], tab: str = "") -> str:
    return f"experiments/{link['experiment_id']}/runs/{link['run_id']}{tab}?{_WORKFLOW}"


def comparison_urls(runs: Sequence["Run"]) -> dict[str, str]:
    """The addresses of the pages that set `runs` side by side, keyed by what each shows."""
    from zoo.comparison.comparability import group_of

    ids = list(dict.fromkeys(run.mlflow_link["run_id"] for run in runs))
    experiments = list(dict.fromkeys(run.mlflow_link["experiment_id"] for run in runs))
    urls = {}
    is_one_group = len({group_of(run.record) for run in runs}) == 1
    metric = group_of(runs[0].record).metric
    final = f"valid/{metric}"
    checked = f"valid/latest_{metric}"
    if is_one_group and any(len(run.results().curve(checked)[0]) > 1 for run in runs):
        keys = [checked, final]  # a counted model has only the latter, as one point
        query = _query(runs=ids, experiments=experiments, metric=checked, plot_metric_keys=keys)
        urls["curves"] = _url(f"metric?{query}&x_axis=step&show_point=true&{_WORKFLOW}")
    elif len(experiments) == 1:  # that page draws nothing where there are only single points
        urls["leaderboard"] = leaderboard_url(experiments[0])
    # The UI keeps a filter for each list of experiments. With one named twice, its own list of
    # runs stays unfiltered. In any order but by date, a sweep's trials are not folded away.
    if len(experiments) == 1:
        experiments = [experiments[0], experiments[0]]
    table = _query(experiments=experiments)
    chosen = quote(f"attributes.run_id IN ({','.join(map(repr, ids))})")
    order = f"orderByKey={quote(f'metrics.`{final}`')}&orderByAsc=true"
    view = f"searchFilter={chosen}&{order}&compareRunsMode=ARTIFACT&{_WORKFLOW}"
    urls["samples"] = _url(f"compare-experiments/s?{table}&{view}")
    return urls


def _query(**values: object) -> str:
    return "&".join(
        f"{key}={quote(json.dumps(value, separators=(',', ':')), safe='')}"
        for key, value in values.items()
    )


def _url(route: str) -> str:
    server = running_ui() or f"http://127.0.0.1:{DEFAULT_PORT}"
    return f"{server}/#/{route}"
