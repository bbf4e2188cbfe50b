import json
import re
import shlex

import pytest

from benchmarks import results
from tests.helpers import ROOT
from zoo.cli.main import cli as group

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_results_table_is_what_the_records_give():
    assert results.page() == results.PAGE.read_text("utf-8")


def test_each_recorded_result_is_of_the_recipe_as_it_stands():
    rows = json.loads(results.RESULTS.read_bytes())
    assert rows
    for row in rows:
        assert results.stated_settings(row["recipe"]) == row["settings"], row["command"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_have_their_flags(page):
    text = page.read_text("utf-8").replace("\\\n", "")
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists(), link
    for line in re.findall(r"^zoo (.*)", "".join(re.findall(r"```sh(.*?)```", text, re.S)), re.M):
        name, *words = shlex.split(line, comments=True)
        options = group.commands[name].params
        flags = {flag for option in options for flag in option.opts + option.secondary_opts}
        assert {word for word in words if word.startswith("--")} <= flags, line
