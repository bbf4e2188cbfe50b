"""The probability that a text begins so: its properties, its cost, and the examples that use it."""

import functools
import gc
import itertools
import math
import random
import runpy
import tracemalloc
import unicodedata
from pathlib import Path

import numpy as np
import pytest
import sentencepiece

import zoo
from data_prep.errors import UserError
from data_prep.reading import Reading
from data_prep.tokenizers.pieces import PieceTokenizer
from tests.helpers import ROOT, STORED, long_except, python, story
from zoo.contract import Predictor
from zoo.inference.prefix.prefix import empty_prefix, extend
from zoo.text_model import TextModel

ROUNDING = 1e-5  # nats, of float32
KINDS = ["byte", "char", "bpe", "unigram", "word", "folded", "foreign", "bpe in lines"]


def korean(lines, seed=0):
    draw = random.Random(seed).choice
    who, what = ["고래가", "고양이가", "우리는"], ["바다를", "바람을", "고구마를", "영화를"]
    verbs = ["봅니다.", "보았다.", "좋아한다!"]
    return "".join(f"{draw(who)} {draw(what)} {draw(verbs)}\n" for _ in range(lines))


TEXTS = ["Ada sees the red cat and Bo feeds a fox .", "고양이가 바다를 보았다.\n우리는 고래"]
NEW_TEXTS = ["Adam's foxes sew thread---thee, Cyd!", "똠양꿍을 먹는 고래들🙂 aaaaaaaaaaaa"]


@pytest.fixture(scope="module")
def model_of(tmp_path_factory):
    """Counted models of a text in English and Korean, by kind of tokenizer."""
    folder = tmp_path_factory.mktemp("prefix")
    (text := folder / "both.txt").write_text(story(150) + korean(150), "utf-8")

    @functools.cache
    def trained(kind):
        settings = {"tokenizer.kind": kind.split()[0]}
        if kind == "folded":
            settings = {"tokenizer.kind": "word", "tokenizer.fold_case": True}
            settings["tokenizer.split_punctuation"] = True
        if kind == "foreign":  # which puts a space before a line, and has no bytes
            own = {"model_prefix": folder / "own", "model_type": "bpe", "minloglevel": 3}
            sentencepiece.SentencePieceTrainer.train(input=text, vocab_size=110, **own)
            settings = {"tokenizer.file": str(folder / "own.model")}
        settings["data.documents"] = "lines" if "lines" in kind else "stream"
        settings["data.repeats"] = "keep"
        return zoo.run("kneser-ney", settings, text=text, offline=True, quiet=True)

    return trained


def by_letter(model, text):
    return list(itertools.accumulate(text, zoo.Prefix.extend, initial=model.prefix()))


def assert_properties(model, text, draw):
    prefixes = by_letter(model, text)
    logs = [prefix.log_probability for prefix in prefixes]
    assert logs[0] == 0 and np.isfinite(logs).all() and np.diff(logs).max() <= ROUNDING
    cuts = [0, *sorted(draw.choices(range(len(text)), k=4)), len(text)]
    pieces = model.prefix()
    for start, end in itertools.pairwise(cuts):
        pieces = pieces.extend(text[start:end])
        assert pieces.text == text[:end]
        assert pieces.log_probability == pytest.approx(logs[end], rel=ROUNDING)
    some = draw.sample(prefixes, 6) + prefixes[-1:]
    scores = [line.log_probability for line in model.score([prefix.text for prefix in some])]
    assert [prefix.finish() for prefix in some] == pytest.approx(scores, rel=ROUNDING)


