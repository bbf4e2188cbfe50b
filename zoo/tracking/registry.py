"""Putting a run's logged model in MLflow's model registry."""

import json

from data_prep.errors import UserError
from zoo.exports.disclosure import disclosure
from zoo.exports.public_record import public_record
from zoo.store.model_source import ModelSource
from zoo.store.run import Run
from zoo.tracking import labels
from zoo.tracking.connection import Client, Tell, registry_uri, tracking_uri
from zoo.tracking.failures import explained
from zoo.tracking.logged_model import check_registry_name, log_model
from zoo.tracking.lookup import stored_run
from zoo.tracking.ownership import RunLocation

_VERSIONS = "mlflow.modelVersions"  # what the logged model's page links to


def register(client: Client, run: Run, name: str, tell: Tell) -> str:
    """Put a synced run's model in the registry, once, and return its address there."""
    check_registry_name(name)
    ModelSource.of_run(run).own_weights("to register")
    with explained():
        stored = stored_run(client, run)
        if not stored or stored.info.lifecycle_stage == "deleted":
            raise UserError(f"{run.name} is not in MLflow, or is deleted there: restore it first")
        if original := RunLocation.of(run).original(stored):
            raise UserError(f"{run.name} is a copy of {original.handle}: register that run")
        model = log_model(client, stored, run, tell, revive=True)
        if not model:
            raise UserError(f"{run.name} has no model in MLflow to register: see above")
        if not client.search_registered_models(f"name = '{name}'"):
            client.create_registered_model(name)
        # A registry that is kept apart cannot look a model's id up.
        is_apart = registry_uri() != tracking_uri()
        source = model.artifact_location if is_apart else f"models:/{model.model_id}"
        same = [v for v in client.search_model_versions(f"name = '{name}'") if v.source == source]
        version = next(iter(same), None) or client.create_model_version(
            name,
            source,
            stored.info.run_id,
            description=labels.model_description(public_record(run.record)),
            model_id=None if is_apart else model.model_id,
        )
        listed = json.loads(model.tags.get(_VERSIONS, "[]"))
        if (name, str(version.version)) not in [(v["name"], str(v["version"])) for v in listed]:
            listed.append({"name": name, "version": version.version})
            client.set_logged_model_tags(model.model_id, {_VERSIONS: json.dumps(listed)})
        tell(disclosure(run.record))
        return f"models:/{name}/{version.version}"
