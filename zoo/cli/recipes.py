"""zoo ls, show and cp."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from zoo.cli import options
from zoo.cli.output import print_json, print_table, say
from zoo.comparison.table import Table, figure

if TYPE_CHECKING:
    from zoo.api.catalogue import RecipeCard, ShippedCard


@click.command()
@click.option("--trained", is_flag=True, help="List only the trained models.")
@options.as_json
def ls(trained: bool, as_json: bool) -> None:
    """List the recipes, and the trained models that come with them."""
    from zoo.api import catalogue

    recipes, models = [] if trained else catalogue.recipes(), catalogue.shipped_models()
    if as_json:
        for one in map(_model_object, models) if trained else map(_recipe_object, recipes):
            print_json(one)
        return
    if recipes:
        general = [
            [r.name, figure(r.parameters, ","), r.description] for r in recipes if r.is_for_any_text
        ]
        print_table(Table(["for any text", "parameters", "what it is"], general))
        say()
        benchmarks = [
            [r.name, r.target and figure(r.target.value, "g"), r.ours, r.verdict]
            for r in recipes
            if not r.is_for_any_text
        ]
        print_table(Table(["for a benchmark", "target", "ours", "verdict"], benchmarks))
        say()
    rows = [
        [
            m.name,
            figure(m.record["parameters"], ","),
            figure(m.record["metrics"]["valid/bpb"], ".4f"),
            m.record["description"],
        ]
        for m in models
    ]
    print_table(Table(["trained model", "parameters", "valid bpb", "what it is"], rows))
    say("A trained model goes wherever a RUN does. `zoo show NAME` tells more of any of these.")


def _recipe_object(card: "RecipeCard") -> dict[str, object]:
    about = {"name": card.name, "description": card.description, "parameters": card.parameters}
    return {
        **about,
        "target": card.target and card.target.model_dump(),
        "verdict": card.verdict or None,
    }


def _model_object(card: "ShippedCard") -> dict[str, object]:
    facts = {key: card.record[key] for key in ("description", "parameters", "metrics")}
    return {"name": card.name, **facts, "card": str(card.readme)}


@click.command()
@click.argument("name", metavar="RECIPE")
@click.argument("pairs", nargs=-1, metavar="[KEY=VALUE]...")
@options.as_json
def show(name: str, pairs: tuple[str, ...], as_json: bool) -> None:
    """Show a recipe's settings and its parameters by layer, or a trained model's card."""
    from zoo.api import catalogue

    card = catalogue.card_of(name, options.only_pairs(pairs))
    if isinstance(card, catalogue.RecipeCard):
        _show_recipe(card, as_json)
    elif as_json:
        print_json(card.record | {"name": name})
    else:
        say(card.readme.read_text("utf-8").rstrip())


def _show_recipe(card: "RecipeCard", as_json: bool) -> None:
    recipe, layers = card.recipe, card.parameters_by_layer
    if as_json:
        size = {"parameters": card.parameters, "parameters_by_layer": layers}
        print_json(
            {"name": card.name, "settings": recipe.flat(), "fitted": card.fitted_keys, **size}
        )
        return
    say(f"{card.name}: {card.description}")
    if card.target:
        say(f"Target: {card.target} ({card.target.source})")
    say()
    shown = recipe.flat() | dict.fromkeys(card.fitted_keys, "(fitted to the text)")
    values = ([k, v if isinstance(v, str) else json.dumps(v)] for k, v in shown.items())
    print_table(Table(["key", "value"], [["(family)", recipe.model.family()], *values]))
    if layers:
        say()
        counts = [*layers.items(), ("total", card.parameters)]
        print_table(Table(["layer", "parameters"], [[k, figure(n, ",")] for k, n in counts]))
        if not recipe.tokenizer.vocab_size:
            say(f"These are for {card.vocab_size:,} tokens; the vocabulary is fitted to the text.")


@click.command()
@click.argument("name", metavar="RECIPE")
@click.argument("file", type=click.Path(path_type=Path))
def cp(name: str, file: Path) -> None:
    """Copy a recipe, to edit."""
    from zoo.api import catalogue

    copy = catalogue.copy_recipe(name, file)
    say(f"Edit {copy}, then: zoo run {copy}")
