"""`--worst`, `--rarer-than` and `--best`."""

import csv
import io
import json
import random
from pathlib import Path

import numpy as np
import pytest

import zoo
from tests.helpers import data_path, json_lines, story
from zoo.evaluation.lines import LineScore
from zoo.evaluation.rarity import Rarity

QUIET = {"offline": True, "quiet": True}


def write(name, lines):
    Path(name).write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return name


def shares_by_length(sizes, flags):
    """Among the shortest third, the middle one and the longest."""
    in_order = np.array(flags)[np.argsort(sizes, kind="stable")]
    return [third.mean() for third in np.array_split(in_order, 3)]


def test_the_worst_come_first_under_their_header(cli, stored):
    draw = random.Random(0)
    lines = [" ".join(draw.sample(line.split(), 11)) for line in story(40).splitlines()]
    write("table.csv", ["id,text", *(f"{n},{line}" for n, line in enumerate(lines)), "40,"])
    order = np.argsort([-line.bpb for line in zoo.load("kneser-ney").score(lines)], kind="stable")
    asked = ["score", "kneser-ney", "table.csv", "--worst"]
    assert cli(*asked, 3).out.splitlines() == ["id,text", *(f"{n},{lines[n]}" for n in order[:3])]
    assert [row["line"] - 1 for row in json_lines(cli(*asked, 99, "--json").out)] == [*order]
    rows = csv.DictReader(io.StringIO(cli(*asked, 2, "--csv").out))
    assert [int(row["id"]) for row in rows] == [*order[:2]]


def test_unknown_words_do_not_hide_a_record(cli, stored):
    odd = "Bo sees the qqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqq cat and Cy sees a dog ."
    write("log.txt", [*story(9, seed=4).splitlines(), odd])
    assert cli("score", "kneser-ney", "log.txt", "--worst", 1).out == odd + "\n"
    assert odd in cli("score", "kneser-ney", "log.txt", "--rarer-than", "5%").out


COSTS = {  # of records of some sizes, in nats
    "bytes apart": lambda draw, n: draw.gamma(0.4 * n, 2),
    "a rate for each record": lambda draw, n: n * draw.lognormal(0, 0.3, len(n)),
    "a dear opening": lambda draw, n: draw.gamma(8, 4, len(n)) + draw.gamma(0.1 * n, 1),
    "rare bursts": lambda draw, n: 0.1 * n + 12 * draw.poisson(0.002 * n) + draw.random(len(n)),
}


@pytest.mark.parametrize("source", COSTS)
def test_the_share_holds_for_short_and_long_records_of_many_sources(source):
    draw = np.random.default_rng(0)

    def lines(count):
        sizes = np.exp(draw.uniform(2, 6.5, count)).astype(int)
        costs = zip(COSTS[source](draw, sizes).tolist(), sizes.tolist(), strict=True)
        return [LineScore(nats, 1, size, text="", by_token=[]) for nats, size in costs]

    rarity, fresh = Rarity(lines(6000), 0.01, 0), lines(15_000)
    shares = shares_by_length([line.bytes for line in fresh], [*map(rarity.is_rare, fresh)])
    assert min(shares) >= 0.005 and max(shares) <= 0.02


def test_records_that_all_cost_the_same_are_not_rare():
    usual, dearer = (LineScore(nats, 1, 9, text="", by_token=[]) for nats in (3, 4))
    rarity = Rarity([usual] * 200, 0.01, 0)
    assert (rarity.is_rare(usual), rarity.is_rare(dearer)) == (False, True)


@pytest.mark.long
@pytest.mark.parametrize("name", ["varied/queries-en.txt", "korean/train.txt"])
def test_one_percent_of_real_fresh_text_is_flagged(cli, name):
    lines = data_path(name).read_text("utf-8").splitlines()[:24_000]
    random.Random(1).shuffle(lines)
    parts = {"text": write("a.txt", lines[:9000]), "valid": write("b.txt", lines[9000:14_000])}
    zoo.run("kneser-ney", {"data.documents": "lines"}, **parts, **QUIET)
    fresh = lines[14_000:]
    out = cli("score", "latest", write("c.txt", fresh), "--rarer-than", "1%", "--json").out
    flagged = {row["line"] - 1 for row in json_lines(out)}
    sizes = [len(line.encode()) for line in fresh]
    shares = shares_by_length(sizes, [n in flagged for n in range(len(fresh))])
    assert min(shares) >= 0.005 and max(shares) <= 0.02


def test_lines_are_judged_by_lines_and_records_by_records(cli):
    def records(name, count, seed):
        return write(name, (json.dumps({"text": story(3, seed + n)}) for n in range(count)))

    parts = {"text": records("a.jsonl", 100, 0), "valid": records("b.jsonl", 40, 100)}
    zoo.run("kneser-ney", {"data.repeats": "keep"}, **parts, **QUIET)
    for file, least in [("a.jsonl", "40 validation record(s)"), ("story.txt", "120 validation")]:
        said = cli("score", "latest", file, "--rarer-than", "0.1%", refused=True).err
        assert least in said
        share = said.partition("can tell is ")[2].partition(":")[0]
        assert share == {"a.jsonl": "2.5%", "story.txt": "0.83%"}[file]
        cli("score", "latest", file, "--rarer-than", share)


def test_the_best_run_and_its_probability_follow_from_the_scores(cli):
    texts = {"plain": story(), "other": story().replace("the", "this")}
    for name, text in texts.items():
        zoo.run("kneser-ney", text=write(f"{name}.txt", [text]), name=name, **QUIET)
    lines = ["Bo sees the old cat", "", "Bo sees this old cat", "Bo sees"]
    asked = ["score", *texts, write("asked.txt", lines), "--best"]
    p = np.exp([[line.log_probability for line in zoo.load(n).score(lines)] for n in texts])
    rows = json_lines(cli(*asked, "--json").out)
    assert [(row["line"], row["text"]) for row in rows] == [*enumerate(lines, 1)]
    assert [row["best"] for row in rows[:3]] == ["plain", None, "other"]
    assert rows[3]["probability"] == pytest.approx(p[:, 3].max() / p[:, 3].sum())
    table = list(csv.DictReader(io.StringIO(cli(*asked, "--csv").out)))
    assert [*table[0]] == ["text", "line", "best", "probability"]
    assert [row["best"] or None for row in table] == [row["best"] for row in rows]
    head, first, *_ = map(str.split, cli(*asked).out.splitlines())
    assert (head[:2], first[0], first[2:]) == (["best", "probability"], "plain", lines[0].split())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("bigram story.txt --worst 0", "--worst"),
        ("bigram story.txt --worst 3 --keep 20%", "does not go with"),
        ("bigram story.txt --rarer-than 5", "--rarer-than cannot be '5'"),
        ("bigram story.txt --rarer-than 5% --min-bpb 2", "does not go with"),
        ("bigram kneser-ney story.txt --rarer-than 5%", "name one run"),
        ("bigram story.txt --best", "two or more"),
        ("bigram kneser-ney story.txt --best", "kneser-ney has a vocabulary of words"),
        ("bigram kneser-ney story.txt --best --worst 1", "does not go with"),
    ],
)
def test_refusals(cli, stored, arguments, cause):
    assert cause in cli("score", *arguments.split(), refused=True).err


def test_an_export_has_no_validation_text_to_go_by(cli, stored):
    Path("runs/bigram/held_out.npz").unlink()
    assert (
        "holds none" in cli("score", "bigram", "story.txt", "--rarer-than", "5%", refused=True).err
    )
