"""Seeds, ties and the mark of a run that was still improving, on runs made up for the purpose."""

import csv
import io
import math
import random
import shutil
import statistics
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import AWKWARD, STORED, json_lines
from zoo.comparison.improvement import longer_command, was_still_improving
from zoo.comparison.leaderboard import rank_text
from zoo.comparison.ranking import Ranking
from zoo.comparison.significance import BlockScores
from zoo.store.files import write_arrays
from zoo.store.journal import JournalEntry, write_journal
from zoo.store.run import Run, all_runs

BLOCKS, SIZE = 20, 1315  # the stored runs' validation text has so many bytes


def invent(name, bpb, seed=0, like="lstm", settings=None, **changes):
    """A copy of a stored run with this score, on blocks that are hard or easy for all alike."""
    run = Run(shutil.copytree(STORED / like, Path("runs", name)))
    by_block = bpb + np.resize([0.5, -0.5], BLOCKS)
    write_arrays(run.folder / "valid_blocks.npz", {"nats": nats(by_block)}, {})
    record = run.record
    run.update(
        settings=record.settings | {"seed": seed} | (settings or {}),
        created=len(all_runs()),
        **{"metrics": record.metrics | {"valid/bpb": bpb}} | changes,
    )
    return run


def nats(bpb):
    return bpb * math.log(2) * SIZE / bpb.shape[-1]


def seeds(recipe, scores):
    return [invent(f"{recipe}-{i}", bpb, i, recipe=recipe) for i, bpb in enumerate(scores)]


def ranked(runs):
    return Ranking.of_runs([run.results() for run in runs])


def table(markdown):
    header, _, *rows = (line[2:-2].split(" | ") for line in markdown.splitlines() if "|" in line)
    return {row[0]: dict(zip(header[1:], row[1:], strict=True)) for row in rows}


@pytest.fixture
def race():
    seeds("far", [1.50, 1.51, 1.52])
    seeds("near", [1.30, 1.32, 1.34])
    seeds("top", [1.28, 1.30, 1.32])
    invent("counted", 1.60, like="bigram")


@pytest.mark.parametrize(("freedom", "printed"), [(1, 12.706), (2, 4.303), (9, 2.262), (120, 1.98)])
def test_students_t_is_that_of_the_printed_tables(freedom, printed):
    scores = np.arange(freedom + 1.0)
    margin = BlockScores.of(nats(scores[:, None]), SIZE).seed_margin
    assert margin / scores.std(ddof=1) * math.sqrt(freedom + 1) == pytest.approx(printed, abs=1e-3)


def share_told_apart(counts, seed_luck, text_luck, blocks, gap=0.0, trials=1500):
    draw, alarms = np.random.default_rng(0), 0

    def model(seeds, difficulty):
        luck = seed_luck * (seeds > 1)  # one fit stands for a counted model
        own = text_luck * math.sqrt(blocks) * draw.laplace(size=blocks)
        noise = luck * (draw.normal(size=(seeds, 1)) + draw.normal(size=(seeds, blocks)))
        return BlockScores.of(nats(difficulty + own + noise), SIZE)

    for _ in range(trials):
        difficulty = draw.normal(2, 0.5, blocks)
        found, margin = model(counts[0], difficulty + gap).gap_from(model(counts[1], difficulty))
        alarms += abs(found) > margin
    return alarms / trials


@pytest.mark.parametrize("counts", [(2, 2), (3, 3), (1, 2), (1, 3), (10, 3)])
@pytest.mark.parametrize(("seed_luck", "text_luck"), [(0.01, 0), (0.01, 0.002), (0, 0.01)])
def test_equal_models_are_told_apart_at_most_one_time_in_twenty(counts, seed_luck, text_luck):
    for blocks in (5, 200):
        assert share_told_apart(counts, seed_luck, text_luck, blocks, trials=600) < 0.07


def test_the_margin_is_no_wider_than_it_must_be():
    assert 0.04 < share_told_apart((1, 3), 0.01, 0, 200) < 0.06
    assert 0.04 < share_told_apart((1, 1), 0, 0.01, 200) < 0.06
    assert share_told_apart((3, 3), 0.01, 0.002, 200, gap=0.06) > 0.9


