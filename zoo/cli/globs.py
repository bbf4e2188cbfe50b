"""Parsing `--text *.txt` when it is not quoted, without mistaking one of its files for a recipe."""

import os
import shlex
from pathlib import Path

import click

from data_prep.errors import UserError
from zoo.api.choices import AUTO, built_in_paths, looks_like_a_recipe

_PATH_FLAGS = ("--text", "--valid", "--test")


class TextCommand(click.Command):
    """A command that reads `--text a b c`, which a shell makes of a glob, as three `--text`s."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = [param for param in self.params if isinstance(param, click.Option)]
        takes_a_value = {flag for option in options if not option.is_flag for flag in option.opts}
        # The position of each word that may be from a glob, with the flag and value before it.
        globbed: dict[int, tuple[str, str]] = {}
        names = []  # the words that are no option, setting or text
        path_option = None  # the flag and value that a glob's further files would follow
        words = iter(enumerate(args))
        for position, word in words:
            if word in takes_a_value:
                _, value = next(words, (0, ""))
                path_option = (word, value) if word in _PATH_FLAGS else None
            elif path_option and os.path.lexists(word) and not self._is_a_name(word):
                globbed[position] = path_option
            else:
                if not os.path.lexists(word):  # a glob gives only what exists, so it has ended
                    path_option = None
                if not word.startswith("-") and "=" not in word:
                    names.append(word)
        if self._are_recipes({args[at]: option for at, option in globbed.items()}, names):
            globbed = {}
        spelled_out = []
        for position, word in enumerate(args):
            if position in globbed:
                flag, _ = globbed[position]
                spelled_out.append(flag)
            spelled_out.append(word)
        return super().parse_args(ctx, spelled_out)

    @property
    def _first_argument(self) -> click.Argument:
        return next(param for param in self.params if isinstance(param, click.Argument))

    @property
    def _takes_recipes(self) -> bool:
        return "RECIPE" in self._first_argument.human_readable_name

    def _is_a_name(self, word: str) -> bool:
        """Whether it names a built-in recipe or a run, though a file here has that name too."""
        if self._takes_recipes:
            return word in (AUTO, *built_in_paths())
        return any(Path(parent, word, "run.json").exists() for parent in (".", "runs"))

    def _are_recipes(self, globbed: dict[str, tuple[str, str]], names: list[str]) -> bool:
        """Whether the words that seem to be from a glob are the recipes to train.

        They are in `zoo run --text a.txt mine.py`, which has no other. A doubtful case is refused.
        """
        if not globbed or not self._takes_recipes:
            return False
        scripts = [
            word
            for word, (_, value) in globbed.items()
            if looks_like_a_recipe(Path(word))
            and not (value.endswith(".py") and os.path.exists(value))  # as from *.py
        ]
        has_no_recipe = self._first_argument.required and not names
        if has_no_recipe and len(scripts) == len(globbed):
            return True
        word = next(iter(scripts or globbed))
        flag, _ = globbed[word]
        if scripts:
            raise UserError(
                f"{shlex.quote(word)} could be a recipe to run or more text for {flag}: put a "
                f"recipe before {flag}, or quote the glob, as in {flag} 'notes/*'"
            )
        if has_no_recipe:
            raise UserError(f"{shlex.quote(word)} is taken as text: name a recipe before {flag}")
        return False
