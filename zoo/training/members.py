"""The runs that a new run combines: finding them, and checking that they go together."""

from collections.abc import Mapping, Sequence

from data_prep.errors import UserError
from zoo.settings import Recipe
from zoo.store.custom_code import trust
from zoo.store.lookup import locate
from zoo.store.model_source import ModelSource
from zoo.store.record import Member
from zoo.store.run_text import PATH_KEYS


def open_members(recipe: Recipe) -> list[ModelSource]:
    members = [locate(name).model() for name in recipe.model.member_names()]
    for at, member in enumerate(members):
        member.own_weights("to mix")
        if member.card.is_combined:
            raise UserError(f"{member.name} is a mixture itself: name its members in its place")
        if any((one.path, one.step) == (member.path, member.step) for one in members[:at]):
            raise UserError(f"model.members names {member.name} twice: drop one")
        _ = member.recipe  # a user's own class may be refused
        members[0].check_same_tokens(member)
    return members


def on_their_terms(
    members: Sequence[ModelSource], recipe: Recipe, overrides: Mapping[str, object]
) -> Recipe:
    """With the first member's tokenizer, and its text unless the recipe or the user names one."""
    first, flat = members[0], recipe.flat()
    stated = {key: flat[key] for key in recipe.stated_keys() if not key.startswith("model.")}
    base = recipe.changed({"data": first.recipe.data, "tokenizer": first.recipe.tokenizer})
    result = base.overridden_by_user(stated).overridden_by_user(overrides)
    for key, value in result.flat().items():
        if key.startswith("tokenizer.") and value != base.flat()[key]:
            raise UserError(f"{key} comes from the member {first.name}, and cannot change: drop it")
    is_named = {"data.text", "data.corpus"} & {*stated, *overrides}
    if not (is_named or first.run or first.card.settings.get("data.corpus")):
        raise UserError(f"{first.name} does not say where its text is: give --text")
    return result.with_overrides({"model.members": [member.name for member in members]})


def check_boundary(members: Sequence[ModelSource], boundary_id: int) -> None:
    if members and (card := members[0].card).boundary_id != boundary_id:
        raise UserError(
            f"{members[0].name} begins a text with another token than this text would: give "
            f"data.documents={card.reading.documents}, or train it on this text"
        )


def stored_form(member: ModelSource) -> Member:
    """Without the paths of its text."""
    card, script = member.card, None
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
