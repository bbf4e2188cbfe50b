import csv
import io
import itertools
import random
from pathlib import Path

import pytest

import zoo
from tests.helpers import STORED, find_run, json_lines, story
from zoo.comparison.comparability import deciding_group, group_of
from zoo.comparison.ranking import Ranking, difference
from zoo.reports import curves
from zoo.store.run import Run, all_runs

STRANGE = "Ada sees the zebra and Bo feeds a hippopotamus .\n" * 11


def count(name, overrides=None, **options):
    settings = {"tokenizer.kind": "byte", **(overrides or {})}
    zoo.run("bigram", settings, name=name, text="story.txt", offline=True, quiet=True, **options)
    return find_run(name)


def column(table, heading):
    """Of a Markdown table, by run."""
    header, _, *rows = ([c.strip() for c in line.split("|")[1:-1]] for line in table.splitlines())
    return [(row[0], row[header.index(heading)]) for row in rows] if heading in header else None


@pytest.fixture
def mixed():
    """One experiment, in which each run that should not win has a lower figure than the best."""
    Path("valid.txt").write_text(STRANGE)
    Path("easy.txt").write_text(story(20, seed=1), "utf-8")
    for name, overrides in {
        "words": {"tokenizer.kind": "word"},
        "fewer": {"tokenizer.kind": "word", "tokenizer.vocab_size": 5},
        "worse": {"model.order": 1},
        "best": {},
        "easy": {"data.valid": "easy.txt"},
        "stopped": {"model.order": 3},
    }.items():
        count(name, {"data.valid": "valid.txt", **overrides}, experiment="mine")
    find_run("stopped").update(status="stopped")


def test_runs_are_ranked_only_within_a_group(mixed, cli):
    done = cli("runs", "--markdown")
    groups = dict(column(done.out, "group"))
    order = list(groups)
    assert order.index("best") + 1 == order.index("worse") and groups["best"] == groups["worse"]
    assert set(order[3:5]) == {"words", "fewer"} and (order[5], groups["stopped"]) == (
        "stopped",
        "-",
    )
    assert len(set(groups.values())) == 5
    for reason in ("different texts", "flatter", "shares a vocabulary", "no final score"):
        assert reason in done.err
    ids = {run["name"]: run["group"] for run in json_lines(cli("runs", "--json").out)}
    rows = csv.DictReader(io.StringIO(cli("runs", "--csv").out))
    assert {row["name"]: row["group"] or None for row in rows} == ids
    for first, second in itertools.combinations(all_runs(), 2):  # `compare` agrees with the table
        are_alike = {first.name, second.name} == {"best", "worse"}
        pair = Ranking.of_runs([first.results(), second.results()]).as_given
        assert (difference(*pair) is not None) == are_alike
        assert (ids[first.name] == ids[second.name]) == are_alike


def test_a_plot_gives_each_group_its_own_axes_under_the_tables_letters(mixed, cli):
    runs = [find_run(name) for name in ("stopped", "easy", "words", "best", "worse")]
    table = cli("compare", *(run.name for run in runs), "--markdown", "--plot", "curves.svg").out
    ranking = Ranking.of_runs([run.results() for run in runs])
    drawn = {panel.y_label[-1]: list(panel.curves) for panel in curves.curves(ranking, pytest.fail)}
    (row,) = (line for line in table.splitlines() if line.startswith("| group"))
    _, stopped, easy, words, best, worse = row.strip("| ").split(" | ")
    assert (stopped, words, best) == ("-", "C", worse)
    assert drawn == {easy: ["easy"], words: ["words *"], best: ["best", "worse", "stopped"]}
    count("other", {"data.valid_fraction": 0.3})
    assert "first 4 of 5 groups" in cli("runs", "--plot", "all.png").err


def test_runs_that_all_compare_need_no_group_and_no_caution(cli):
    count("first"), count("second", {"model.order": 3})
    done = cli("runs", "--markdown")
    assert column(done.out, "group") is None and not done.err


def test_test_scores_of_different_texts_are_set_apart(cli):
    Path("one.txt").write_text(story(20, seed=1), "utf-8")
    Path("two.txt").write_text(story(20, seed=2), "utf-8")
    for name, test in {"a": "one.txt", "b": "two.txt", "c": "one.txt"}.items():
        count(name, {"data.test": test, "data.repeats": "keep"})
    done = cli("runs", "--markdown")
    assert column(done.out, "test group") == [("a", "A"), ("b", "B"), ("c", "A")]
    assert column(done.out, "group") is None and "test texts differ" in done.err


def test_the_table_that_ends_a_run_marks_its_groups(cli):
    Path("valid.txt").write_text(STRANGE)
    Path("words.py").write_text(
        "import zoo\nrecipe = zoo.Recipe(model=zoo.NGram(), tokenizer=zoo.Tokenizer(kind='word'))"
    )
    done = cli(
        "run", "words.py", "bigram", "--text", "story.txt", "--valid", "valid.txt", "--offline"
    )
    rows = [line.split()[:3] for line in done.out.splitlines()[-2:]]
    assert rows == [["bigram-1", "story", "A"], ["words-1", "story", "B"]]


def test_a_text_keeps_its_experiment_when_an_earlier_one_is_removed(cli):
    other = {"data.valid_fraction": 0.3}
    first, second = count("first"), count("second", other)
    assert first.record.experiment == "story" != second.record.experiment
    cli("rm", "first", "--yes")
    assert count("third", other).record.experiment == second.record.experiment


def test_the_rule_on_random_runs():
    draw, stored = random.Random(0), Run(STORED / "bigram").record

    def invented():
        text, lost, vocabulary = draw.choice("xy"), draw.choice([0, 0, 7]), draw.choice("uv")
        status = draw.choice(["finished"] * 4 + ["pruned", "running", "stopped", "failed"])
        valid = stored.splits["valid"].model_copy(update={"digest": text, "lost": lost})
        changes = {"splits": {"valid": valid}, "tokenizer_digest": vocabulary, "status": status}
        changes["metrics"] = {"valid/bpb_lossy" if lost else "valid/bpb": draw.random()}
        return stored.model_copy(update=changes), text, lost, vocabulary

    for _ in range(500):
        (a, a_text, a_lost, a_words), (b, b_text, b_lost, b_words) = invented(), invented()
        have_ended = {a.status, b.status} <= {"finished", "pruned"}
        pay_alike = (not a_lost and not b_lost) or bool(a_lost and b_lost and a_words == b_words)
        are_final = None not in (a.final_score(), b.final_score())
        assert (are_final and group_of(a) == group_of(b)) == (
            have_ended and a_text == b_text and pay_alike
        )
        winners = deciding_group([group_of(a), group_of(b)])
        if a_text != b_text or (a_lost and b_lost and not pay_alike):
            assert winners is None
        else:
            assert winners == group_of(b if a_lost else a)