@pytest.mark.parametrize("kind", KINDS)
def test_it_never_rises_is_the_same_however_cut_and_finishes_as_the_score(model_of, kind):
    draw = random.Random(0)
    for text in (*TEXTS, *NEW_TEXTS):
        assert_properties(model_of(kind), text, draw)
    assert_properties(model_of(kind), story(12, seed=5).strip(), draw)  # which is read in windows


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "folded"])
def test_the_next_characters_and_the_end_sum_to_at_most_the_parent(model_of, kind):
    """The end of a line stands for the end, as it does in these models."""
    model, is_lossless = model_of(kind), kind not in ("word", "foreign")
    alphabet = sorted({*story(), *korean(99), *("".join(NEW_TEXTS) if is_lossless else "")})
    texts = TEXTS + NEW_TEXTS if is_lossless else TEXTS
    for text in texts:
        for parent in by_letter(model, text)[::2]:
            is_after_a_gap = not parent.text[-1:].strip()
            # The others drop such white space, so that it would be the same text again.
            letters = [c for c in alphabet if is_lossless or not (is_after_a_gap and c.isspace())]
            children = model.extend([parent] * len(letters), letters)
            total = np.logaddexp.reduce([child.log_probability for child in children])
            assert total <= parent.log_probability + ROUNDING, parent.text
            if is_lossless and not is_after_a_gap:
                ended = children[letters.index("\n")].log_probability
                assert parent.finish() <= ended + ROUNDING


class Recurrence(Predictor):
    """A tiny network with random weights, whose state may be padded to any size."""

    def __init__(self, vocab_size, allowed, padding=0):
        draw = np.random.default_rng(0)
        self.embedding, self.head = (draw.normal(size=(vocab_size, 4)) for _ in range(2))
        self.bias = np.where(np.isin(np.arange(vocab_size), allowed), 0, -200)
        self.padding, self.tokens_read = padding, 0

    def initial_state(self, batch_size):
        return np.zeros((batch_size, 4 + self.padding), np.float32)

    def step(self, tokens, state):
        state, logits = state.copy(), []
        for column in tokens.T:
            state[:, :4] = np.tanh(self.embedding[column] + 0.9 * state[:, 3::-1])
            logits.append(state[:, :4] @ self.head.T + self.bias)
        self.tokens_read += tokens.size
        return np.stack(logits, 1), state


@functools.cache
def tiny_tokenizer(kind):
    draw = random.Random(0)
    lines = (" ".join(draw.choices(["ab", "aab", "b", "bba"], k=5)).encode() for _ in range(99))
    return PieceTokenizer.train(lines, 267, kind)


def tiny_model(kind="bpe", padding=0):
    tokenizer = tiny_tokenizer(kind)
    allowed = [*tokenizer.scores(), tokenizer.newline_id]
    predictor = Recurrence(tokenizer.vocab_size, allowed, padding)
    return TextModel(predictor, tokenizer, Reading(documents="stream", exact=True)), allowed


@pytest.mark.parametrize("kind", ["bpe", "unigram"])
def test_against_every_sequence_of_a_tiny_vocabulary(kind):
    model, allowed = tiny_model(kind)
    tokenizer, predictor = model.tokenizer, model.predictor
    assert 6 <= len(allowed) <= 9 and max(len(tokenizer.spellings[t]) for t in allowed) > 2
    rows = np.array([(model.boundary_id, *row) for row in itertools.product(allowed, repeat=4)])
    nats, _ = predictor.nats(rows[:, :-1], rows[:, 1:], predictor.initial_state(len(rows)))
    p_of = {
        tuple(row[1 : n + 2]): p
        for row, own in zip(rows.tolist(), np.exp(-nats.cumsum(1)), strict=True)
        for n, p in enumerate(own)
    }
    is_own = functools.cache(lambda ids: tokenizer.encode(tokenizer.decode(ids)) == list(ids))
    every, own = {}, {}
    for ids, p in p_of.items():
        text, before = tokenizer.decode(ids), tokenizer.decode(ids[:-1])
        for end in range(len(before) + 1, min(len(text), 4) + 1):
            every[text[:end]] = every.get(text[:end], 0) + p
            own.setdefault(text[:end], 0)
            if is_own(ids[:-1]):
                own[text[:end]] += p
    start = empty_prefix(model)
    assert len(own) == 4 + 4**2 + 4**3 + 4**4
    for text, expected in own.items():
        found = math.exp(start.extend(text).log_probability)
        assert found == pytest.approx(expected, rel=1e-5) and found <= every[text] * (1 + 1e-5)


