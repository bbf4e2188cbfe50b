"""Every printed link, followed in headless Chromium against the server of `zoo ui`."""

import re
import socket
from pathlib import Path

import matplotlib.image
import psutil
import pytest

import zoo
from tests.helpers import AWKWARD, TINY, find_run, shell, start, story, wait_for
from tests.tracking.helpers import add_run
from zoo.store.record import LeftOut
from zoo.tracking import address

expect = pytest.importorskip("playwright.sync_api").expect
NEURAL = ["train.max_steps=60", "--text", "story.txt", *TINY]
pytestmark = pytest.mark.long
TRIALS = "a-sweep-whose-name-is-too-long-for-the-column-that-shows-it"


def links(done):
    """The links that a command printed, by the words before each. A later one wins a tie."""
    return dict(re.findall(r"^ *(\S.*?):? +(http://127\S+)$", done.stdout, re.M))


def started_ui(port):
    ui = start("ui", "--port", port, "--no-browser")
    wait_for(lambda: Path("mlflow.db.ui").exists() or ui.poll() is not None)
    return ui


def visit(page, url):
    page.goto("about:blank")  # or only the part after # would change, and the page not load
    page.goto(url)


def test_each_printed_link_opens_on_what_it_promises(page, database):
    Path("story.txt").write_text(" ".join(AWKWARD) + "\n" + story())
    with socket.create_server(("127.0.0.1", 0)) as busy:
        ui = started_ui(busy.getsockname()[1])
    try:
        (raced,) = links(shell("run", "bigram", "lstm", *NEURAL)).values()
        ended = links(shell("resume", "lstm-1"))  # it has finished, so this only prints its ending
        swept = links(
            shell("sweep", "kneser-ney", "model.order=2,3", "--text", "story.txt", "--name", TRIALS)
        )
        compared = links(shell("compare", "bigram-1", "lstm-1"))
        inspected = links(shell("inspect", "lstm-1"))
        assert ended.keys() == {"this run", "embeddings", "leaderboard"}
        assert compared.keys() == {"curves", "samples"}
        assert ended["leaderboard"] in links(shell("ui", "--no-browser")).values()
        check_leaderboard(page, ended["leaderboard"])
        visit(page, raced)
        expect(page.frame_locator("iframe").get_by_role("heading", name="Ranking")).to_be_visible()
        check_run(page, ended["this run"])
        check_explorer(page, ended["embeddings"])
        check_curves(page, compared["curves"])
        check_samples(page, compared["samples"], ["bigram-1", "lstm-1"])
        trials = [f"{TRIALS}-0", f"{TRIALS}-1"]
        counted = links(shell("compare", *trials))
        assert counted.keys() == {"leaderboard", "samples"}
        assert counted["leaderboard"] == ended["leaderboard"]
        check_samples(page, counted["samples"], trials)
        visit(page, ended["leaderboard"].partition("&viewState")[0])
        expect(page.get_by_text("5 matching runs")).to_be_visible()  # no filter has stuck
        check_sweep(page, swept["In MLflow"])
        check_report(page, inspected["In MLflow"])
    finally:
        ui.terminate()
        errors = ui.communicate()[1]
    assert "is busy" in errors and not Path("mlflow.db.ui").exists()


def test_the_leaderboard_shows_doubts_and_copies_beside_the_score(page, database, cli, no_models):
    add_run("clean", left_out=LeftOut())
    add_run("doubted", left_out=LeftOut(), doubts=["It may have seen this text."])
    add_run("copied", left_out=LeftOut(bytes=54321, documents=7))
    cli("sync")
    ui = started_ui(0)
    try:
        visit(page, address.leaderboard_url(find_run("clean").mlflow_link["experiment_id"]))
        for name, text in [("doubted", "It may have seen this text."), ("copied", "54321")]:
            cell = page.get_by_role("gridcell").filter(has_text=text)
            expect(cell).to_be_in_viewport(ratio=0.99)
            row, box = page.get_by_role("link", name=name).bounding_box(), cell.bounding_box()
            assert box["y"] <= row["y"] < box["y"] + box["height"]
    finally:
        ui.terminate()
        ui.communicate()


