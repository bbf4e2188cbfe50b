"""A run's model in MLflow: a pyfunc, from a code file, around the SavedModel and tokenizer."""

import re
import tempfile
import warnings
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any

from data_prep import cache
from data_prep.errors import UserError
from zoo import backend
from zoo.serving import service
from zoo.serving.exports.folder import write_model
from zoo.store.run import Run
from zoo.tracking.connection import Client, explained
from zoo.tracking.lookup import stored_run

_REQUIREMENTS = "filelock mlflow numpy pandas platformdirs pydantic sentencepiece tensorflow"


def log_model(client: Client, stored: Any, run: Run, tell: Callable[[str], None]) -> str | None:
    """The id of the logged model with the run's present weights, made if there is none."""
    from mlflow.entities import LoggedModelOutput

    info, digest = stored.info, cache.file_digest(run.weights_path)
    if stored.data.tags.get("zoo.model_weights") == digest:
        return str(stored.data.tags["zoo.model_id"])
    if not backend.is_installed("tensorflow"):
        tell("The model is not logged to MLflow: a SavedModel needs TensorFlow.")
        return None
    with tempfile.TemporaryDirectory() as scratch:
        export, package = Path(scratch, "export"), Path(scratch, "model")
        export.mkdir()
        try:
            write_model(run, export, "savedmodel")
        except UserError as error:
            tell(f"The model is not logged to MLflow: {error}")
            return None
        _package(export, package)
        name = re.sub(r"[^\w-]+", "-", run.name)
        model_id = client.create_logged_model(info.experiment_id, name, info.run_id).model_id
        client.log_model_artifacts(model_id, str(package))
    client.finalize_logged_model(model_id, "READY")
    client.log_outputs(info.run_id, [LoggedModelOutput(model_id, run.record.tokens_seen)])
    client.set_tag(info.run_id, "zoo.model_id", model_id)
    client.set_tag(info.run_id, "zoo.model_weights", digest)
    return str(model_id)


def check_registry_name(name: str) -> None:
    if not re.fullmatch(r"\w[\w -]{0,99}", name):
        raise UserError(f"a model cannot be registered as {name!r}: use letters, digits, - and _")


def register(client: Client, run: Run, name: str, tell: Callable[[str], None]) -> str:
    """Put a synced run's model in the registry, once, and return its address there."""
    check_registry_name(name)
    run.weights(only="bias")  # says why, if there are none
    with explained():
        stored = stored_run(client, run)
        model_id = stored and log_model(client, stored, run, tell)
        if not stored or not model_id:
            raise UserError(f"{run.name} has no model in MLflow to register: see above")
        if not client.search_registered_models(f"name = '{name}'"):
            client.create_registered_model(name)
        source = f"models:/{model_id}"
        same = [v for v in client.search_model_versions(f"name = '{name}'") if v.source == source]
        if not same:
            same = [
                client.create_model_version(name, source, stored.info.run_id, model_id=model_id)
            ]
        return f"models:/{name}/{same[0].version}"


def _package(export: Path, package: Path) -> None:
    import mlflow.pyfunc
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema

    kinds = {str: "string", int: "long", float: "double", bool: "boolean"}
    figures = ("log_probability", "perplexity", "bpb", "bpb_lossy", "unknown_rate")
    signature = ModelSignature(
        Schema([ColSpec("string", "text")]),
        Schema(
            [
                ColSpec("string", "text"),
                ColSpec("long", "tokens", required=False),
                *(ColSpec("double", figure, required=False) for figure in figures),
            ]
        ),
        ParamSchema([ParamSpec(k, kinds[type(v)], v) for k, v in service.DEFAULTS.items()]),
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        mlflow.pyfunc.save_model(
            package,
            python_model=str(Path(__file__).with_name("served_model.py")),
            artifacts={"export": str(export)},
            # The model carries the code that serves it, so it needs no install of this package.
            code_paths=[str(Path(__file__).parents[1]), str(Path(cache.__file__).parent)],
            pip_requirements=[f"{p}=={metadata.version(p)}" for p in _REQUIREMENTS.split()],
            signature=signature,
        )
