"""Finding and running recipe scripts."""

import ast
import importlib.util
import sys
import traceback
import types
import uuid
from dataclasses import dataclass
from pathlib import Path

from data_prep.errors import UserError
from zoo.backend.native_logs import muted_but_for_python
from zoo.settings.base import unknown
from zoo.settings.model import model_in_file
from zoo.settings.recipe import Recipe
from zoo.settings.text_rule import open_keys

AUTO = "auto"  # no script, but a way of choosing among them
SCRIPT_MODULE = "zoo_script_"
ROUNDING_KEY = "train.precision"  # the one key that a run may change and keep its target


@dataclass(frozen=True)
class Script:
    name: str
    recipe: Recipe
    source: bytes | None = None
    description: str = ""


def recipes_folder() -> Path:
    spec = importlib.util.find_spec("zoo_recipes")
    if spec is None or spec.origin is None:
        raise UserError("the recipes are not installed: run `pip install .` in the project")
    return Path(spec.origin).parent


def built_in_paths() -> dict[str, Path]:
    paths = recipes_folder().glob("[a-z]*.py")
    return dict(sorted((path.stem.replace("_", "-"), path) for path in paths))


def find_script(name: str) -> Path:
    """A built-in recipe's file by name, or else the script at that path."""
    paths = built_in_paths()
    if name in paths:
        return paths[name]
    if name == AUTO:
        raise UserError(
            "auto trains several recipes of its own choice, so it stands alone in `zoo run auto`: "
            "name a recipe here, such as lstm"
        )
    if Path(name).is_file():
        return Path(name)
    if name.startswith("zoo:"):
        raise UserError(f"{name} is no recipe: to fine-tune it, use `zoo run lstm --from {name}`")
    raise unknown("recipe", name, [*paths, AUTO], "`zoo ls` lists them, or give a script's path")


def load_script(name: str) -> Script:
    if model := model_in_file(name):
        return Script(Path(name).name.partition(".")[0], Recipe(model=model))
    path = find_script(name)
    source = path.read_bytes()
    recipe = getattr(execute(source, path), "recipe", None)
    if not isinstance(recipe, Recipe):
        raise UserError(
            f"{path} must set `recipe = zoo.Recipe(...)`: start from `zoo cp lstm FILE`"
        )
    summary = (ast.get_docstring(ast.parse(source)) or "").partition("\n")[0]
    return Script(name if name in built_in_paths() else path.stem, recipe, source, summary)


def looks_like_a_recipe(path: Path) -> bool:
    """Whether it is a Python script that imports zoo and sets `recipe`. Nothing is run."""
    try:
        nodes = list(ast.walk(ast.parse(path.read_bytes()))) if path.suffix == ".py" else []
    except (OSError, RecursionError, SyntaxError, ValueError):
        return False
    modules = [node.name for node in nodes if isinstance(node, ast.alias)]
    modules += [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
    return any(module.partition(".")[0] in ("zoo", "zoo_recipes") for module in modules) and any(
        isinstance(node, ast.Name) and node.id == "recipe" and isinstance(node.ctx, ast.Store)
        for node in nodes
    )


def is_from_a_script(thing: type | types.FunctionType) -> bool:
    return (thing.__module__ or "").startswith(SCRIPT_MODULE)


def source_of(module: types.ModuleType) -> bytes:
    """Of one that `execute` made. Its file may have been edited since."""
    return bytes(module.__zoo_source__)


def execute(source: bytes, path: Path) -> types.ModuleType:
    module = types.ModuleType(SCRIPT_MODULE + uuid.uuid4().hex)
    vars(module).update(__file__=str(path), __zoo_source__=source)
    sys.modules[module.__name__] = module  # pydantic and Keras look classes up by module
    try:
        with muted_but_for_python():
            exec(compile(source, path, "exec"), module.__dict__)
    except Exception as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
        line = frames[-1].lineno if frames else getattr(error, "lineno", None)
        kind = "" if isinstance(error, UserError) else f"{type(error).__name__}: "
        hint = (
            "" if path.suffix == ".py" else " (a recipe is a Python script; text goes after --text)"
        )
        raise UserError(f"{path}, line {line}: {kind}{error}{hint}") from error
    return module


def is_as_stated(script: Script, recipe: Recipe) -> bool:
    """Whether `recipe` is the one that its target was stated for, and not an edited copy."""
    is_same = _is_same(recipe, script.recipe) and open_keys(recipe) == open_keys(script.recipe)
    if not is_same or recipe.target is None:
        return False
    originals = (load_script(name).recipe for name in built_in_paths())
    sharing = [original for original in originals if _figure(original) == _figure(recipe)]
    return not sharing or any(_is_same(recipe, original) for original in sharing)


def _is_same(recipe: Recipe, stated: Recipe) -> bool:
    if recipe.has_key(ROUNDING_KEY) and stated.has_key(ROUNDING_KEY):
        recipe = recipe.with_overrides({ROUNDING_KEY: stated.train.precision})
    return recipe == stated


def _figure(recipe: Recipe) -> tuple[str, float] | None:
    return (recipe.target.source, recipe.target.value) if recipe.target else None