def test_a_killed_ui_takes_its_server_along(database):
    ui = started_ui(0)
    servers = psutil.Process(ui.pid).children(recursive=True)
    ui.kill()
    ui.communicate()
    try:
        assert len(servers) >= 2
        wait_for(lambda: not any(map(is_alive, servers)), seconds=60)
    finally:
        for server in filter(is_alive, servers):
            server.kill()


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def check_leaderboard(page, url):
    visit(page, url)
    names = ["bigram-1", "lstm-1", f"{TRIALS}-0", f"{TRIALS}-1"]
    scores = {name: zoo.load(name).metrics["valid/bpb"] for name in names}
    expect(page.get_by_text("4 matching runs")).to_be_visible()  # the sweep's parent is none
    tops = {name: page.get_by_role("link", name=name).bounding_box()["y"] for name in names}
    assert sorted(names, key=tops.get) == sorted(names, key=scores.get)
    for text in [*(f"{score:.9f}"[:5] for score in scores.values()), "order=2", "order=3"]:
        expect(page.get_by_role("gridcell").filter(has_text=text).first).to_be_in_viewport()

    page.locator("label:has(input[value=CHART])").click()
    first_chart = page.locator(".js-plotly-plot").first
    expect(first_chart.locator(".scatterlayer path").first).to_be_attached()
    expect(page.get_by_role("heading", name="valid/latest_bpb")).to_be_in_viewport()


def check_run(page, url):
    visit(page, url)
    expect(page.get_by_text("Recipe lstm on story")).to_be_visible()
    page.get_by_role("tab", name="Model metrics").click()
    expect(page.get_by_text("lstm-1 (train/").first).to_be_visible()
    expect(page.locator(".js-plotly-plot .scatterlayer path").first).to_be_attached()


def check_explorer(page, url):
    visit(page, url)
    frame = page.frame_locator("iframe")
    search, listed = frame.locator("#search"), frame.locator("#list bdi")
    for token in AWKWARD:
        shown = token.replace("\x1b", "\\x1b")
        search.fill(shown)
        expect(listed.first).to_have_text(shown)
    search.fill("cat")
    listed.first.click()
    nearest = [token.replace("\x1b", "\\x1b") for token, _ in zoo.load("lstm-1").neighbors("cat")]
    expect(listed).to_have_text(nearest)


def check_curves(page, url):
    visit(page, url)
    plot = page.locator(".js-plotly-plot")
    expect(plot.locator(".scatterlayer .js-line").first).to_be_attached()
    boxes = (one.bounding_box() for one in plot.locator(".scatterlayer .js-line").all())
    line = max(filter(None, boxes), key=lambda box: box["width"])
    axes = plot.locator(".nsewdrag").first.bounding_box()
    assert line["width"] > 0.3 * axes["width"] and line["height"] > 0.15 * axes["height"]
    marks = [
        trace.locator(".point").count() for trace in plot.locator(".scatterlayer .trace").all()
    ]
    assert 1 in marks and max(marks) >= 4  # a final score alone, and a curve's checks
    expect(plot.locator(".xtitle")).to_have_text("Step")
    for name in ("bigram-1", "lstm-1"):
        expect(page.get_by_text(f"{name} (valid/bpb)")).to_be_in_viewport()


def check_samples(page, url, names):
    visit(page, url)
    expect(page.get_by_text("2 matching runs")).to_be_visible()
    lefts = set()
    for name in names:
        sample = find_run(name).record.samples[0]["continuation"]
        cell = page.get_by_role("gridcell").filter(has_text=" ".join(sample.split()[:14])).first
        expect(cell).to_be_in_viewport()
        lefts.add(cell.bounding_box()["x"])
    assert len(lefts) == 2


def check_sweep(page, url):
    visit(page, url)
    width = matplotlib.image.imread(Path("sweeps", TRIALS, "sweep.png")).shape[1]
    is_drawn = "w => [...document.images].some(i => i.naturalWidth == w && i.checkVisibility())"
    wait_for(lambda: page.evaluate(is_drawn, width), pause=0.5)


def check_report(page, url):
    visit(page, url)
    report = page.frame_locator("iframe")
    expect(report.get_by_role("heading").first).to_contain_text("lstm-1")
    expect(report.get_by_text(re.compile("gradient", re.I)).first).to_be_visible()
