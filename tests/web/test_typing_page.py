"""The typing page on a phone's screen: by touch, with an input method, and with files missing."""

import re
import shutil
from pathlib import Path

import pytest

from tests.helpers import ROOT
from zoo.exports.web.folder import RUNTIME_VERSION

pytestmark = pytest.mark.long
WIDTH = 320
ARE_CURRENT = """() => {
  const text = document.getElementById("text");
  return document.getElementById("words").dataset.for === text.value.slice(0, text.selectionStart);
}"""


@pytest.fixture
def screen():
    return {"viewport": {"width": WIDTH, "height": 560}, "has_touch": True, "is_mobile": True}


def offered(page):
    page.wait_for_function(ARE_CURRENT, timeout=30_000)
    return page.locator("#words button").all_inner_texts()


def tap(page, word):
    page.locator("#words button").nth(offered(page).index(word)).tap()


def shown(page):
    """The text, with a bar at each end of the selection."""
    ends = "t => [t.value, t.selectionStart, t.selectionEnd]"
    value, start, end = page.locator("#text").evaluate(ends)
    selected = f"{value[start:end]}|" if end > start else ""
    return f"{value[:start]}|{selected}{value[end:]}"


def begin(page, text):
    before, _, after = text.partition("|")
    page.fill("#text", before + after)
    page.locator("#text").evaluate("(t, at) => t.setSelectionRange(at, at)", len(before))


def test_suggestions_are_taken_and_undone_as_on_a_phone(page, serve, shipped_export):
    serve(shipped_export("stories"))
    page.tap("#text")
    page.keyboard.type("Once upon a t")
    page.locator("#text").evaluate("t => { t.onblur = () => (window.lostFocus = true) }")
    tap(page, "time")
    tap(page, "there")
    page.keyboard.type("w")
    for expected in ("time there |", "time |", "t|"):
        page.keyboard.press("Control+z")
        assert shown(page) == f"Once upon a {expected}"
    page.keyboard.press("Control+Shift+z")
    assert shown(page) == "Once upon a time |" and not page.evaluate("window.lostFocus")

    for before, word, keys, after in [
        ("Once upon a t|iem there", "time", "", "Once upon a time |there"),
        ("Once upon a t|iem, there", "time", "", "Once upon a time|, there"),
        ("Once upon a |there", "time", "", "Once upon a time |there"),
        ("Once upon a t", "time", ".", "Once upon a time.|"),
        ("Once upon a t", "time", " !", "Once upon a time !|"),
        ("Once upon a t", "time", "\n", "Once upon a time\n|"),
        ("Zoe\u0301 was HAP", "HAPPY", "s.", "Zoe\u0301 was HAPPY s.|"),
        ("I don’", "don’t", "", "I don’t |"),
    ]:
        begin(page, before)
        tap(page, word)
        page.keyboard.type(keys)
        assert shown(page) == after

    begin(page, "Once upon a t")
    assert offered(page)[0] == "time"
    box = page.locator("#text").bounding_box()
    page.touchscreen.tap(box["x"] + 32, box["y"] + 20)
    page.wait_for_function("document.getElementById('text').selectionStart < 5")
    assert "Once" in offered(page)
    begin(page, "Once upon a t")  # as a drag of the cursor's handle does: with no key and no click
    assert offered(page)[0] == "time"
    page.locator("#text").evaluate("t => t.setSelectionRange(7, 7)")
    assert offered(page)[0] == "upon"


def test_korean_is_composed_and_its_words_fit_the_screen(page, serve, shipped_export):
    serve(shipped_export("korean"))
    page.tap("#text")
    input_method = page.context.new_cdp_session(page)

    def compose(*stages):
        for text in stages:
            place = {"selectionStart": len(text), "selectionEnd": len(text)}
            input_method.send("Input.imeSetComposition", {"text": text, **place})

    page.keyboard.insert_text("이 영")
    compose("ㅎ", "호")
    assert "영화" in offered(page)
    page.keyboard.press("Control+Enter")  # which belongs to the input method
    assert "영화" not in shown(page)
    tap(page, "영화")
    compose("ㅈ", "저", "정")
    assert shown(page) == "이 영화 정|"

    long_words = " ".join(f"{'뷁' * 14}{last}" for last in "가나다")  # too wide in any font
    for text in ("재미있었", "좋아요❤\ufe0f", f"{long_words} 뷁"):
        begin(page, text)
        assert len(offered(page)) == 3, text
        for button in page.locator("#words button").all():
            overflow = "b => [b.scrollWidth - b.clientWidth, b.scrollHeight - b.clientHeight]"
            box = button.bounding_box()
            assert button.evaluate(overflow) == [0, 0] and box["x"] + box["width"] <= WIDTH
            assert min(box["width"], box["height"]) >= 44


def test_what_is_missing_is_named(page, serve, shipped_export):
    for missing in ("model.js", "model.json", "model.onnx", "words.txt.gz", "ort.wasm.min.mjs"):
        serve(shipped_export("stories"), without=missing)
        assert f"/{missing} is missing" in page.inner_text("#status:has-text('did not load')")
    serve(shipped_export("stories"), without=".wasm")
    assert "files of onnxruntime-web" in page.inner_text("#status:has-text('did not load')")
    folder = shutil.copytree(shipped_export("stories"), Path("web"))
    for name in ("model.onnx", "words.txt.gz"):
        (folder / name).write_bytes((folder / name).read_bytes()[:999])
        serve(folder)
        assert f"/{name} is damaged" in page.inner_text("#status:has-text('did not load')")


def test_the_documented_page_runs_and_wrong_arguments_are_named(page, serve, shipped_export):
    (example,) = re.findall(
        r"```html\n(.*?)```", (ROOT / "docs/typing.md").read_text("utf-8"), re.S
    )
    assert f"onnxruntime-web@{RUNTIME_VERSION}/" in example
    folder = shutil.copytree(shipped_export("stories"), Path("web"))
    (folder / "mine.html").write_text(example, "utf-8")
    serve(folder, name="mine.html")
    assert page.inner_text("body:has-text('t')") == "time"
    page.evaluate("async () => { window.model = await (await import('./model.js')).load() }")
    for call, named in {
        "model.suggest(5)": "must be a string",
        "model.suggest('a', 0)": "count must be",
        "model.suggest('a', '3')": 'not "3"',
        "model.score(['a'])": "must be a string",
        "model.generate('a', 50)": "{tokens: 50}",
        "model.generate('a', {maxTokens: 5})": "no option maxTokens",
        "model.generate('a', {tokens: -1})": "tokens must be",
        "model.generate('a', {temperature: NaN})": "temperature must be",
        "model.decode('a')": "array of ids",
        "model.decode([1e6])": "an id must be",
        "model.wordAt('a', 2)": "from 0 to 1",
        "(await import('./model.js')).load({})": "URL of an export's folder",
    }.items():
        tried = f"async () => {{ try {{ await {call} }} catch (error) {{ return error.message }} }}"
        assert named in (page.evaluate(tried) or ""), call
