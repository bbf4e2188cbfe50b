"""A script that sets `recipes`, of which the ladder is one."""

import json
import math
import random
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import zoo
from tests.helpers import data_path, find_run, json_lines, story
from zoo.comparison.ablation import steps_of
from zoo.comparison.ranking import Ranking
from zoo.reports.ablation_page import overfitting_panels
from zoo.settings.scripts import load_scripts
from zoo.store.journal import JournalEntry

COUNTS = """
from zoo import NGram, Recipe, Tokenizer

recipe = Recipe(model=NGram(order=1), tokenizer=Tokenizer(kind="word"))
recipes = {
    "words alone": recipe,
    "+ <b>pairs</b>": recipe.with_overrides({"model.order": 2}),
    "the same": recipe.with_overrides({"model.order": 2}),
    "back": recipe,
}
"""
NETWORKS = """
from zoo import CBOW, NGram, Recipe, Tokenizer, Train

counts = Recipe(
    model=NGram(order=1),
    tokenizer=Tokenizer(kind="word"),
    train=Train(epochs=3, batch_size=8, window=10, log_every=7),
)
network = counts.changed({"model": CBOW(embedding_size=4)})
recipes = {"counts": counts, "cbow": network, "tied": network.with_overrides({"model.tied": True})}
seeds = 2
"""
OWN = ["--text", "story.txt", "--offline"]


def rows_of(printed):
    """The table of steps, as each row's cells."""
    lines = printed[printed.index("\nstep  ") + 1 :].splitlines()
    return [re.split(r"  +", line) for line in lines[1:]]


def test_the_steps_stand_in_their_order_with_what_each_changed_and_gained(cli):
    Path("mine.py").write_text(COUNTS)
    rows = rows_of(cli("run", "mine.py", "--name", "x", *OWN).out)
    assert [row[0] for row in rows] == ["words alone", "+ <b>pairs</b>", "the same", "back"]
    assert [row[1] for row in rows[1:]] == ["model.order=2", "nothing", "model.order=1"]
    assert [row[-1] for row in rows[1:]] == ["better", "tied", "worse"]
    one, two = (find_run(name).record.final_score() for name in ("x-words-alone", "x-b-pairs-b"))
    assert rows[1][-2].startswith(f"{one - two:+.4f} ± ")
    assert rows[3][-2].startswith(f"{two - one:+.4f} ± ")
    (page,) = (path.read_text("utf-8") for path in Path("runs").glob("*/reports/race.html"))
    assert "Step by step" in page and "&lt;b&gt;pairs" in page and "<b>pairs" not in page


def test_a_data_frame_has_the_steps_and_the_same_intervals_as_a_comparison():
    Path("mine.py").write_text(COUNTS)
    raced = zoo.race("mine.py", text="story.txt", offline=True, quiet=True)
    first, second = raced.sort_values("step_number").iloc[:2].to_dict("records")
    compared = zoo.compare(first["name"], second["name"]).iloc[1]
    assert (second["step"], second["change"]) == ("+ <b>pairs</b>", "model.order=2")
    assert math.isnan(first["gain"]) and second["gain"] == pytest.approx(-compared["difference"])
    width = compared["difference_high"] - compared["difference_low"]
    assert second["gain_margin"] == pytest.approx(width / 2)


def test_runs_of_two_races_are_no_ablation(cli):
    Path("mine.py").write_text(COUNTS)
    for name in "xy":
        cli("run", "mine.py", "--name", name, *OWN)
    assert [*zoo.compare("x-back", "x-the-same")["step_number"]] == [2, 1]
    assert "step" not in zoo.compare("x-back", "y-the-same") and "step" not in zoo.runs()


def test_another_recipe_beside_the_steps_is_ranked_with_them(cli):
    Path("mine.py").write_text(COUNTS)
    printed = cli("run", "mine.py", "bigram", "tokenizer.kind=word", *OWN).out
    steps, ranking = printed.split("\nrun  ")
    assert len(rows_of(steps)) == 4 and "bigram-1" in ranking and "mine-back-1" in ranking


def test_scores_that_do_not_compare_get_no_gain(cli):
    Path("mine.py").write_text(
        COUNTS + 'recipes = {"a": recipe, "b": recipe.with_overrides({"tokenizer.vocab_size": 9})}'
    )
    printed = cli("run", "mine.py", *OWN)
    assert "tokenizer.vocab_size=9" in printed.out and "gain" not in printed.out
    assert "group" in printed.out and "flatter" in printed.err


@pytest.mark.long
def test_a_scripts_seeds_count_unless_the_user_gives_others(cli):
    Path("mine.py").write_text(NETWORKS)
    names = [one["name"] for one in json_lines(cli("run", "mine.py", "--json", *OWN).out)]
    assert names == ["mine-counts-1", "mine-cbow-1", "mine-tied-1", "mine-cbow-2", "mine-tied-2"]
    results = [find_run(name).results() for name in names]
    steps = steps_of(Ranking.of_runs(results))
    assert [step.change for step in steps] == ["", "ngram → cbow", "model.tied=true"]
    scores = [one.record.final_score() for one in results]
    assert steps[2].gain == pytest.approx(np.mean(scores[1::2]) - np.mean(scores[2::2]), abs=1e-5)

    first, second = overfitting_panels(steps)
    assert (first.title, second.title) == ("2. cbow", "3. tied") and first.y_range == second.y_range
    assert first.curves.keys() == first.bands.keys() == {"training", "validation"}
    assert first.curves["training"][0] == first.curves["validation"][0]

    again = cli("run", "mine.py", "--seeds", "1", "train.epochs=1", "--json", *OWN)
    assert len(json_lines(again.out)) == 3


