"""The runs that a new run combines: finding them, and checking that they go together."""

from collections.abc import Mapping, Sequence

from data_prep.errors import UserError
from zoo.settings import Data, Recipe, TokenizerSettings
from zoo.store.custom_code import trust
from zoo.store.lookup import Location, locate
from zoo.store.model_source import ModelSource
from zoo.store.record import Member, read_record
from zoo.store.run_text import PATH_KEYS


def recipe_for_members(recipe: Recipe, overrides: Mapping[str, object]) -> Recipe:
    """The recipe with its overrides and, if it has members, the first member's tokenizer.

    It takes that member's text too, unless the recipe or the user names one.
    """
    asked = recipe.overridden_by_user(overrides)
    if not (places := _locate_members(asked)):
        return asked
    first = places[0]
    flat = recipe.flat()
    theirs = read_record(first.path).settings
    stated = {key: flat[key] for key in recipe.stated_keys() & flat.keys()}
    base = recipe.changed(
        {"data": Data.among(theirs), "tokenizer": TokenizerSettings.among(theirs)}
    )
    result = base.overridden_by_user(stated).overridden_by_user(overrides)
    for key, value in result.flat().items():
        if key.startswith("tokenizer.") and value != base.flat()[key]:
            raise UserError(f"{key} comes from the member {first.name}, and cannot change: drop it")
    is_named = theirs.get("data.corpus") or {"data.text", "data.corpus"} & {*stated, *overrides}
    if first.kind in ("export", "shipped") and not is_named:
        raise UserError(f"{first.name} does not say where its text is: give --text")
    return result.with_overrides({"model.members": [place.handle for place in places]})


def open_members(recipe: Recipe) -> list[ModelSource]:
    members = [place.model() for place in _locate_members(recipe)]
    for member in members:
        _ = member.weights, member.recipe  # either may be refused
        members[0].check_same_tokens(member)
    return members


def _locate_members(recipe: Recipe) -> list[Location]:
    places = [*map(locate, recipe.model.member_names())]
    for at, place in enumerate(places):
        record = None if place.kind == "file" else read_record(place.path)
        if record is None or record.is_yardstick:
            raise UserError(f"{place.name} was trained elsewhere, and cannot be a member: drop it")
        if record.is_combined:
            raise UserError(f"{place.name} is a mixture itself: name its members in its place")
        if place in places[:at]:
            raise UserError(f"model.members names {place.name} twice: drop one")
    return places


def check_boundary(members: Sequence[ModelSource], boundary_id: int) -> None:
    if members and (card := members[0].card).boundary_id != boundary_id:
        raise UserError(
            f"{members[0].name} begins a text with another token than this text would: give "
            f"data.documents={card.reading.documents}, or train it on this text"
        )


def stored_form(member: ModelSource) -> Member:
    """What a mixture's record keeps of a member, which leaves out the paths of its text."""
    card = member.card
    script = None
    if card.is_custom and member.script:
        script = member.script.decode(errors="replace")
        trust(script.encode())  # opening the member has run it
    return Member(
        **card.model_dump(include={"family", "code_digest", "parameters"}),
        name=member.name,
        id=member.record.id,
        settings={
            k: v for k, v in card.settings.items() if k not in (*PATH_KEYS, "tokenizer.file")
        },
        script=script,
    )
