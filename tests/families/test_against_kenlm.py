"""Kneser-Ney's perplexity against that of KenLM, on a text that needs no download.

The figures are from KenLM 0.3.0, built from its source archive on PyPI. To get them again, call
`write_texts()` and run, for each ORDER:

    lmplz --order ORDER --memory 100M < train.txt > model.arpa
    query -v summary model.arpa < test.txt    # "Perplexity including OOVs"
"""

import random
from pathlib import Path

import pytest

import zoo


def write_texts():
    """Each word depends on the one before, and a few are far commoner than the rest."""
    uniform = random.Random(0).random  # whose sequence no version of Python will change

    def sentence():
        word, words = 0, []
        while not words or uniform() > 0.12:
            base = word * 7 if uniform() < 0.6 else 0
            word = (base + int(1 / (uniform() + 1e-4))) % 3000
            words.append(f"w{word}")
        return " ".join(words) + "\n"

    for split, lines in (("train", 3000), ("valid", 100), ("test", 300)):
        Path(f"{split}.txt").write_text("".join(sentence() for _ in range(lines)))


@pytest.mark.parametrize(("order", "kenlm"), [(2, 21.482213), (3, 22.672437), (5, 23.531609)])
def test_kneser_ney_gives_kenlms_perplexity(order, kenlm):
    write_texts()
    settings = {"model.order": order, "tokenizer.kind": "word", "data.documents": "lines"}
    settings |= {"data.valid": "valid.txt", "data.test": "test.txt"}
    settings["data.repeats"] = "keep"  # KenLM trained on every line
    model = zoo.run("kneser-ney", settings, text="train.txt", offline=True, quiet=True)
    assert model.metrics["test/perplexity"] == pytest.approx(kenlm, rel=1e-5)
