"""The explorer and the report as files in Chromium, in a wide window and in MLflow's pane."""

import random
import re
from pathlib import Path

import numpy as np
import pytest

import zoo
from data_prep.tokenizers.words import WordTokenizer
from tests.helpers import STORED, source_of
from zoo.reports import embeddings as embeddings_module
from zoo.reports.embeddings import Embeddings
from zoo.reports.explorer import explorer_page

WIDE, NARROW = {"width": 1300, "height": 800}, {"width": 514, "height": 600}
# Notes where the canvas is really told to put text, and how often its size is asked for.
WATCH = """
window.drawn = [], window.sizeReads = 0;
const pen = CanvasRenderingContext2D.prototype, { clearRect, fillText } = pen;
pen.clearRect = function (...all) { drawn = []; clearRect.apply(this, all); };
pen.fillText = function (text, x, y) {
  const { left, top } = this.canvas.getBoundingClientRect();
  drawn.push({ text, x: left + x, y: top + y - 4, width: this.measureText(text).width });
  fillText.call(this, text, x, y);
};
const { get } = Object.getOwnPropertyDescriptor(Element.prototype, "clientWidth");
Object.defineProperty(Element.prototype, "clientWidth", {
  get() { sizeReads++; return get.call(this); },
});
"""


def many_words(count=1500):
    tokenizer = WordTokenizer(["<eos>", "<unk>", *(f"word{i}" for i in range(count))])
    vectors = np.random.default_rng(0).normal(size=(tokenizer.vocab_size, 6))
    return Embeddings(vectors.astype("float32"), tokenizer)


def explore(page, embeddings, size=WIDE):
    Path("map.html").write_text(explorer_page(embeddings, "mine"), "utf-8")
    page.add_init_script(f"{{{WATCH}}}")
    page.set_viewport_size(size)
    page.goto(Path("map.html").absolute().as_uri())


def labels(page):
    """What the map shows, once it has caught up."""
    frames = "done => requestAnimationFrame(() => requestAnimationFrame(() => done(drawn)))"
    return page.evaluate(f"new Promise({frames})")


def listed(page):
    return page.locator("#list bdi").all_text_contents()


@pytest.mark.long
@pytest.mark.parametrize("size", [WIDE, NARROW], ids=["wide", "narrow"])
def test_a_click_on_a_drawn_word_chooses_that_word(page, size):
    embeddings, draw = many_words(), random.Random(0)
    explore(page, embeddings, size)
    assert page.title() == "mine: embeddings"
    assert page.locator("canvas").bounding_box()["width"] >= 0.8 * size["width"]
    for turn in range(24):
        if turn % 8 == 7:
            page.get_by_label("Zoom in").click()
        label = draw.choice(labels(page))
        page.mouse.click(label["x"] + draw.uniform(0.1, 0.9) * label["width"], label["y"])
        assert page.inner_text("#heading") == f"Nearest to {label['text']}"
        nearest = embeddings.neighbors(embeddings.ids_of(label["text"]), 10)
        assert listed(page) == [token for token, _ in nearest]


@pytest.mark.long
def test_moving_about_keeps_the_selection_and_reads_no_sizes(page):
    explore(page, many_words(), NARROW)
    page.fill("#search", "word7")
    page.keyboard.press("Enter")
    page.get_by_text("Show all").click()
    whole, reads = labels(page), page.evaluate("sizeReads")
    page.get_by_label("Zoom in").click()
    assert labels(page) != whole
    page.get_by_label("Zoom out").click()
    assert labels(page) == whole
    page.mouse.click(200, 200, button="right")
    page.mouse.down()
    page.mouse.move(260, 200, steps=3)
    page.mouse.up()
    page.mouse.move(300, 300)
    moved = labels(page)[0]
    assert (moved["text"], moved["x"]) == ("word7", pytest.approx(whole[0]["x"] + 60, abs=1))
    page.mouse.dblclick(200, 200)
    assert labels(page) == whole and page.inner_text("#heading") == "Nearest to word7"
    assert page.evaluate("sizeReads") - reads < 50


def test_search_finds_a_word_however_it_is_typed_and_shows_it(page):
    embeddings = Embeddings.of(source_of(STORED / "lstm"))
    explore(page, embeddings)
    opening = [label["text"] for label in labels(page)]
    assert sum(len(text) > 1 for text in opening[:15]) == 15
    assert not any(re.match(r"<0x|\\x", text) for text in opening)
    for typed in ("owl", "owl ", " owl ", "OWL"):
        page.mouse.move(20, 20)
        page.mouse.wheel(0, -2000)  # far into an empty corner
        labels(page)
        page.fill("#search", typed)
        assert listed(page)[0] == "␣owl" and "␣owl" in [label["text"] for label in labels(page)]
    for typed in ("owls", "catfox", "red cat", "고래밥"):
        page.fill("#search", typed)
        pieces = [embeddings.labels[i] for i in embeddings.tokenizer.encode(f" {typed}")]
        assert listed(page) == [piece.replace(" ", "␣") for piece in pieces]