def test_seeds_share_a_row_and_only_rows_within_luck_are_tied(race, cli):
    rows = table(cli("runs", "--markdown").out)
    assert [(name, row["valid bpb"], row["spread"], row["rank"]) for name, row in rows.items()] == [
        ("top (3 seeds)", "1.3000", "0.0200", "1 (tied with 2)"),
        ("near (3 seeds)", "1.3200", "0.0200", "2 (tied with 1)"),
        ("far (3 seeds)", "1.5100", "0.0100", "3"),
        ("counted", "1.6000", "", "4"),
    ]
    top = rows["top (3 seeds)"]
    assert (top["parameters"], top["passes"], top["minutes"]) == ("3,382", "0.71", "0.05")
    assert top["runs"] == "top-0, top-1, top-2" and rows["counted"]["passes"] == "1.00"


def test_json_and_csv_keep_a_line_for_each_run(race, cli):
    names = [run.name for run in all_runs()]
    for command in (["runs"], ["compare", *names]):
        objects = {one["name"]: one for one in json_lines(cli(*command, "--json").out)}
        rows = {row["name"]: row for row in csv.DictReader(io.StringIO(cli(*command, "--csv").out))}
        assert sorted(objects) == sorted(rows) == sorted(names)
        one, row = objects["near-0"], rows["near-0"]
        assert one["metrics"]["valid/bpb"] == float(row["valid/bpb"]) == 1.30
        assert one["mean"] == float(row["mean"]) == pytest.approx(1.32)
        assert (one["rank"], one["tied_with"], one["seeds"], row["tied_with"]) == (2, [1], 3, "1")
    assert one["difference"]["bpb"] == pytest.approx(1.30 - 1.50)
    assert one["difference"]["one_seed"] == ["far-0", "near-0"]
    margin = 4.303 * math.hypot(0.01, 0.02) / math.sqrt(3)
    assert one["mean_difference"]["high"] == pytest.approx(1.32 - 1.51 + margin, abs=1e-4)


def test_one_seed_never_wins_without_the_caveat(race, cli):
    one = cli("compare", "top-0", "near-0")
    assert "top-0 is better on this text, unless that is the luck of one seed" in one.out
    assert "--seeds 3" in one.err
    three = cli("compare", *(f"{name}-{i}" for name in ("top", "near", "far") for i in range(3)))
    near, far = (line for line in three.out.splitlines() if "95%" in line)
    assert "they are tied" in near and "top (3 seeds) is better on this text." in far
    assert "1.2800, 1.3000, 1.3200" in three.out and "one seed" not in three.out + three.err


def test_a_tie_on_two_seeds_asks_for_a_third(cli):
    seeds("a", [1.0, 1.1]), seeds("b", [1.5, 1.6])
    done = cli("runs")
    assert "1 (tied with 2)" in done.out and "Two seeds" in done.err


@pytest.mark.parametrize(
    ("other", "rows"),
    [
        ({}, 1),
        ({"settings": {"data.text": ["moved/story.txt"], "train.log_every": 5}}, 1),
        ({"seed": 0}, 2),
        ({"settings": {"train.learning_rate": 0.5}}, 2),
        ({"parent": "another"}, 2),
        ({"tokenizer_digest": "another"}, 2),
        ({"system": {"backend": "jax"}}, 2),
        ({"status": "stopped"}, 2),
    ],
)
def test_only_runs_that_differ_in_nothing_but_the_seed_are_averaged(other, rows):
    runs = invent("a", 1.0), invent("b", 1.1, **{"seed": 1} | other)
    assert len(ranked(runs).as_given) == rows


def test_a_race_keeps_its_own_seeds_when_an_older_run_had_one_of_them():
    runs = [invent("older", 1.0, recipe="r"), *seeds("r", [1.0, 1.1])]
    assert [[run.name for run in row.runs] for row in ranked(runs).as_given] == [
        ["older"],
        ["r-0", "r-1"],
    ]


