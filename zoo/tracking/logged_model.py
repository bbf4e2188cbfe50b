"""Logging and registering a run's model. Like an export, it tells nothing of the user's files."""

import json
import re
from dataclasses import replace
from typing import Any

from data_prep import cache, folders
from data_prep.errors import UserError
from data_prep.word_list import WORD_LIST
from zoo import backend
from zoo.exports.disclosure import disclosure
from zoo.exports.folder import write_model
from zoo.exports.public_record import public_record
from zoo.store.journal import read_journal
from zoo.store.model_source import ModelSource
from zoo.store.record import Record
from zoo.store.run import Run
from zoo.tracking import address, kept_back, labels, metrics
from zoo.tracking.artifacts import has_no_files
from zoo.tracking.connection import Client, Tell, explained, transferring
from zoo.tracking.internals import write_directly
from zoo.tracking.lookup import stored_run
from zoo.tracking.model_package import write_package
from zoo.tracking.ownership import RunLocation
from zoo.tracking.searches import every

_VERSIONS = "mlflow.modelVersions"  # what the logged model's page links to
_WEIGHTS = "zoo.model_weights"
_SCORES = re.compile(r"(valid|test)/(bpb|bpb_lossy|perplexity|unknown_rate)")


def has_a_model_to_log(record: Record) -> bool:
    """Whether a run's model is logged without being asked for.

    A sweep's trials and an `auto`'s losers are not: they are many, and few are ever used.
    """
    if record.sweep or record.is_yardstick:
        return False
    return record.auto is None or record.auto.has_won


def log_model(
    client: Client, stored: Any, run: Run, tell: Tell, may_quote: bool, revive: bool = False
) -> Any:
    """Return the logged model that has the run's present weights, and make it if need be.

    Returns None if it cannot be logged or, without `revive`, if the user has deleted it. Without
    `may_quote`, it lacks the word list and the README, whose example is the model's own writing.
    """
    from mlflow.entities import LoggedModelOutput

    info = stored.info
    tags = stored.data.tags
    digest = cache.file_digest(run.weights_path)
    models = _models_of(client, stored)
    if models is None:
        tell("Models are not logged to this server: they need MLflow 3, and it is older.")
        return None
    known_id = tags.get("zoo.model_id") if tags.get(_WEIGHTS) == digest else None
    ours = (m for m in models if m.model_id == known_id or m.tags.get(_WEIGHTS) == digest)
    model: Any = next(ours, None)
    if not model and known_id and not revive:
        return None
    is_ready = model and model.status == "READY"
    words = ModelSource.of_run(run).words if may_quote else None
    gains_words = model and kept_back.TAG in model.tags and words is not None
    list_files = client.list_logged_model_artifacts
    if not is_ready or gains_words or has_no_files(list_files, model.model_id):
        model = _upload(client, stored, run, model, digest, tell, may_quote)
    if not model:
        return None
    if not model.metrics:
        _describe(client, stored, run, model, words)
    if gains_words:
        _describe_words(client, run, model, words)
    if model.model_id != known_id:
        client.log_outputs(info.run_id, [LoggedModelOutput(model.model_id, run.record.tokens_seen)])
        client.set_tag(info.run_id, "zoo.model_id", model.model_id)
        client.set_tag(info.run_id, _WEIGHTS, digest)
    return model


def check_registry_name(name: str) -> None:
    if not re.fullmatch(r"\w[\w -]{0,99}", name):
        raise UserError(f"a model cannot be registered as {name!r}: use letters, digits, - and _")


def check_registrable(run: Run, name: str) -> None:
    """Refuse a run or a name that cannot be registered. Call it before any text is sent."""
    check_registry_name(name)
    ModelSource.of_run(run).own_weights("to register")


