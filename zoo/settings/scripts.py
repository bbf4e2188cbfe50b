"""Finding and running recipe scripts."""

import ast
import importlib.util
import sys
import traceback
import types
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from data_prep.errors import UserError
from zoo.backend.native_logs import muted_but_for_python
from zoo.settings.base import unknown
from zoo.settings.model import model_in_file
from zoo.settings.recipe import Recipe
from zoo.settings.text_rule import open_keys

AUTO = "auto"  # no script, but a way of choosing among them
SCRIPT_MODULE = "zoo_script_"
STEP_MARK = ":"  # ladder:lstm is the recipe "lstm" among the `recipes` of the script ladder
MOST_SEEDS = 100
ROUNDING_KEY = "train.precision"  # the one key that a run may change and keep its target


@dataclass(frozen=True)
class Script:
    """A recipe, with what is known of the script that sets it."""

    name: str
    recipe: Recipe
    source: bytes | None = None
    description: str = ""
    step: str | None = None  # its name among the script's `recipes`, if that sets several
    seeds: int = 1  # that a race gives it, unless the user says otherwise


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


def load_scripts(name: str) -> list[Script]:
    """The recipe that `name` stands for, or each of them if its script sets `recipes`."""
    if model := model_in_file(name):
        return [Script(Path(name).name.partition(".")[0], Recipe(model=model))]
    script_name, _, step = name.rpartition(STEP_MARK)
    if not _exists(name) and _exists(script_name):
        return [_one_step(script_name, step)]
    path = find_script(name)
    source = path.read_bytes()
    variables = vars(execute(source, path))
    name = name if name in built_in_paths() else path.stem
    summary = (ast.get_docstring(ast.parse(source)) or "").partition("\n")[0]
    recipe, recipes = variables.get("recipe"), variables.get("recipes")
    if isinstance(recipe, Recipe) and not _holds_recipes(recipes):
        return [Script(name, recipe, source, summary)]
    if recipes is None:
        raise UserError(
            f"{path} must set `recipe = zoo.Recipe(...)`: start from `zoo cp lstm FILE`"
        )
    seeds = variables.get("seeds", 1)
    _check_steps(path, recipes, seeds)
    return [
        Script(f"{name}{STEP_MARK}{step}", recipe, source, summary, step, seeds)
        for step, recipe in recipes.items()
    ]


def load_script(name: str) -> Script:
    """The one recipe that `name` stands for."""
    first, *others = load_scripts(name)
    if others:
        raise UserError(
            f"{name} has several recipes, which `zoo run` and zoo.race train together: here name "
            f"one, such as {name}{STEP_MARK}{others[-1].step}"
        )
    return first


def built_in_recipes() -> list[Script]:
    """The built-in recipes that have a script to themselves."""
    scripts = (script for name in built_in_paths() for script in load_scripts(name))
    return [script for script in scripts if script.step is None]


def share_keys(
    scripts: Sequence[Script], overrides: Mapping[str, object]
) -> list[tuple[Script, dict[str, object]]]:
    """Each recipe gets the keys that it has. A key that none has goes to all, to be refused."""
    known = {key for key in overrides if any(script.recipe.has_key(key) for script in scripts)}
    return [
        (script, {k: v for k, v in overrides.items() if script.recipe.has_key(k) or k not in known})
        for script in scripts
    ]


def _exists(name: str) -> bool:
    return name in built_in_paths() or Path(name).is_file()


def _one_step(name: str, step: str) -> Script:
    by_step = {script.step: script for script in load_scripts(name) if script.step}
    if not by_step:
        raise UserError(f"{name} has only one recipe: drop {STEP_MARK}{step}")
    if step not in by_step:
        raise unknown(f"recipe of {name}", step, by_step, f"`zoo show {name}` lists them")
    return replace(by_step[step], seeds=1)


def _holds_recipes(value: object) -> bool:
    return isinstance(value, dict) and any(isinstance(one, Recipe) for one in value.values())


def _check_steps(path: Path, recipes: object, seeds: object) -> None:
    if not isinstance(recipes, dict) or not recipes:
        raise UserError(
            f'{path} must set `recipes = {{"name": zoo.Recipe(...), ...}}`: start from '
            "`zoo cp ladder FILE`"
        )
    for step, recipe in recipes.items():
        if not isinstance(step, str) or not step.strip() or STEP_MARK in step:
            raise UserError(f"{path} cannot name a recipe {step!r}: use text without a colon")
        if not isinstance(recipe, Recipe):
            kind = type(recipe).__name__
            raise UserError(f"{path} has a {kind} as its recipe {step!r}: give a zoo.Recipe(...)")
    if type(seeds) is not int or not 1 <= seeds <= MOST_SEEDS:
        raise UserError(
            f"{path} cannot set `seeds = {seeds!r}`: give a whole number from 1 to {MOST_SEEDS}"
        )


def looks_like_a_recipe(path: Path) -> bool:
    """Whether it is a Python script that imports zoo and sets a recipe. Nothing is run."""
    try:
        nodes = list(ast.walk(ast.parse(path.read_bytes()))) if path.suffix == ".py" else []
    except (OSError, RecursionError, SyntaxError, ValueError):
        return False
    modules = [node.name for node in nodes if isinstance(node, ast.alias)]
    modules += [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
    imports_zoo = any(module.partition(".")[0] in ("zoo", "zoo_recipes") for module in modules)
    names = (node for node in nodes if isinstance(node, ast.Name))
    assigned = {name.id for name in names if isinstance(name.ctx, ast.Store)}
    return imports_zoo and ("recipe" in assigned or "recipes" in assigned)


def is_from_a_script(thing: type | types.FunctionType) -> bool:
    return (thing.__module__ or "").startswith(SCRIPT_MODULE)


def source_of(module: types.ModuleType) -> bytes:
    """The source that `execute` made a module from. Its file may have been edited since."""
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
    originals = (script.recipe for script in built_in_recipes())
    sharing = [original for original in originals if _figure(original) == _figure(recipe)]
    return not sharing or any(_is_same(recipe, original) for original in sharing)


def _is_same(recipe: Recipe, stated: Recipe) -> bool:
    if recipe.has_key(ROUNDING_KEY) and stated.has_key(ROUNDING_KEY):
        recipe = recipe.with_overrides({ROUNDING_KEY: stated.train.precision})
    return recipe == stated


def _figure(recipe: Recipe) -> tuple[str, float] | None:
    return (recipe.target.source, recipe.target.value) if recipe.target else None
