"""The files that a run shows in MLflow."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from data_prep import cache
from zoo.formatting import escape_controls, token_label
from zoo.reports.embeddings import Embeddings, has_embeddings
from zoo.reports.explorer import explorer_page
from zoo.store.manifest import own_files, own_reports
from zoo.store.model_source import ModelSource
from zoo.store.run import REPORTS, Run
from zoo.tracking.connection import Client, transferring
from zoo.tracking.internals import write_directly
from zoo.tracking.lookup import RUN_ARTIFACT

_NOT_COPIED = (".", "checkpoints/", "snapshots/", "mlflow.json", "initial_", f"{REPORTS}/")
_NEIGHBOURS_LISTED = 2000


def reports_of(run: Run) -> list[str]:
    return own_reports(run.folder)


def upload(client: Client, stored: Any, path: Path) -> None:
    """A file, or what a folder holds."""
    write_directly("runs", stored.info.artifact_uri)
    with transferring():
        log = client.log_artifacts if path.is_dir() else client.log_artifact
        log(stored.info.run_id, str(path))


def has_lost_files(client: Client, stored: Any) -> bool:
    """Whether a run that was sent whole has none left, or its logged model has none."""
    write_directly("runs", stored.info.artifact_uri)
    model_id = stored.data.tags.get("zoo.model_id")
    return are_gone(client.list_artifacts, stored.info.run_id) or (
        model_id is not None and are_gone(client.list_logged_model_artifacts, model_id)
    )


def are_gone(list_files: Callable[[str], list[Any]], owner_id: str) -> bool:
    from mlflow.exceptions import MlflowException

    try:
        return not list_files(owner_id)
    except MlflowException:  # a model that the user deleted, or files that cannot be seen from here
        return False


def log_artifacts(client: Client, stored: Any, run: Run, is_scored: bool) -> None:
    with cache.scratch() as folder:
        # With this copy, another machine can score, sample and export the run.
        (folder / RUN_ARTIFACT).mkdir()
        for name in {*own_files(run.folder), run.script_path.name}:  # the script even if edited
            if not name.startswith(_NOT_COPIED) and (run.folder / name).exists():
                shutil.copyfile(run.folder / name, folder / RUN_ARTIFACT / name)
        for file in [run.script_path, *(run.folder / name for name in reports_of(run))]:
            if file.exists():
                shutil.copyfile(file, folder / file.name)
        tables = _write_results(run, folder) if is_scored else []
        upload(client, stored, folder)
    if tables:  # as `log_table` would, which cannot be repeated: it appends
        listed = json.loads(stored.data.tags.get("mlflow.loggedArtifacts", "[]"))
        listed += [entry for t in tables if (entry := {"path": t, "type": "table"}) not in listed]
        client.set_tag(stored.info.run_id, "mlflow.loggedArtifacts", json.dumps(listed))


def _write_results(run: Run, folder: Path) -> list[str]:
    """Returns the names of the tables among them."""
    samples = [
        [escape_controls(s["prompt"]) or "(none)", escape_controls(s["continuation"], keep="\n\t")]
        for s in run.record.samples
    ]
    tables = {"samples.json": {"columns": ["prompt", "continuation"], "data": samples}}
    if run.record.is_trained and has_embeddings(source := ModelSource.of_run(run)):
        embeddings = Embeddings.of(source)
        (folder / "embeddings").mkdir()
        embeddings.write_tables(folder / "embeddings")
        page = explorer_page(embeddings, run.name)
        (folder / "embeddings" / "explorer.html").write_bytes(page.encode())
        labels = [token_label(label) for label in embeddings.labels]
        nearest = embeddings.graph[0][:_NEIGHBOURS_LISTED]
        rows = [[labels[i], "  ".join(labels[j] for j in row)] for i, row in enumerate(nearest)]
        tables["embeddings/neighbours.json"] = {"columns": ["token", "nearest"], "data": rows}
    for name, table in tables.items():
        (folder / name).write_text(json.dumps(table))
    return list(tables)