def register(client: Client, run: Run, name: str, tell: Tell) -> None:
    """Put a run's model in the registry, once. The run must have been synced with its text."""
    ours = ModelSource.of_run(run)
    with explained():
        stored = stored_run(client, run)
        if not stored or stored.info.lifecycle_stage == "deleted":
            raise UserError(f"{run.name} is not in MLflow, or is deleted there: restore it first")
        if original := RunLocation.of(run).original(stored):
            raise UserError(f"{run.name} is a copy of {original.handle}: register that run")
        model = log_model(client, stored, run, tell, may_quote=True, revive=True)
        if not model:
            raise UserError(f"{run.name} has no model in MLflow to register: see above")
        condition = f"name = '{name}'"
        if not list(every(client.search_registered_models, condition)):
            client.create_registered_model(name)
        # A registry that is kept apart cannot look a model's id up.
        is_apart = address.registry_uri() != address.tracking_uri()
        source = model.artifact_location if is_apart else f"models:/{model.model_id}"
        same = [v for v in every(client.search_model_versions, condition) if v.source == source]
        if same:
            version = same[0]
        else:
            version = client.create_model_version(
                name,
                source,
                stored.info.run_id,
                description=labels.model_description(public_record(run.record), ours.words),
                model_id=None if is_apart else model.model_id,
            )
        listed = json.loads(model.tags.get(_VERSIONS, "[]"))
        if (name, str(version.version)) not in [(v["name"], str(v["version"])) for v in listed]:
            listed.append({"name": name, "version": version.version})
            client.set_logged_model_tags(model.model_id, {_VERSIONS: json.dumps(listed)})
    tell(disclosure(run.record, ours.words))
    tell(f"Registered {run.name} as models:/{name}/{version.version}")


def _models_of(client: Client, stored: Any) -> list[Any] | None:
    """The models that are logged for an MLflow run, or None if the server is too old for them."""
    from mlflow.exceptions import MlflowException

    condition = f"source_run_id = '{stored.info.run_id}'"
    try:
        return list(every(client.search_logged_models, [stored.info.experiment_id], condition))
    except MlflowException as error:
        if error.error_code != "ENDPOINT_NOT_FOUND":
            raise
    return None


def _upload(
    client: Client, stored: Any, run: Run, unfinished: Any, digest: str, tell: Tell, may_quote: bool
) -> Any:
    """Export the run's model, and send it as a new logged model or into `unfinished`."""
    if not backend.is_installed("tensorflow"):
        tell("The model is not logged to MLflow: a SavedModel needs TensorFlow.")
        return None
    info = stored.info
    tags = stored.data.tags
    name = re.sub(r"[^\w-]+", "-", run.name)
    if tags.get(_WEIGHTS, digest) != digest or "zoo.replaces" in tags:
        name += f"-step-{run.record.steps}"  # the earlier model stays, as it may be in use
    with cache.scratch() as scratch:
        export = scratch / "export"
        package = scratch / "model"
        export.mkdir()
        try:
            write_model(ModelSource.of_run(run), export, "savedmodel", "to_serve")
        except UserError as error:
            tell(f"The model is not logged to MLflow: {error}")
            return None
        if not may_quote:
            folders.remove(export, [WORD_LIST, "README.md"])
        write_package(export, package)
        model = unfinished or client.create_logged_model(
            info.experiment_id, name, info.run_id, {_WEIGHTS: digest}
        )
        if not may_quote:
            client.set_logged_model_tags(model.model_id, {kept_back.TAG: kept_back.WORDS})
        write_directly("logged_models", model.artifact_location)
        with transferring():
            client.log_model_artifacts(model.model_id, str(package))
    return client.finalize_logged_model(model.model_id, "READY")


def _describe_words(client: Client, run: Run, model: Any, words: list[str] | None) -> None:
    """Say that the model now has its word list, unless the user has edited its description."""
    record = public_record(run.record)
    if model.tags.get("mlflow.note.content") == labels.model_description(record, None):
        client.set_logged_model_tags(model.model_id, labels.model_tags(record, words))
    client.delete_logged_model_tag(model.model_id, kept_back.TAG)


def _describe(client: Client, stored: Any, run: Run, model: Any, words: list[str] | None) -> None:
    """Give the model what the Models page ranks and filters by."""
    record = public_record(run.record)
    if not model.params:
        client.log_model_params(model.model_id, labels.params(record))
    if "mlflow.note.content" not in model.tags:
        client.set_logged_model_tags(model.model_id, labels.model_tags(record, words))
    # These are the run's own last points, so sending them again adds none to its curves.
    last = {key: entry for entry in read_journal(run.journal_path)[0] for key in entry.metrics}
    scores = [
        replace(entry, metrics={key: entry.metrics[key]})
        for key, entry in last.items()
        if _SCORES.fullmatch(key)
    ]
    metrics.send_entries(client, stored, [*scores, metrics.sizes(run)], model_id=model.model_id)
