"""The files that a run shows in MLflow."""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

from zoo.insight.embeddings import Embeddings, has_embeddings
from zoo.insight.explorer import explorer_page
from zoo.legible import legible, token_label
from zoo.store.run import Run
from zoo.tracking.connection import Client
from zoo.tracking.lookup import RUN_ARTIFACT

REPORTS = "reports"
_NEIGHBOURS_LISTED = 2000


def log_artifacts(client: Client, stored: Any, run: Run, is_scored: bool) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        # With this copy, another machine can score, sample and export the run.
        leave = shutil.ignore_patterns(".*", "checkpoints", "mlflow.json", "initial_*", REPORTS)
        shutil.copytree(run.folder, folder / RUN_ARTIFACT, ignore=leave)
        for file in [run.script_path, *(run.folder / REPORTS).glob("[!.]*")]:
            if file.exists():
                shutil.copyfile(file, folder / file.name)
        tables = _write_results(run, folder) if is_scored else []
        client.log_artifacts(stored.info.run_id, scratch)
    if tables:  # as `log_table` would, which cannot be repeated: it appends
        listed = json.loads(stored.data.tags.get("mlflow.loggedArtifacts", "[]"))
        listed += [entry for t in tables if (entry := {"path": t, "type": "table"}) not in listed]
        client.set_tag(stored.info.run_id, "mlflow.loggedArtifacts", json.dumps(listed))


def _write_results(run: Run, folder: Path) -> list[str]:
    """Returns the names of the tables among them."""
    samples = [
        [legible(sample["prompt"]) or "(none)", legible(sample["continuation"], keep="\n\t")]
        for sample in run.record.samples
    ]
    tables = {"samples.json": {"columns": ["prompt", "continuation"], "data": samples}}
    if has_embeddings(run):
        embeddings = Embeddings.of(run)
        (folder / "embeddings").mkdir()
        embeddings.write_tables(folder / "embeddings")
        page = explorer_page(embeddings, run.name)
        (folder / "embeddings" / "explorer.html").write_bytes(page.encode())
        labels = [token_label(label) for label in embeddings.labels]
        rows = [
            [label, "  ".join(labels[i] for i in nearest)]
            for label, nearest in zip(
                labels[:_NEIGHBOURS_LISTED], embeddings.graph[0], strict=False
            )
        ]
        tables["embeddings/neighbours.json"] = {"columns": ["token", "nearest"], "data": rows}
    for name, table in tables.items():
        (folder / name).write_text(json.dumps(table))
    return list(tables)
