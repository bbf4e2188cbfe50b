"""zoo ls, show and cp."""

import json
from pathlib import Path

import click

from data_prep.errors import UserError
from zoo.cli import options
from zoo.cli.output import print_json, print_table, say
from zoo.settings import Recipe, text_rule
from zoo.settings.scripts import built_in_paths, find_script, load_script
from zoo.settings.verdicts import outcome, recorded_results, standing
from zoo.store.shipped import PREFIX, shipped_folder, shipped_folders

_USUAL_VOCABULARY = {"word": 10_000, "char": 257, "byte": 257, "bpe": 1024, "unigram": 1024}


@click.command()
@click.option("--trained", is_flag=True, help="List only the trained models.")
@options.as_json
def ls(trained: bool, as_json: bool) -> None:
    """List the recipes, and the trained models that come with them."""
    scripts = sorted(map(load_script, built_in_paths()), key=lambda s: s.recipe.target is not None)
    results = recorded_results()
    table = [["recipe", "parameters", "target", "ours", "verdict", "what it is"]]
    for script in [] if trained else scripts:
        target, size = script.recipe.target, sum(_layers(script.recipe)[0].values())
        result = results.get(script.name)
        ours, verdict = outcome(target, result) if target else ("", "")
        row = [script.name, f"{size:,}" if size else "", str(target or ""), ours, verdict]
        table.append([*row, script.description])
        if as_json:
            about = {"name": script.name, "description": script.description}
            aims = {"parameters": size or None, "target": target and target.model_dump()}
            met = {"standing": target and standing(target, result), "verdict": verdict or None}
            print_json(about | aims | met)
    models = [["trained model", "parameters", "valid bpb", "what it is"]]
    for name, folder in shipped_folders().items():
        record = json.loads((folder / "run.json").read_bytes())
        size, metrics, card = record["parameters"], record["metrics"], folder / "README.md"
        models.append([name, f"{size:,}", f"{metrics['valid/bpb']:.4f}", record["description"]])
        if as_json and trained:
            about = {"name": name, "description": record["description"], "card": str(card)}
            print_json(about | {"parameters": size, "metrics": metrics})
    if not as_json:
        if not trained:
            print_table(table)
            say()
        print_table(models)
        say("Give one wherever a RUN is asked for. `zoo show NAME` prints its card.")


@click.command()
@click.argument("name", metavar="RECIPE")
@click.argument("pairs", nargs=-1, metavar="[KEY=VALUE]...")
@options.as_json
def show(name: str, pairs: tuple[str, ...], as_json: bool) -> None:
    """Show a recipe's settings and its parameters by layer, or a trained model's card."""
    if name.startswith(PREFIX):
        if pairs:
            raise UserError(f"{name} is trained, so its settings cannot change: drop {pairs[0]}")
        folder = shipped_folder(name)
        if as_json:
            print_json(json.loads((folder / "run.json").read_bytes()) | {"name": name})
        else:
            say((folder / "README.md").read_text("utf-8").rstrip())
        return
    script = load_script(name)
    recipe = script.recipe.overridden_by_user(options.only_pairs(pairs))
    (layers, vocab_size), fitted = _layers(recipe), text_rule.open_keys(recipe)
    if as_json:
        size = {"parameters": sum(layers.values()) or None, "parameters_by_layer": layers}
        print_json({"name": script.name, "settings": recipe.flat(), "fitted": fitted, **size})
        return
    say(f"{script.name}: {script.description}")
    if recipe.target:
        say(f"Target: {recipe.target} ({recipe.target.source})")
    say()
    shown = recipe.flat() | dict.fromkeys(fitted, "(fitted to the text)")
    values = ((k, v if isinstance(v, str) else json.dumps(v)) for k, v in shown.items())
    print_table([["key", "value"], ["(family)", recipe.model.family()], *values])
    if layers:
        say()
        counts = {**layers, "total": sum(layers.values())}
        print_table([["layer", "parameters"], *([k, f"{n:,}"] for k, n in counts.items())])
        if not recipe.tokenizer.vocab_size:
            say(f"These are for {vocab_size:,} tokens; the vocabulary is fitted to the text.")


@click.command()
@click.argument("name", metavar="RECIPE")
@click.argument("file", type=click.Path(path_type=Path))
def cp(name: str, file: Path) -> None:
    """Copy a recipe, to edit."""
    source = find_script(name)
    file = file / source.name if file.is_dir() else file
    if file.exists() or file.is_symlink():
        raise UserError(f"{file} exists: name a new file")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(source.read_bytes())
    say(f"Edit {file}, then: zoo run {file}")


def _layers(recipe: Recipe) -> tuple[dict[str, int], int]:
    vocab_size = recipe.tokenizer.vocab_size or _USUAL_VOCABULARY[recipe.tokenizer.kind]
    return recipe.model.parameters_by_layer(vocab_size), vocab_size
