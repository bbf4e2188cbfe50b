"""A web export, in Chromium and under Node, against Python."""

import json
import random
import shutil
import subprocess
import unicodedata
from pathlib import Path

import pytest

import zoo
from tests.helpers import AWKWARD, story, tiny
from tests.inference import languages
from tests.web.conftest import MODULES
from zoo.exports.web.folder import RUNTIME_VERSION

pytestmark = pytest.mark.long
STRINGS = [
    *AWKWARD,
    "",
    " ",
    "a  b\t c ",
    "\n\nx \r\ny\n",
    "▁a▁ b",
    "🙂👍🏽",
    "\ufeffa\x00b",
    "e\u0301",
]
STRINGS += ["don't well-known 'tis", "a<|endoftext|>\nb", "<unk> <eos>", "猫が好き", "किताब घर"]
STRINGS += [unicodedata.normalize("NFD", "Zoé 고래"), "ab " * 1500]
CASED = ["It was fun. Beauti", "HAP", "I don’", "I DON’T KN", "so ❤\ufe0f", "li"]
ASKED = """async ([texts, prompts]) => {
  const found = {ids: texts.map((text) => model.encode(text)), scores: [], words: [], written: []};
  for (const text of texts) found.scores.push(await model.score(text));
  for (const prompt of prompts) {
    found.words.push(await model.suggest(prompt, 3));
    found.written.push(await model.generate(prompt, {tokens: 6, temperature: 0}));
  }
  return found;
}"""


def assert_same(page, model, texts, prompts):
    found = page.evaluate(ASKED, [texts, prompts])
    assert found["ids"] == [*map(model.encode, texts)]
    for ours, theirs in zip(found["scores"], model.score(texts), strict=True):
        assert (ours["tokens"], ours["bytes"]) == (theirs.tokens, theirs.bytes), theirs.text
        assert ours["logProbability"] == pytest.approx(theirs.log_probability, 1e-4), theirs.text
    for prompt, ours in zip(prompts, found["words"], strict=True):
        theirs = model.next_words(prompt, 3)
        assert [one["word"] for one in ours] == [word for word, _ in theirs], prompt
        assert [one["probability"] for one in ours] == pytest.approx([p for _, p in theirs], 1e-3)
    assert found["written"] == [model.generate(one, tokens=6, temperature=0) for one in prompts]


def typed(text):
    """The text as it stands after each key, and then as it is deleted again."""
    stages = [text[:length] for length in range(len(text) + 1)]
    return stages + stages[::-3]


def test_the_tests_runtime_is_the_one_that_an_export_names():
    installed = json.loads((MODULES / "onnxruntime-web" / "package.json").read_bytes())
    assert installed["version"] == RUNTIME_VERSION


@pytest.mark.parametrize(
    ("name", "text", "others"),
    [
        ("stories", 'Zorblat said, "I can\'t play." Then Zorb', ["One day. " * 40 + "Th", *CASED]),
        (
            "korean",
            "이 영화 정말 재미있었다",
            ["ㅇ", "이 영", "이 영ㅎ", "이 영호", "정말 잼", "괜찬"],
        ),
    ],
)
def test_a_shipped_model_answers_as_in_python(shipped_export, open_export, name, text, others):
    page = open_export(shipped_export(name))
    assert_same(
        page, zoo.load(f"zoo:{name}"), [text, *STRINGS, "고" * 1500], typed(text) + others + AWKWARD
    )


@pytest.mark.parametrize(
    ("recipe", "settings"),
    [
        ("gru", {"tokenizer.kind": "unigram", "tokenizer.vocab_size": 420, "train.quantize": True}),
        ("lstm", {"tokenizer.kind": "char", "data.documents": "lines", "data.exact": True}),
        ("mlp", {"tokenizer.fold_case": True, "tokenizer.split_punctuation": True}),
    ],
)
def test_every_tokenizer_answers_as_in_python(open_export, recipe, settings):
    draw = random.Random(0)
    phrases = "".join(draw.choice(["猫が好き", "犬が走る", "猫が走る"]) + "。\n" for _ in range(60))
    more = languages.text(60) + story(seed=1)
    Path("story.txt").write_text(story() + phrases + more, "utf-8")
    model = tiny(recipe, settings | {"train.max_steps": 60, "model.hidden_size": 32})
    noise = ["".join(draw.choices("Adaseth 고래猫が.", k=30)) for _ in range(60)]
    prompts = [*typed("Bo feeds a 고래"), "猫", "猫が", "Qux sees Q", *languages.OFFERS]
    assert_same(open_export(model.export("web", "web")), model, STRINGS + noise, prompts)


def test_the_page_offers_words_takes_one_and_keeps_text_as_text(shipped_export, open_export):
    page = open_export(shipped_export("stories"))

    def offered(text):
        page.wait_for_function("t => document.getElementById('words').dataset.for === t", arg=text)
        return page.locator("#words button").all_inner_texts()

    page.keyboard.type("Once upon a t")
    assert offered("Once upon a t")[0] == "time"
    page.click("#words button")
    assert page.input_value("#text") == "Once upon a time "
    text = "<img src=x onerror=document.title=1></textarea> one"
    page.fill("#text", text)
    assert "onerror" in page.evaluate("t => model.suggest(t, 99)", text).__repr__()
    assert offered(text) and page.input_value("#text") == text
    assert not page.locator("img").count() and page.title() != "1"


def test_the_cards_code_prints_what_it_says_under_node(shipped_export):
    node = shutil.which("node") or pytest.skip("needs Node")
    folder = shutil.copytree(shipped_export("stories"), Path("web"))
    (folder / "node_modules").symlink_to(MODULES)
    *_, code, _, printed, _ = (folder / "README.md").read_text("utf-8").split("```")
    (folder / "try.js").write_text(code.removeprefix("js"), "utf-8")
    done = subprocess.run([node, "try.js"], cwd=folder, capture_output=True, encoding="utf-8")
    (score, *rest), (expected, *same) = done.stdout.splitlines(), printed.splitlines()[1:]
    assert rest == same and float(score) == pytest.approx(float(expected), abs=0.011), done.stderr
