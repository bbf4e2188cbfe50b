"""The commands `zoo ls`, `zoo show` and `zoo cp`, on the built-in recipes and trained models."""

import json
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import click

from zoo.cli import options
from zoo.cli.output import print_json, print_table, say
from zoo.comparison.table import Table, figure

if TYPE_CHECKING:
    from zoo.api.catalogue import AblationListing, AutoListing, RecipeListing, ShippedListing


@click.command()
@click.option("--trained", is_flag=True, help="List only the trained models.")
@options.as_json
def ls(trained: bool, as_json: bool) -> None:
    """List the recipes, and the trained models that come with them."""
    from zoo.api import catalogue

    if as_json and trained:
        for model in catalogue.shipped_models():
            print_json(_model_object(model))
        return
    if not trained:
        ablations, recipes = catalogue.recipes()
        if as_json:  # a program can give each of these names wherever a recipe goes
            steps = [step for ablation in ablations for step in ablation.steps.values()]
            for recipe in [*recipes, *steps]:
                print_json(_recipe_object(recipe))
            return
        print_table(_general_table(ablations, [one for one in recipes if one.is_for_any_text]))
        say()
        print_table(_benchmark_table([one for one in recipes if not one.is_for_any_text]))
        say()
    print_table(_model_table(catalogue.shipped_models()))
    say("A trained model goes wherever a RUN does. `zoo show NAME` tells more of any of these.")


def _general_table(ablations: list["AblationListing"], recipes: list["RecipeListing"]) -> Table:
    from zoo.api.catalogue import AutoListing

    rows: list[list[object]] = [[AutoListing.name, None, AutoListing.description]]
    rows += [[one.name, None, one.description] for one in ablations]
    rows += [[one.name, figure(one.parameters, ","), one.description] for one in recipes]
    return Table(["for any text", "parameters", "what it is"], rows)


def _benchmark_table(recipes: list["RecipeListing"]) -> Table:
    rows = []
    for one in recipes:
        target = figure(one.target.value, "g") if one.target else None
        rows.append([one.name, target, one.reached, one.verdict])
    return Table(["for a benchmark", "target", "ours", "verdict"], rows)


def _model_table(models: list["ShippedListing"]) -> Table:
    rows = [
        [m.name, figure(m.parameters, ","), figure(m.metrics["valid/bpb"], ".4f"), m.description]
        for m in models
    ]
    return Table(["trained model", "parameters", "valid bpb", "what it is"], rows)


def _recipe_object(recipe: "RecipeListing") -> dict[str, object]:
    return {
        "name": recipe.name,
        "description": recipe.description,
        "parameters": recipe.parameters,
        "target": recipe.target.model_dump() if recipe.target else None,
        "verdict": recipe.verdict or None,
    }


def _model_object(model: "ShippedListing") -> dict[str, object]:
    return {
        "name": model.name,
        "description": model.description,
        "parameters": model.parameters,
        "metrics": model.metrics,
        "card": str(model.readme),
    }


@click.command()
@click.argument("name", metavar="RECIPE")
@click.argument("pairs", nargs=-1, metavar="[KEY=VALUE]...")
@options.as_json
def show(name: str, pairs: tuple[str, ...], as_json: bool) -> None:
    """Show a recipe's settings and its parameters by layer, or a trained model's card."""
    from zoo.api import catalogue

    listing = catalogue.listing_of(name, options.only_pairs(pairs))
    if isinstance(listing, catalogue.RecipeListing):
        _show_recipe(listing, as_json)
    elif isinstance(listing, catalogue.AblationListing):
        _show_ablation(listing, as_json)
    elif isinstance(listing, catalogue.AutoListing):
        _show_auto(listing, as_json)
    elif as_json:
        print_json(listing.record | {"name": name})
    else:
        say(listing.readme.read_text("utf-8").rstrip())


def _heading(listing: "RecipeListing | AblationListing") -> str:
    return f"{listing.name}: {listing.description}" if listing.description else listing.name


def _show_ablation(listing: "AblationListing", as_json: bool) -> None:
    if as_json:
        for step in listing.steps.values():
            _show_recipe(step, as_json)
        return
    say(f"{_heading(listing)}\n")
    records = [
        {"step": name, "what it changes": change, "parameters": figure(step.parameters, ",")}
        for (name, step), change in zip(listing.steps.items(), listing.changes, strict=True)
    ]
    print_table(Table.of_records(records))
    if listing.seeds > 1:
        say(f"Each network trains with {listing.seeds} seeds.")
    last = shlex.quote(f"{listing.name}:{[*listing.steps][-1]}")
    say(f"`zoo show {last}` lists the settings of one step.")


def _show_auto(listing: "AutoListing", as_json: bool) -> None:
    if as_json:
        print_json({"name": listing.name, "settings": listing.settings})
        return
    say(f"{listing.name}: {listing.description}\n")
    shown = dict(listing.settings)
    if shown["tokenizer.kind"] == "bpe" and not shown["tokenizer.vocab_size"]:
        shown["tokenizer.kind"] = shown["tokenizer.vocab_size"] = "(chosen by trials)"
    print_table(Table(["key", "value"], _rows(shown)))


def _rows(settings: Mapping[str, object]) -> list[list[str]]:
    return [[key, v if isinstance(v, str) else json.dumps(v)] for key, v in settings.items()]


def _show_recipe(listing: "RecipeListing", as_json: bool) -> None:
    recipe = listing.recipe
    layers = listing.parameters_by_layer
    if as_json:
        print_json(
            {
                "name": listing.name,
                "settings": recipe.flat(),
                "fitted": listing.fitted_keys,
                "parameters": listing.parameters,
                "parameters_by_layer": layers,
            }
        )
        return
    say(_heading(listing))
    if listing.target:
        say(f"Target: {listing.target} ({listing.target.source})")
    say()
    shown = recipe.flat() | dict.fromkeys(listing.fitted_keys, "(fitted to the text)")
    print_table(Table(["key", "value"], [["(family)", recipe.model.family()], *_rows(shown)]))
    if layers:
        say()
        counts = [*layers.items(), ("total", listing.parameters)]
        print_table(Table(["layer", "parameters"], [[k, figure(n, ",")] for k, n in counts]))
        if not recipe.tokenizer.vocab_size:
            size = f"{listing.vocab_size:,} tokens"
            say(f"These are for {size}; the vocabulary is fitted to the text.")


@click.command()
@click.argument("name", metavar="RECIPE")
@click.argument("file", type=click.Path(path_type=Path))
def cp(name: str, file: Path) -> None:
    """Copy a recipe, to edit."""
    from zoo.api import catalogue

    copy = catalogue.copy_recipe(name, file)
    say(f"Edit {copy}, then: zoo run {copy}")