def test_training_perplexity_is_the_mean_since_the_last_check(stored):
    logged = {10: {"train/loss": 4}, 30: {"train/loss": 1}, 40: {"train/loss": 3}}
    logged |= {20: {"valid/latest_perplexity": 9}}
    logged[40] |= {"valid/latest_perplexity": 8}
    journal = [
        JournalEntry(step=tokens, tokens=tokens, time=0, metrics=logged[tokens])
        for tokens in sorted(logged)
    ]
    tokens, values = replace(find_run("gru").results(), journal=journal).training_perplexities()
    assert tokens == [20, 40] and values == pytest.approx([math.exp(2.5), math.exp(2)])


def test_one_step_goes_wherever_a_recipe_does(cli):
    Path("mine.py").write_text(COUNTS)
    (ended,) = json_lines(cli("run", "mine.py:the same", "--json", *OWN).out)
    assert find_run(ended["name"]).record.settings["model.order"] == 2
    assert zoo.recipe("ladder:tying").model.tied and not zoo.recipe("ladder:dropout").model.tied
    assert "ladder:depth" in cli("sweep", "ladder", "model.layers=1,2", refused=True).err
    assert "did you mean tying?" in cli("run", "ladder:tyign", refused=True).err
    assert "only one recipe" in cli("run", "lstm:tied", refused=True).err
    for entry in json_lines(cli("ls", "--json").out):
        assert entry["name"] == "auto" or zoo.recipe(entry["name"])


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ("del recipe; recipes = [*recipes.values()]", "must set `recipes = {"),
        ("del recipe; recipes = {}", "must set `recipes = {"),
        ("recipes['model'] = NGram()", "NGram as its recipe 'model'"),
        ("recipes[3] = recipe", "cannot name a recipe 3"),
        ("recipes['a:b'] = recipe", "without a colon"),
        ("seeds = [0, 1]", "seeds = [0, 1]"),
        ("seeds = 0", "from 1 to 100"),
    ],
)
def test_a_faulty_script_is_refused_before_any_run_is_made(cli, ending, cause):
    Path("mine.py").write_text(COUNTS + ending)
    assert cause in cli("run", "mine.py", *OWN, refused=True).err
    assert not Path("runs").exists()


def test_a_copy_of_the_ladder_is_the_ladder(cli):
    cli("cp", "ladder", "mine.py")
    copied, built_in = load_scripts("mine.py"), load_scripts("ladder")
    assert [one.recipe for one in copied] == [one.recipe for one in built_in]
    assert {one.seeds for one in copied} == {3}
    assert "model.tied=true" in cli("show", "mine.py").out


def test_each_step_of_the_ladders_networks_changes_one_thing():
    networks = [one.recipe.flat() for one in load_scripts("ladder")][2:]
    changed = [
        {key for key in after.keys() & before.keys() if before[key] != after[key]}
        for before, after in zip(networks, networks[1:], strict=False)
    ]
    assert changed[1:] == [set(), {"model.dropout"}, {"model.tied"}, {"model.layers"}]
    assert changed[0] == {"model.embedding_size"}  # which an RNN takes from its width


def test_a_text_whose_words_are_mostly_new_is_cut_into_pieces(cli):
    draw = random.Random(0)
    letters = [chr(0x4E00 + number) for number in range(50)]
    lines = ("".join(draw.choices(letters, k=20)) + "。\n" for _ in range(300))
    Path("unspaced.txt").write_text("".join(lines), "utf-8")

    def run(*arguments):
        printed = cli("run", "ladder:bigram", *arguments, "--json", "--offline")
        return find_run(json.loads(printed.out)["name"]).record, printed.err

    record, said = run("--text", "unspaced.txt")
    assert record.tokenizer_kind == record.settings["tokenizer.kind"] == "bpe"
    assert "pieces of words" in said and "valid/bpb" in record.metrics
    assert run("--text", "unspaced.txt", "tokenizer.kind=word")[0].tokenizer_kind == "word"
    record, said = run("--text", "story.txt")
    assert record.tokenizer_kind == "word" and "pieces" not in said and "only the first" not in said


def test_a_recipe_that_cuts_the_users_text_says_so(cli):
    Path("long.txt").write_text(story(40_000), "utf-8")
    command = ["run", "ladder:bigram", "--text", "long.txt", "data.repeats=keep", "--offline"]
    assert "only the first 1,200,000 bytes" in cli(*command).err
    assert "only the first" not in cli(*command, "data.max_bytes=none").err


def test_on_its_own_text_kneser_ney_beats_the_bigram(cli):
    data_path("ptb")
    rows = rows_of(cli("run", "ladder:bigram", "ladder:kneser-ney", "--offline").out)
    assert rows[1][-1] == "better"
