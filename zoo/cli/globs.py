"""Commands that take `--text *.txt` unquoted, and never mistake one of its files for a recipe."""

import os
import shlex
from pathlib import Path

import click

from data_prep.errors import UserError
from zoo.api.choices import AUTO, built_in_paths, looks_like_a_recipe

_PATH_FLAGS = ("--text", "--valid", "--test")


class TextCommand(click.Command):
    """The shell turns a glob into `--text a b c`, which is read as `--text a --text b --text c`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = [param for param in self.params if isinstance(param, click.Option)]
        takes_a_value = {flag for option in options if not option.is_flag for flag in option.opts}
        following: dict[int, tuple[str, str]] = {}  # by position: the flag and value before it
        names, place = [], None
        words = iter(enumerate(args))
        for position, word in words:
            if word in takes_a_value:
                _, value = next(words, (0, ""))
                place = (word, value) if word in _PATH_FLAGS else None
            elif place and os.path.lexists(word) and not self._is_a_name(word):
                following[position] = place
            else:
                place = place if os.path.lexists(word) else None  # a glob gives only what exists
                names += [] if word.startswith("-") or "=" in word else [word]
        if self._are_recipes({args[at]: place for at, place in following.items()}, names):
            following = {}
        spelled_out = (
            [following[at][0], word] if at in following else [word] for at, word in enumerate(args)
        )
        return super().parse_args(ctx, [word for words in spelled_out for word in words])

    @property
    def _first_argument(self) -> click.Argument:
        return next(param for param in self.params if isinstance(param, click.Argument))

    @property
    def _takes_recipes(self) -> bool:
        return "RECIPE" in self._first_argument.human_readable_name

    def _is_a_name(self, word: str) -> bool:
        """Of a built-in recipe or of a run, though something here has that name too."""
        if self._takes_recipes:
            return word in (AUTO, *built_in_paths())
        return any(Path(parent, word, "run.json").exists() for parent in (".", "runs"))

    def _are_recipes(self, following: dict[str, tuple[str, str]], names: list[str]) -> bool:
        """As in `zoo run --text a.txt mine.py`, where there is nothing else to train."""
        if not following or not self._takes_recipes:
            return False
        scripts = [
            word
            for word, (_, value) in following.items()
            if looks_like_a_recipe(Path(word))
            and not (value.endswith(".py") and os.path.exists(value))  # as from *.py
        ]
        has_no_recipe = self._first_argument.required and not names
        if has_no_recipe and len(scripts) == len(following):
            return True
        word = next(iter(scripts or following))
        flag = following[word][0]
        if scripts:
            raise UserError(
                f"{shlex.quote(word)} could be a recipe to run or more text for {flag}: put a "
                f"recipe before {flag}, or quote the glob, as in {flag} 'notes/*'"
            )
        if has_no_recipe:
            raise UserError(f"{shlex.quote(word)} is taken as text: name a recipe before {flag}")
        return False
