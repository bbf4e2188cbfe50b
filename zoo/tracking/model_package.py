"""The folder of a logged model: a pyfunc, from a code file, around an export."""

import warnings
from importlib import metadata
from pathlib import Path
from typing import Any

from data_prep import cache, folders
from zoo.serving import quick_model, service

_REQUIREMENTS = "filelock mlflow numpy pandas platformdirs psutil pydantic regex sentencepiece"
_SERVED = Path(__file__).with_name("served_model.py")
# The model carries the code that serves it, so it needs no install of this package.
_PACKAGES = (Path(__file__).parents[1], Path(cache.__file__).parent)
_EXPORT = "artifacts/export"
_NEEDED = {"MLmodel", "conda.yaml", "python_env.yaml", "requirements.txt", _SERVED.name}


def write_package(export: Path, package: Path) -> None:
    import mlflow.pyfunc

    runtime = "onnxruntime" if quick_model.is_in(export) else "tensorflow"
    needed = [*_REQUIREMENTS.split(), runtime]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        mlflow.pyfunc.save_model(
            package,
            python_model=str(_SERVED),
            artifacts={"export": str(export)},
            code_paths=list(map(str, _PACKAGES)),
            pip_requirements=[f"{p}=={metadata.version(p)}" for p in needed],
            signature=_signature(),
        )
    # MLflow adds the user's own pyproject.toml and uv.lock, and whatever lies among the code.
    folders.remove(package, [name for name in folders.files_in(package) if not _is_needed(name)])
    # It also notes where on this machine it took the files from, though it loads its own copies.
    model = mlflow.models.Model.load(package)
    flavor = model.flavors[mlflow.pyfunc.FLAVOR_NAME]
    flavor["model_code_path"] = _SERVED.name
    flavor["artifacts"]["export"]["uri"] = _EXPORT
    model.env_vars = None
    model.save(package / "MLmodel")


def _is_needed(name: str) -> bool:
    is_code = name.startswith("code/") and name.endswith(".py")
    return is_code or name in _NEEDED or name.startswith(f"{_EXPORT}/")


def _signature() -> Any:
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, DataType, ParamSchema, ParamSpec, Schema
    from mlflow.types.schema import Array

    kinds = {str: "string", int: "long", float: "double", bool: "boolean"}
    figures = ("log_probability", "perplexity", "bpb", "bpb_lossy", "unknown_rate")
    text = ColSpec("string", "text")
    tokens = ColSpec("long", "tokens", required=False)
    outputs = [text, tokens, *(ColSpec("double", figure, required=False) for figure in figures)]
    lists = {"words": DataType.string, "probabilities": DataType.double}
    outputs += [ColSpec(Array(kind), name, required=False) for name, kind in lists.items()]
    params = [ParamSpec(key, kinds[type(value)], value) for key, value in service.DEFAULTS.items()]
    return ModelSignature(Schema([text]), Schema(outputs), ParamSchema(params))