def test_a_beam_shares_a_large_state_and_gets_the_same_answers():
    megabyte, draw = 1 << 20, random.Random(0)
    endings = ["".join(draw.choices("ab ", k=6)) for _ in range(50)]

    def beam_of(model):
        beam = [empty_prefix(model).extend("ab aab b bba " * 9)] * 50
        for letters in zip(*endings, strict=True):
            beam = extend(model, beam, letters)
        return beam

    large, small = tiny_model(padding=megabyte // 4)[0], tiny_model()[0]
    tracemalloc.start()
    beam = beam_of(large)
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 6 * megabyte and peak < 25 * megabyte
    for one, other in zip(beam, beam_of(small), strict=True):
        assert one.log_probability == pytest.approx(other.log_probability, rel=ROUNDING)
        assert one.finish() == pytest.approx(other.finish(), rel=ROUNDING)


@pytest.mark.parametrize("piece", ["ab bba ", "a"])
def test_neither_work_nor_memory_grows_with_the_text(piece):
    model, _ = tiny_model()
    start = prefix = empty_prefix(model)
    work, contexts = [], []
    for _ in range(4):
        before = model.predictor.tokens_read
        for letter in (piece * 256)[:256]:
            prefix = prefix.extend(letter)
        work.append(model.predictor.tokens_read - before)
        contexts.append(sum(type(one) is type(start._whole) for one in gc.get_objects()))
    assert max(work) <= 2 * 256 and contexts[-1] <= contexts[0] + 8


def test_branches_share_a_step_and_leave_their_parent_as_it_was():
    model, _ = tiny_model()
    parent = empty_prefix(model).extend("ab a")
    log_probability, before = parent.log_probability, model.predictor.tokens_read
    for letter in "ab \n":
        parent.extend(letter)
    assert model.predictor.tokens_read - before == 1
    assert (parent.text, parent.log_probability) == ("ab a", log_probability)
    with pytest.raises(AttributeError):
        parent.log_probability = 0


@pytest.mark.parametrize("kind", ["char", "bpe", "word"])
def test_accents_and_line_ends_may_come_in_parts(model_of, kind):
    model, text = model_of(kind), "Zoé sees a 고래 ệ\n고양이가"
    untidy = unicodedata.normalize("NFD", text).replace("\n", "\r\n")
    last = by_letter(model, untidy)[-1]
    assert last.text == untidy
    assert last.log_probability == pytest.approx(model.prefix(text).log_probability)
    assert last.finish() == pytest.approx(model.score(text).log_probability)


def test_a_word_that_is_begun_is_as_likely_as_its_only_ending(model_of):
    model = model_of("bpe")
    begun, whole = "Ada sees the sma", "Ada sees the small"
    by_tokens = [model.score(text, end=False).log_probability for text in (begun, whole)]
    assert by_tokens[0] < by_tokens[1] - 3
    assert model.prefix(begun).log_probability == pytest.approx(by_tokens[1], abs=0.01)


@pytest.mark.parametrize("name", long_except(["lstm", "transformer", "mixture"], "lstm"))
def test_networks_and_mixtures(name):
    for text in (story(4, seed=7).strip(), NEW_TEXTS[1]):
        assert_properties(zoo.load(STORED / name), text, random.Random(0))


@pytest.mark.long
def test_on_keras_a_change_of_weights_is_seen():
    model = zoo.load(STORED / "rnn")
    before = model.prefix("Ada se")
    model.model.set_weights([0 * array for array in model.model.get_weights()])
    after, uniform = model.prefix("Ada se"), -math.log(model.source.tokenizer.vocab_size)
    assert after.log_probability == pytest.approx(6 * uniform) != before.log_probability
    assert [p.text for p in model.extend([before, after] * 2, "e")] == ["Ada see"] * 4


@pytest.mark.long
def test_a_pretrained_model(tiny_yardstick):
    settings = {"model.source": str(tiny_yardstick)}
    model = zoo.run("gpt2", settings, text="story.txt", offline=True, quiet=True)
    for text in ("Ada sees  the cat\n\nBo's 고래", NEW_TEXTS[1]):
        assert_properties(model, text, random.Random(0))


def test_an_arpa_file_whose_figures_do_not_sum_to_one():
    grams = "-1\t<unk>\n-99\t<s>\n-0.9\t</s>\n-0.7\tcat\n-0.8\tcats\n"
    Path("a.arpa").write_text(f"\\data\\\nngram 1=5\n\n\\1-grams:\n{grams}\n\\end\\\n")
    prefix = zoo.load("a.arpa").prefix("cat")
    assert math.exp(prefix.log_probability) == pytest.approx(10**-0.7 + 10**-0.8, rel=1e-5)
    assert prefix.finish() == pytest.approx(-1.6 * math.log(10))


def test_it_needs_no_framework_once_the_network_is_converted():
    zoo.load(STORED / "lstm").prefix("Ada")
    code = "import sys, zoo; zoo.load(sys.argv[1]).prefix('Ada').finish(); print(*sys.modules)"
    assert not {"keras", "tensorflow", "jax"} & {*python(code, STORED / "lstm").split()}


def test_bad_input_is_refused(model_of):
    model, other = model_of("bpe"), model_of("char")
    start = model.prefix()
    for call, cause in [
        (lambda: model.prefix(None), "must be a string"),
        (lambda: start.extend(b"a"), "must be a string"),
        (lambda: start.extend("\ud800"), "not valid Unicode"),
        (lambda: model.extend([start], ["a", "b"]), "differ in number"),
        (lambda: model.extend(start, "a"), "list of prefixes"),
        (lambda: model.extend(["Ada"], ["a"]), "no prefix of this model"),
        (lambda: other.extend([start], ["a"]), "no prefix of this model"),
    ]:
        with pytest.raises(UserError, match=cause):
            call()
    assert model.extend([], []) == []


@pytest.mark.parametrize("kind", ["bpe", "word"])
def test_the_example_restores_spaces(model_of, kind, capsys):
    text = story(2, seed=9) + "\n" + korean(2, seed=9)
    Path("test.txt").write_text(text, "utf-8")
    example = runpy.run_path(ROOT / "examples" / "restore_spaces.py")
    example["main"](model_of(kind).folder, "test.txt")
    assert capsys.readouterr().out == f"{text}28 of 28 words restored: 100.0%\n"
    right, wrong = map(example["places_of_words"], ["a cat is here", "a cats here"])
    assert len(right & wrong) == 1


def ctc_adapter(model, vocabulary=()):
    example = runpy.run_path(ROOT / "examples" / "ctc_adapter.py")
    return example["ZooLanguageModel"](model, 0.5, 2, vocabulary)


def test_the_adapter_charges_for_what_no_listed_word_begins_with(model_of):
    free, listed = ctc_adapter(model_of("bpe")), ctc_adapter(model_of("bpe"), ["cats"])
    start = free.get_start_state()
    for letters, as_a_word, as_a_beginning in [("cats", 0, 0), ("cat", 5, 0), ("dog", 5, 5)]:
        gains = [one.score(start, letters)[0] for one in (free, listed)]
        assert gains[0] - gains[1] == pytest.approx(as_a_word)
        gains = [one.score_partial_token(letters) for one in (free, listed)]
        assert gains[0] - gains[1] == pytest.approx(as_a_beginning)


@pytest.mark.parametrize("words", [["Bo", "sees", "cats"], ["Bo", "sees", "cats", ""]])
def test_the_adapters_scores_of_words_add_up_to_the_sentences(model_of, words):
    adapter, total = ctc_adapter(model_of("bpe")), 0
    state = adapter.get_start_state()
    for number, word in enumerate(words, 1):
        gain, state = adapter.score(state, word, is_last_word=number == len(words))
        total += gain
    assert total == pytest.approx(0.5 * model_of("bpe").score("Bo sees cats").log_probability + 6)


def test_under_pyctcdecode_the_model_mends_a_misheard_letter(model_of):
    ctc = pytest.importorskip("pyctcdecode")
    labels = ["", *" Bacefhinorstdx"]
    frames = np.array([[c == label for label in labels] for c in "Bo finds the red fax"], float)
    frames[-2, labels.index("o")] = 0.5
    frames = np.log(frames / frames.sum(1, keepdims=True) + 1e-9)
    alphabet = ctc.Alphabet.build_alphabet(labels)
    assert ctc.BeamSearchDecoderCTC(alphabet).decode(frames).endswith("fax")
    decoder = ctc.BeamSearchDecoderCTC(alphabet, ctc_adapter(model_of("bpe")))
    assert decoder.decode(frames) == "Bo finds the red fox"
