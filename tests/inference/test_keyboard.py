"""Suggesting words as someone types, in several scripts, and counting the keys that it saves."""

import math
import random
from pathlib import Path

import numpy as np
import pytest
import regex

import zoo
from data_prep.progress import Progress
from data_prep.word_list import last_word, word_pattern
from tests.helpers import STORED, find_run, json_lines, story
from tests.inference import languages
from zoo.inference.keyboard.keyboard import Keyboard
from zoo.inference.keyboard.keys import keys_of
from zoo.inference.keyboard.lexicon import Lexicon
from zoo.inference.keyboard.replay import replay


def counted(text, **settings):
    changes = {"tokenizer.vocab_size": 330, "data.repeats": "keep"}
    changes |= {key.replace("__", "."): value for key, value in settings.items()}
    return zoo.run("kneser-ney", changes, text=text, offline=True, quiet=True)


def offered(model, prompt, count=3):
    return [word for word, _ in model.next_words(prompt, count)]


def babble(seed=0):
    """A text of many words that begin alike."""
    draw = random.Random(seed)
    words = ["".join(draw.choices("abcd", k=draw.randint(1, 6))) for _ in range(150)]
    lines = (" ".join(draw.choices(words, range(150), k=8)) for _ in range(400))
    return "".join(f"{line}.\n" for line in lines)


@pytest.mark.parametrize("kind", ["bpe", "unigram", "char"])
def test_the_quick_search_agrees_with_scoring_every_word(kind):
    model, draw = counted(babble(), tokenizer__kind=kind), random.Random(1)
    words = model.source.words
    tokenizer = model.source.tokenizer
    predictor = model.source.predictor()
    ends = [not (s[:1].isalnum() or s[:1] in b"'-" or s[0] > 127) for s in tokenizer.spellings]

    def probability(before, word):
        start, own = model.encode(before), tokenizer.encode(f" {word}")
        ids = np.array([start + own], np.int32)
        p = np.exp(predictor.step(ids, predictor.initial_state(1))[0][0, len(start) - 1 :])
        return math.prod(p[range(len(own)), own].tolist()) * p[-1, ends].sum()

    for _ in range(6):
        before, word = " ".join(draw.choices(words, k=3)), draw.choice(words)
        every = {one: probability(before, one) for one in words}
        for begun in (word[:n] for n in range(len(word) + 1)):
            best = sorted((p for one, p in every.items() if one.startswith(begun)), reverse=True)
            found = model.next_words(f"{before} {begun}", 4)
            assert [every[one] for one, _ in found] == pytest.approx(best[:4], 1e-3)
            scale = [p / every[one] for one, p in found]
            assert scale == pytest.approx([scale[0] if begun else 1] * len(found), 1e-3)
            assert sum(p for _, p in found) <= 1


def test_only_words_seen_twice_or_typed_earlier_are_offered():
    rare = "Bo sees Annabel and R2D2 and R2D2 .\nBo sees Anselm .\nCy sees Anselm .\n"
    model = counted(story(100) + rare + story(100, seed=1))
    assert set(offered(model, "Bo sees An", 50)) == {"Anselm", "And"}
    assert not offered(model, "Bo sees R2") and not offered(model, "Bo sees trn")
    assert offered(model, "Annabel waved.\nBo sees Ann") == ["Annabel"]
    assert not offered(model, "Bo sees Ann")  # another text's words are not kept


def test_an_export_has_the_list_and_says_so(cli):
    model = counted("story.txt", data__documents="lines")
    assert "words.txt.gz lists" in cli("export", model.name, "out", "--format", "arpa").err
    assert "words.txt.gz lists" in Path("out/README.md").read_text("utf-8")
    assert zoo.load("out").next_words("Bo f") == model.next_words("Bo f")
    Path("out/words.txt.gz").write_bytes(b"damaged")
    assert "damaged" in cli("generate", "out", "--words", refused=True).err
    assert zoo.load("out").score("Bo").nats > 0


def test_a_run_with_no_list_still_suggests():
    model = zoo.load(STORED / "kneser-ney")
    assert model.source.words is None and {"finds", "feeds"} <= set(offered(model, "Bo f"))


def test_korean_is_matched_by_its_keys():
    assert keys_of("괜찮아 a") == "ㄱㅗㅐㄴㅊㅏㄴㅎㅇㅏ a"
    model = counted("나는 학교에 가고 공부를 하고 과일을 먹는다\n" * 60)
    assert set(offered(model, "나는 ㅎ")) == set(offered(model, "나는 학")) == {"학교에", "하고"}
    assert set(offered(model, "나는 고")) == {"공부를", "과일을"}
    assert offered(model, "나는 학ㄱ") == ["학교에"]


def test_a_script_without_spaces_gets_what_could_follow():
    draw = random.Random(0)
    lines = (
        f"私は{draw.choice(['猫', '犬', '小鳥'])}が{draw.choice(['好きです', '苦手です'])}。\n"
        for _ in range(200)
    )
    text = "".join(lines)
    model = counted(text, tokenizer__vocab_size=285)
    found = offered(model, "私は猫が", 2)
    assert {word[0] for word in found} == {"好", "苦"} and all(
        f"が{word}" in text for word in found
    )


def test_a_word_has_its_marks_and_inner_joiners():
    found = word_pattern().findall("'tis well-known--don’t_किताब 猫が3")
    assert found == ["tis", "well-known", "don’t", "किताब", "猫", "が", "3"]


