"""The printed links, followed in headless Chromium against MLflow's real server."""

import re
import shutil
import socket
from pathlib import Path

import pytest

import zoo
from tests.helpers import AWKWARD, TINY, shell, start, story, wait_for

BROWSER = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.mark.skipif(not BROWSER, reason="needs Chromium")
def test_the_links_lead_to_the_leaderboard_the_curves_and_the_explorer():
    api = pytest.importorskip("playwright.sync_api")
    Path("story.txt").write_text(" ".join(AWKWARD) + "\n" + story())
    with socket.create_server(("127.0.0.1", 0)) as busy:
        ui = start("ui", "--port", busy.getsockname()[1], "--no-browser")
        wait_for(lambda: Path("mlflow.db.ui").exists() or ui.poll() is not None)
    try:
        done = shell("run", "bigram", "lstm", *TINY, "train.max_steps=8", "--text", "story.txt")
        run_url, leaderboard_url = re.findall(r"http://127\S+", done.stdout)[-2:]
        with api.sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=BROWSER, args=QUIET).new_page(
                viewport={"width": 1700, "height": 1000}
            )
            page.route(re.compile(r"^https?://(?!127\.0\.0\.1)"), lambda route: route.abort())
            page.set_default_timeout(120_000)
            api.expect.set_options(timeout=120_000)
            check_leaderboard(page, leaderboard_url)
            page.goto(run_url)
            page.get_by_role("tab", name="Model metrics").click()
            api.expect(page.get_by_text("lstm-1 (train/").first).to_be_visible()
            api.expect(page.locator(".js-plotly-plot .scatterlayer path").first).to_be_attached()
            check_explorer(page, api.expect)
    finally:
        ui.terminate()
        errors = ui.communicate()[1]
    assert "is busy" in errors and not Path("mlflow.db.ui").exists()


def check_leaderboard(page, url):
    page.goto(url)
    tops = []
    for name in ("bigram-1", "lstm-1"):  # best first, though the newest would come first
        score = f"{zoo.load(name).metrics['valid/bpb']:.9f}"[:5]
        tops.append(page.get_by_role("gridcell").filter(has_text=score).first.bounding_box()["y"])
    assert tops[0] < tops[1]


def check_explorer(page, expect):
    page.get_by_role("tab", name="Artifacts").click()
    page.get_by_text("embeddings", exact=True).click()
    page.get_by_text("explorer.html", exact=True).click()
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
    canvas = frame.locator("canvas")
    before = canvas.screenshot()
    canvas.hover()
    page.mouse.wheel(0, -400)
    wait_for(lambda: canvas.screenshot() != before)
    search.fill("")
    canvas.click()
    expect(frame.locator("#heading")).to_contain_text("Nearest to")
