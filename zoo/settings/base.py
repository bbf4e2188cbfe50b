"""Frozen, validated settings whose faults read as one line."""

import difflib
from collections.abc import Iterable, Mapping
from types import UnionType
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from data_prep.errors import UserError

Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(ge=0, lt=1)]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)
    prefix: ClassVar[str] = ""  # of this section's dotted keys

    if not TYPE_CHECKING:  # type checkers should see the fields as arguments

        def __init__(self, **values: Any) -> None:
            try:
                super().__init__(**values)
            except ValidationError as error:
                raise _explained(type(self), error) from None

    @classmethod
    def among(cls, values: Mapping[str, Any]) -> Self:
        """Build this section from those of a recipe's dotted keys that begin with its prefix."""
        start = cls.prefix
        return cls(**{k.removeprefix(start): v for k, v in values.items() if k.startswith(start)})

    def changed(self, changes: Mapping[str, object]) -> Self:
        """A copy with other values, which may be text from a command line."""
        parsed = {name: self._parsed(name, value) for name, value in changes.items()}
        stated = {name: getattr(self, name) for name in self.model_fields_set}
        return type(self)(**stated | parsed)

    def _parsed(self, name: str, value: object) -> object:
        """Read the text that pydantic cannot: "none", a list in brackets, or a count like 1e6."""
        field = type(self).model_fields.get(name)
        if field is None or not isinstance(value, str):
            return value
        if value.lower() in ("none", "null") and type(None) in get_args(field.annotation):
            return None
        kinds = _kinds(field.annotation)
        if tuple in kinds and int in kinds and value.startswith(("[", "(")):  # such as [512,256]
            return [part for part in value.strip("[]()").split(",") if part.strip()]
        if int not in kinds or str in kinds or "e" not in value.lower():
            return value
        try:
            return float(value)  # lets 1e6 stand for a whole number
        except ValueError:
            return value


def _kinds(annotation: object) -> set[object]:
    """The types that a field takes, through any unions and constraints."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _kinds(arguments[0])
    if origin in (Union, UnionType):
        return set().union(*map(_kinds, arguments))
    return {origin or annotation}


def unknown(what: str, name: str, known: Iterable[str], way_out: str) -> UserError:
    """An error that names the nearest thing that does exist."""
    known = list(known)
    same_end = [key for key in known if key.rpartition(".")[2] == name.rpartition(".")[2]]
    nearest = same_end or difflib.get_close_matches(name, known, n=1, cutoff=0.4)
    hint = f"did you mean {nearest[0]}? " if nearest else ""
    return UserError(f"unknown {what} {name!r}: {hint}{way_out}")


def _explained(kind: type[Settings], error: ValidationError) -> UserError:
    fault = error.errors()[0]
    key = kind.prefix + str(fault["loc"][0]) if fault["loc"] else kind.__name__
    if fault["type"] == "extra_forbidden":
        keys = (kind.prefix + name for name in kind.model_fields)
        return unknown("key", key, keys, "`zoo show RECIPE` lists them all")
    if fault["type"] == "missing":
        return UserError(f"{kind.__name__} needs a value for {key}")
    reason = fault["msg"].replace("Input", "it", 1)
    return UserError(f"{key} cannot be {fault['input']!r}: {reason}")