def test_words_end_where_unicodes_rules_put_a_boundary():
    draw, boundary = random.Random(0), regex.compile(r"(?wV1)\b")
    letters = ["a", "É", "ệ", "e\u0301", "م", "ی\u200c", "צ", "ה", "कि", "क्", "고", "ㅎ"]
    between = [*[""] * 6, " ", ", ", "'", "’", "״", '"', "·", "!", " ❤\ufe0f", "''"]
    for _ in range(300):
        text = "".join(draw.choice(letters) + draw.choice(between) for _ in range(8))
        words = [part for part in boundary.split(text) if part[:1].isalpha()]
        assert word_pattern().findall(text) == words, text


@pytest.mark.parametrize("emoji", ["❤\ufe0f", "1\ufe0f\u20e3", "ℹ\ufe0f", "👍🏽", "👩\u200d"])
def test_an_emoji_is_no_word(emoji):
    assert (last_word(f"so {emoji}"), last_word(f"so {emoji}go")) == ("", "go")


@pytest.mark.parametrize("kind", ["bpe", "word"])
def test_a_word_is_found_however_it_is_typed_and_comes_in_that_form(kind):
    model = counted(languages.text(), tokenizer__kind=kind, tokenizer__vocab_size=420)
    found = {typed: set(offered(model, typed)) for typed in languages.OFFERS}
    assert found == languages.OFFERS
    assert model.next_words("l’homme voit ") == model.next_words("l'homme voit ")


def test_a_word_that_is_listed_in_several_forms_is_offered_once():
    model = counted("The cat won't see the CAT . THE cat won’t see Tom\n" * 40)
    assert sorted(offered(model, "see t", 9)) == ["Tom", "the"]
    assert sorted(offered(model, "see T", 9)) == ["THE", "The", "Tom"]
    assert len(offered(model, "cat w", 9)) == 1


def test_a_stored_list_offers_no_mark_without_a_letter():
    source = counted("story.txt").source
    lexicon = Lexicon(source.tokenizer, ["\ufe0f", "cat"])
    assert [one.word for one in Keyboard(source.text_model(), lexicon).suggest("", 9)] == ["cat"]


def test_a_key_or_a_backspace_reads_few_tokens_and_changes_no_result():
    source, read = counted(babble()).source, []
    model, lexicon = source.text_model(), Lexicon(source.tokenizer, source.words)
    for name in ("nats", "probabilities"):
        real = getattr(model.predictor, name)
        setattr(
            model.predictor, name, lambda t, *rest, real=real: read.append(t.size) or real(t, *rest)
        )
    keyboard, text = Keyboard(model, lexicon), babble(1)[:3000]
    keyboard.suggest(text[:-40], 3)
    for length in [*range(-39, 0), *range(-1, -40, -1)]:
        read.clear()
        found = keyboard.suggest(text[:length], 3)
        assert sum(read) < 100
        if length % 8 == 0:
            anew = Keyboard(model, lexicon).suggest(text[:length], 3)
            assert sum(read) > 500 and [one.word for one in found] == [one.word for one in anew]
            assert [one[1] for one in found] == pytest.approx([one[1] for one in anew], 1e-4)


def test_typing_worked_by_hand():
    offers = {
        "": ["a", "the"],
        "the ": ["cat"],
        "the cat s": ["sat"],
        "the cat sat, 고ㄹ": ["고래"],
    }
    typing = replay(lambda text: offers.get(text, []), ["the cat sat, 고래 no.", "a"], Progress())
    # the, cat: a tap each, with the space. sat: s and a tap. ", ": 2. 고래: ㄱㅗㄹ and a tap, with
    # the space. "no.": 3. a: a tap.
    assert (typing.keys, typing.keys_used) == (22, 1 + 1 + 2 + 2 + 4 + 3 + 1)
    assert typing.figures() == {"keystrokes_saved": 1 - 14 / 22, "top1": 2 / 6, "top3": 3 / 6}


def test_a_phrase_enters_all_of_its_letters():
    typing = replay(lambda text: {"猫": ["は", "が好き"]}.get(text, []), ["猫が好き。"], Progress())
    assert (typing.keys, typing.keys_used, typing.words, typing.among_three) == (5, 3, 4, 1)


def test_every_tokenizer_types_the_same_text_and_the_figures_are_kept(cli):
    found = []
    for kind in ("word", "bpe"):
        name = counted("story.txt", tokenizer__kind=kind).name
        found += json_lines(cli("eval", name, "--typing", "--json", "--offline").out)
    assert found[0]["keys"] == found[1]["keys"] and found[0]["words"] == found[1]["words"] > 200
    assert all(0.6 < one["keystrokes_saved"] < 0.8 and one["top1"] < one["top3"] for one in found)
    assert "typing/valid/keystrokes_saved" in find_run(name).evaluations_path.read_text()
    assert zoo.load(name).evaluate_typing()["top3"] == found[1]["top3"]
    Path("marks.txt").write_text("... !\n")
    assert "no words" in cli("eval", name, "marks.txt", "--typing", refused=True).err
    assert "--cache" in cli("eval", name, "--typing", "--cache", refused=True).err


def test_a_web_export_says_what_it_cannot_hold(cli, stored):
    assert (
        "no single network" in cli("export", "kneser-ney", "a", "--format", "web", refused=True).err
    )
    assert "its member" in cli("export", "mixture", "a", "--format", "web", refused=True).err
    assert "word lists" in cli("export", "lstm", "a", "--format", "web", refused=True).err


def test_a_lean_export_has_no_copy_and_says_why_it_does_not_open(cli):
    model = counted("story.txt", data__documents="lines")
    for _ in range(2):
        assert not (model.export("out", "arpa", lean=True) / "weights.npz").exists()
    assert "--lean" in cli("generate", "out", refused=True).err
    cli("export", model.name, "out", "--format", "arpa", "--force")
    assert zoo.load("out").score("Bo").nats == model.score("Bo").nats