@pytest.mark.parametrize("metrics", [{}, {"valid/bpb": 1.05}])  # before its first check, or after
def test_a_seed_that_diverged_leaves_its_recipe_unranked(cli, metrics):
    seeds("risky", [1.0, 1.1])
    invent("blown", 9, seed=2, recipe="risky", status="diverged", metrics=metrics)
    invent("safe", 2.0)
    rows = table(cli("runs", "--markdown").out)
    assert list(rows) == ["safe", "risky (3 seeds)"] and not rows["risky (3 seeds)"]["valid bpb"]
    assert rows["risky (3 seeds)"]["status"].startswith("2 finished, 1 diverged")


def test_a_tie_that_could_not_be_tested_is_said_to_be_so(race, cli):
    Path("runs/top-1/valid_blocks.npz").write_text("torn")
    done = cli("runs", "--markdown")
    assert "tied with" not in done.out and "not tested for top (3 seeds)" in done.err


def test_ties_in_the_table_are_those_of_each_pair_alone():
    draw = random.Random(0)
    for recipe in "abcdefgh":
        centre = draw.uniform(1, 1.4)
        seeds(recipe, [draw.gauss(centre, 0.015) for _ in range(draw.choice([2, 3, 4]))])
    rows = ranked(all_runs()).best_first
    assert [row.rank for row in rows] == [*range(1, 9)]
    assert 0 < sum(len(row.tied_with) for row in rows) < 8 * 7

    def margin(row):
        count = len(row.scores)
        return {2: 12.706, 3: 4.303, 4: 3.182}[count] * statistics.stdev(row.scores) / count**0.5

    for a in rows:
        gaps = {b: abs(statistics.mean(a.scores) - statistics.mean(b.scores)) for b in rows}
        tied = [b.rank for b in rows if b != a and gaps[b] < math.hypot(margin(a), margin(b))]
        assert a.tied_with == tied
    rows[2].tied_with = [1, 2, 4, 6, 7, 8]
    assert rank_text(rows[2]) == "3 (tied with 1-2, 4, 6-8)"