@pytest.mark.long
def test_tokens_that_the_map_leaves_out_are_listed_and_said_to_be(page, monkeypatch):
    monkeypatch.setattr(embeddings_module, "GRAPH_TOKENS", 100)
    embeddings = many_words(400)
    explore(page, embeddings)
    assert "first 100 of 402 tokens" in page.inner_text("#count")
    page.fill("#search", "word5 word399")
    assert listed(page) == ["word5", "word399"]
    page.keyboard.press("Enter")
    assert listed(page) == [t for t, _ in embeddings.neighbors(embeddings.ids_of("word5"), 10)]
    assert "not on the map" in page.inner_text("#list")


@pytest.mark.long
def test_inspect_names_its_pages_and_they_fit_a_narrow_pane(page, stored, cli):
    printed = dict(line.split(": ") for line in cli("inspect", "mlp", "--offline").out.splitlines())
    page.set_viewport_size(NARROW)
    page.goto(Path(printed["Embedding explorer"]).as_uri())
    page.fill("#search", "cat")
    page.keyboard.press("Enter")
    assert listed(page) == [token for token, _ in zoo.load("mlp").neighbors("cat")]
    page.goto(Path(printed["Report"]).as_uri())
    scales = page.evaluate("[...document.images].map(image => image.width / image.naturalWidth)")
    assert len(scales) >= 2 and min(scales) > 0.75  # which leaves the type at 11 px
    Path(f"{'y' * 100}.txt").write_text("x" * 300)
    cli("inspect", "bigram", "--text", f"{'y' * 100}.txt", "--output", "long.html")
    page.goto(Path("long.html").absolute().as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") <= NARROW["width"]


@pytest.mark.long
def test_a_marked_dot_covers_no_word_and_a_click_on_it_chooses_it(page):
    explore(page, Embeddings.of(source_of("zoo:shakespeare")))
    marks = "markedTokens().map(id => [labels[id], screenX(id), screenY(id)])"
    for turn in range(1, 11):
        page.fill("#search", "good")
        page.keyboard.press("Enter")
        page.get_by_text("Show all").click()
        drawn, dots = labels(page), page.evaluate(marks)
        assert drawn[0]["text"] == "␣good"
        for _, x, y in dots:
            assert not any(-3 < x - w["x"] < w["width"] + 3 and abs(y - w["y"]) < 9 for w in drawn)
        name, x, y = dots[turn]
        page.mouse.click(x, y)
        on_top = [other for other, u, v in dots if np.hypot(u - x, v - y) < 2]
        assert page.inner_text("#heading").removeprefix("Nearest to ") in on_top, name
        page.fill("#search", "")
    page.get_by_label("Zoom out").click()
    page.mouse.click(5, 5)
    assert not listed(page)
    page.fill("#search", "e")
    assert re.search(r"\d+ found; the first 50", page.inner_text("#heading"))
    page.fill("#search", "rat")
    assert "".join(listed(page)[:2]) == "␣rat" and "␣rather" in listed(page)


@pytest.mark.long
def test_the_comparison_shows_what_differs_and_folds_the_rest_away(page, stored, cli):
    cli("compare", "lstm", "gru", "kneser-ney", "--html", "page.html")
    page.goto(Path("page.html").absolute().as_uri())
    keys = page.locator(".settings td:first-child").filter(visible=True)
    shown = keys.all_text_contents()
    assert {"tokenizer.kind", "model.order", "model.hidden_size"} <= {*shown}
    assert "train.log_every" not in shown
    page.get_by_text("The other settings").click()
    assert "train.log_every" in keys.all_text_contents()[len(shown) :]
    assert "Spread" not in page.inner_text("body")  # one seed has none


@pytest.mark.long
def test_two_fingers_zoom_about_their_middle_and_named_tokens_are_found(page):
    explore(page, Embeddings.of(source_of(STORED / "lstm")), NARROW)
    for typed, token in [("<eos>", "<eos>"), ("<EOS>", "<eos>"), ("<0xEA>", "<0xEA>")]:
        page.fill("#search", typed)
        page.keyboard.press("Enter")
        assert page.inner_text("#heading") == f"Nearest to {token}"
    touch, box = page.context.new_cdp_session(page), page.locator("canvas").bounding_box()
    page.get_by_text("Show all").click()
    places = "[300, 301].map(id => [screenX(id), screenY(id)])"
    before, middle = np.array(page.evaluate(places)), np.array([200, 150])
    for kind, half in [("touchStart", 20), ("touchMove", 40), ("touchMove", 60), ("touchEnd", 0)]:
        x, y = (middle + [box["x"], box["y"]]).tolist()
        fingers = [{"x": x + side * half, "y": y} for side in (-1, 1) if half]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
        labels(page)
    np.testing.assert_allclose(page.evaluate(places), middle + 3 * (before - middle), atol=2)
    assert page.inner_text("#heading") == "Nearest to <0xEA>"
