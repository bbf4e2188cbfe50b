"""Which MLflow store is meant, and the links into its UI. Imports no MLflow."""

import contextlib
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import psutil

DATABASE = Path("mlflow.db")
UI_NOTE = Path("mlflow.db.ui")  # where a running `zoo ui` says which port it got
DEFAULT_PORT = 5000
LEADERBOARD = "zoo-leaderboard"
# Without this, a fresh browser opens an empty page about generative AI.
_WORKFLOW = "workflowType=machine_learning"


def chosen_uri() -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def store_name() -> str:
    """The store as it may be shown or saved: without a password."""
    parts = urlsplit(chosen_uri() or str(DATABASE))
    return parts.geturl().replace(parts.netloc, parts.netloc.rpartition("@")[2], 1).rstrip("/")


def has_store() -> bool:
    return bool(chosen_uri()) or DATABASE.exists()


def is_server() -> bool:
    return store_name().startswith(("http://", "https://"))


def running_ui() -> str | None:
    if is_server():
        return store_name()
    with contextlib.suppress(KeyError, OSError, ValueError, psutil.Error):
        note = json.loads(UI_NOTE.read_bytes())
        if psutil.Process(note["pid"]).cwd() == os.getcwd():
            return f"http://127.0.0.1:{int(note['port'])}"
    return None


def leaderboard_url(experiment_id: str | None) -> str:
    if experiment_id is None:
        return _url(f"experiments?{_WORKFLOW}")
    return _url(f"experiments/{experiment_id}/runs?{_WORKFLOW}&viewStateShareKey={LEADERBOARD}")


def run_url(link: Mapping[str, Any], tab: str = "") -> str:
    return _url(f"experiments/{link['experiment_id']}/runs/{link['run_id']}{tab}?{_WORKFLOW}")


def comparison_url(links: Sequence[Mapping[str, Any]]) -> str:
    runs, experiments = (
        quote(json.dumps(list(dict.fromkeys(link[key] for link in links)), separators=(",", ":")))
        for key in ("run_id", "experiment_id")
    )
    return _url(f"compare-runs?runs={runs}&experiments={experiments}&{_WORKFLOW}")


def _url(route: str) -> str:
    return f"{running_ui() or f'http://127.0.0.1:{DEFAULT_PORT}'}/#/{route}"