def with_curves(valid, train, passes=8, **settings):
    """A run of 800 steps, with these losses at even distances."""
    metrics = {"train/epoch": passes, "valid/bpb": 1}
    run = invent("run", 1, settings=settings, steps=800, metrics=metrics)
    points = {"valid/latest_perplexity": np.exp(valid).tolist(), "train/loss": train}
    entries = [
        JournalEntry(800 * number // len(values), 0, 0, {key: value})
        for key, values in points.items()
        for number, value in enumerate(values, 1)
    ]
    write_journal(run.journal_path, entries)
    return run.results()


FALLING = [5, 4.5, 4.2, 4, 3.9, 3.8, 3.75, 3.74]
MEMORISING = [5, 4, 3.4, 3, 2.6, 2.3, 2.1, 2]


@pytest.mark.parametrize(
    ("valid", "train", "more", "expected"),
    [
        (FALLING, FALLING, {}, True),
        ([5, 4.2, 4.05, 4, 3.99, 3.985, 3.982, 3.98], [4] * 8, {}, False),  # last is best, but flat
        ([5, 4.2, 4.05, 4, 3.97, 3.95, 3.93, 3.92], MEMORISING, {}, False),
        ([5, 4.5, 4.2, 4, 3.7, 3.8, 3.9, 3.9], FALLING, {}, False),  # it has turned
        ([5, 4.5, 4.2, 4, 3.9, 3.7, 3.8, 3.8], FALLING, {"train.patience": 2}, False),
        ([3.8], FALLING, {"passes": 0.7}, True),
        ([3.8], [5, 4, 4, 4, 4, 4, 4, 4], {"passes": 0.7}, False),
        ([3.8], FALLING, {}, None),  # on text that it has seen before, training proves nothing
    ],
)
def test_still_improving_asks_more_than_that_the_last_check_was_best(valid, train, more, expected):
    assert was_still_improving(with_curves(valid, train, **more)) is expected


def test_a_stored_run_is_marked_from_its_journal_in_every_ranking(stored, cli):
    command = "zoo resume lstm train.max_steps=120"
    for arguments in (["runs"], ["compare", "bigram", "lstm"]):
        assert "finished, still improving" in cli(*arguments).out
    assert command in cli("compare", "bigram", "lstm").err
    listed = {one["name"]: one for one in json_lines(cli("runs", "--json").out)}
    assert (listed["lstm"]["still_improving"], listed["lstm"]["longer"]) == (True, command)
    assert listed["bigram"]["still_improving"] is None


@pytest.mark.parametrize(
    ("length", "longer"),
    [
        ({}, "train.max_steps=120"),
        ({"train.epochs": 1.5}, "train.epochs=3"),
        ({"train.minutes": 2}, "train.minutes=4"),
        ({"train.minutes": 0.01}, "train.minutes=0.07"),  # beyond the 3.2 s that it took
        ({"train.minutes": 2, "train.max_steps": 900}, "train.minutes=4 train.max_steps=1800"),
    ],
)
def test_the_longer_command_lifts_every_limit_on_the_run(length, longer):
    run = invent("my run", 1, settings={"train.max_steps": None} | length)
    assert longer_command([run.results()]) == f"zoo resume 'my run' {longer}"


@pytest.mark.long
def test_the_page_stands_alone_fits_a_narrow_pane_and_keeps_text_as_text(race, cli, page):
    nasty = " ".join([*AWKWARD, "<img src=x onerror=alert(1)>", "BODY", "w" * 150])
    shown = nasty.replace("\x1b", "\\x1b")
    samples = [{"prompt": nasty, "continuation": nasty}]
    for seed in (0, 1):
        changes = {"recipe": nasty, "corpus": nasty, "samples": samples}
        invent(f"odd-{seed}", 3 + seed / 100, seed, settings={"data.marker": nasty}, **changes)
    invent("elsewhere", 0.1, like="gru"), invent("cut", 0.2, status="stopped")
    cli("compare", *(run.name for run in all_runs()), "--html", "out/page.html")
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    page.set_viewport_size({"width": 514, "height": 600})
    page.goto(url := Path("out/page.html").absolute().as_uri())
    assert [address for address in fetched if not address.startswith("data:")] == [url]
    assert page.evaluate("document.documentElement.scrollWidth") <= 514
    drawn = "[...document.images].map(i => i.naturalWidth > 0)"
    assert page.evaluate(drawn) == [True] * 6  # a group of one run has curves, but no costs
    headings = page.locator("h2").all_inner_texts()
    assert [one.split()[0] for one in headings if " of group " in one].count("Costs") == 1
    assert "“story”" in page.title() and "12,128 bytes for training" in page.inner_text("body")
    big = page.locator(".wide", has_text="1.3000")
    assert big.evaluate("table => table.scrollWidth <= table.clientWidth")
    assert [" ".join(row.split()) for row in big.locator("tr").all_inner_texts()[1:5:3]] == [
        "top (3 seeds) 1 (tied with 2) 1.3000 0.0200 3,382 0.0 0.05 finished, still improving",
        f"counted 4 1.6000 {Run(STORED / 'bigram').record.parameters:,} 0.0 0.00 finished",
    ]
    names = big.locator("td:first-child").all_inner_texts()
    assert names[4:] == [f"{shown} (2 seeds)"]  # and no other text's
    assert shown in page.locator(".settings td").all_inner_texts()
    assert shown * 2 in page.locator("pre").all_inner_texts()
    left, right = (card.bounding_box() for card in page.locator(".samples > div").all()[:2])
    assert left["y"] == right["y"] and left["x"] < right["x"]


def test_the_page_replaces_only_itself(stored, cli):
    Path("mine.html").write_text("<p>mine")
    for path in ("mine.html", "runs", "page.png"):
        cli("compare", "lstm", "--html", path, "--plot", "curves.png", refused=True)
    assert Path("mine.html").read_text() == "<p>mine" and not Path("curves.png").exists()
    for name in ("lstm", "bigram"):
        assert json_lines(cli("compare", name, "--json", "--html", "page.html").out)
    assert "lstm" not in Path("page.html").read_text("utf-8").split("<img")[0]
