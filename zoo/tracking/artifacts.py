"""The files that a run shows in MLflow."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from data_prep import cache
from data_prep.tokenizers.pieces import FOREIGN
from zoo.exports.public_tokenizer import save_public_tokenizer
from zoo.reports.comparison_page import without_samples
from zoo.reports.embeddings import Embeddings, has_embeddings
from zoo.reports.explorer import explorer_page
from zoo.store.manifest import own_files
from zoo.store.model_source import ModelSource
from zoo.store.record import write_record
from zoo.store.run import RACE_PAGE, REPORTS, Run
from zoo.terminal.formatting import escape_controls, token_label
from zoo.tracking import kept_back, privacy
from zoo.tracking.connection import Client, transferring
from zoo.tracking.internals import write_directly
from zoo.tracking.lookup import RUN_ARTIFACT
from zoo.tracking.privacy import Sharing

_NOT_COPIED = (".", "checkpoints/", "snapshots/", "mlflow.json", "initial_", f"{REPORTS}/")
_NEIGHBOURS_LISTED = 2000


def upload(client: Client, stored: Any, path: Path) -> None:
    """Add a file, or all that a folder holds, to the artifacts of an MLflow run."""
    write_directly("runs", stored.info.artifact_uri)
    with transferring():
        log = client.log_artifacts if path.is_dir() else client.log_artifact
        log(stored.info.run_id, str(path))


def has_lost_files(client: Client, stored: Any) -> bool:
    """Whether a run that was sent whole has no files left in MLflow, or its model has none."""
    write_directly("runs", stored.info.artifact_uri)
    if has_no_files(client.list_artifacts, stored.info.run_id):
        return True
    model_id = stored.data.tags.get("zoo.model_id")
    return model_id is not None and has_no_files(client.list_logged_model_artifacts, model_id)


def has_no_files(list_files: Callable[[str], list[Any]], owner_id: str) -> bool:
    from mlflow.exceptions import MlflowException

    try:
        return not list_files(owner_id)
    except MlflowException:  # a model that the user deleted, or files that cannot be seen from here
        return False


def log_artifacts(client: Client, stored: Any, run: Run, is_scored: bool, sharing: Sharing) -> None:
    with cache.scratch() as folder:
        _copy_run(run, folder / RUN_ARTIFACT, sharing)
        if run.script_path.exists():
            shutil.copyfile(run.script_path, folder / run.script_path.name)
        _copy_reports(run, folder, sharing)
        tables = _write_results(run, folder, sharing) if is_scored else []
        upload(client, stored, folder)
    if tables:  # as `log_table` would, which cannot be repeated: it appends
        listed = json.loads(stored.data.tags.get("mlflow.loggedArtifacts", "[]"))
        entries = [{"path": table, "type": "table"} for table in tables]
        listed += [entry for entry in entries if entry not in listed]
        client.set_tag(stored.info.run_id, "mlflow.loggedArtifacts", json.dumps(listed))


def _copy_run(run: Run, copy: Path, sharing: Sharing) -> None:
    """Copy the files with which another machine can score, sample and export the run."""
    copy.mkdir()
    for name in {*own_files(run.folder), run.script_path.name}:  # the script even if edited
        is_wanted = not name.startswith(_NOT_COPIED) and not sharing.keeps(name)
        if is_wanted and (run.folder / name).exists():
            shutil.copyfile(run.folder / name, copy / name)
    if sharing.kept_parts:
        absent = kept_back.before_fetching(run.record) or sharing.kept_in_words(run)
        record = privacy.without_quotations(run.record)
        write_record(copy, record.model_copy(update={kept_back.KEY: absent}))
    if not sharing.may_have_text and run.record.tokenizer_kind == FOREIGN:
        save_public_tokenizer(ModelSource.of_run(run).tokenizer, copy)


def _copy_reports(run: Run, folder: Path, sharing: Sharing) -> None:
    for name in sharing.sent_reports:
        shutil.copyfile(run.folder / name, folder / Path(name).name)
    if privacy.RACE_REPORT in sharing.kept_reports:
        page = (run.folder / privacy.RACE_REPORT).read_bytes()
        (folder / RACE_PAGE).write_bytes(without_samples(page))


def _write_results(run: Run, folder: Path, sharing: Sharing) -> list[str]:
    """Write a run's samples and embeddings, and return the names of the files that are tables."""
    tables = {}
    if kept_back.SAMPLES not in sharing.kept_parts:
        tables["samples.json"] = _samples_table(run)
    if run.record.is_neural and kept_back.VOCABULARY not in sharing.kept_parts:
        source = ModelSource.of_run(run)
        if has_embeddings(source):
            embeddings = Embeddings.of(source)
            (folder / "embeddings").mkdir()
            embeddings.write_tables(folder / "embeddings")
            page = explorer_page(embeddings, run.name)
            (folder / "embeddings" / "explorer.html").write_bytes(page.encode())
            tables["embeddings/neighbours.json"] = _neighbours_table(embeddings)
    for name, table in tables.items():
        (folder / name).write_text(json.dumps(table))
    return list(tables)


def _samples_table(run: Run) -> dict[str, object]:
    rows = []
    for sample in run.record.samples:
        prompt = escape_controls(sample["prompt"]) or "(none)"
        rows.append([prompt, escape_controls(sample["continuation"], keep="\n\t")])
    return {"columns": ["prompt", "continuation"], "data": rows}


def _neighbours_table(embeddings: Embeddings) -> dict[str, object]:
    labels = [token_label(label) for label in embeddings.labels]
    nearest = embeddings.graph[0][:_NEIGHBOURS_LISTED]
    rows = [[labels[i], "  ".join(labels[j] for j in row)] for i, row in enumerate(nearest)]
    return {"columns": ["token", "nearest"], "data": rows}
