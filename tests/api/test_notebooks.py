"""The Python interface as a notebook uses it."""

import html
from pathlib import Path

import pandas as pd
import pytest

import zoo
from tests.helpers import ROOT, STORED, story, tiny, users_environment

QUICK = {"offline": True, "quiet": True}


@pytest.mark.long
def test_the_example_runs_in_a_kernel():
    nbclient, nbformat = map(pytest.importorskip, ("nbclient", "nbformat"))
    notebook = nbformat.read(ROOT / "examples" / "bigram_to_lstm.ipynb", 4)
    install, *cells = (cell for cell in notebook.cells if cell.cell_type == "code")
    assert install is notebook.cells[0] and install.source.startswith("%pip install")
    install.source = ""
    Path("short.txt").write_text(story().replace("and", "could"), "utf-8")
    cells[0].source += '\nSETTINGS = {"data.text": "short.txt"}'
    nbclient.NotebookClient(notebook).execute(env=users_environment())
    shown = [kind for cell in cells for output in cell.outputs for kind in output.get("data", {})]
    assert (shown.count("image/png"), shown.count("text/html")) == (5, 2)


def test_text_in_memory_gives_what_a_file_gives():
    parts = {"text": story(), "valid": story(20, 1), "test": story(20, 2)}
    for name, text in parts.items():
        Path(f"{name}.txt").write_text(text, "utf-8")
    files = {name: f"{name}.txt" for name in parts}
    assert (
        zoo.run("bigram", **parts, **QUICK).metrics == zoo.run("bigram", **files, **QUICK).metrics
    )
    lists = {name: zoo.Documents(pd.Series(text.splitlines())) for name, text in parts.items()}
    by_line = zoo.run("bigram", {"data.documents": "lines"}, **files, **QUICK)
    assert zoo.run("bigram", **lists, **QUICK).metrics == by_line.metrics
    for strings in (story().splitlines(), pd.Series(["a"])):
        with pytest.raises(zoo.UserError, match="zoo.Documents"):
            zoo.run("bigram", text=strings)


@pytest.mark.long
def test_a_cell_can_be_run_twice_but_replaces_nothing_else():
    def cell(overrides=None, text=None):
        model = tiny(overrides=overrides, name="mine", text=text or story())
        model.export("out", "embeddings")
        model.plot().save("curves.png")
        return Path("runs/mine/run.json").read_bytes()

    assert cell() == cell() and len(zoo.runs()) == 1
    with pytest.raises(zoo.UserError, match="another train.window"):
        cell({"train.window": 5})
    with pytest.raises(zoo.UserError, match="another (data.)?text"):
        cell(text=story(seed=1))
    with pytest.raises(zoo.UserError, match="holds an export"):
        zoo.load(STORED / "gru").export("out", "embeddings")


def test_tables_are_data_frames(cli):
    assert zoo.runs().empty
    for _ in range(2):
        swept = zoo.sweep(
            "kneser-ney", {"model.order": [1, 3], "tokenizer.kind": "word"}, text=story(), **QUICK
        )
    assert [*swept["model.order"]] == [3, 1] and swept["mean"].is_monotonic_increasing
    found = zoo.runs()
    assert [*found["valid/bpb"]] == [*swept["mean"]] and [*found["rank"]] == [1, 2]
    compared = zoo.compare(found["name"])
    assert [*compared["model.order"]] == [3, 1]
    assert compared["difference"][1] == pytest.approx(swept["mean"].diff()[1], 1e-4)
    assert compared["difference_low"][1] > 0


def test_scores_and_a_history_have_all_their_columns():
    model = zoo.load(STORED / "gru")
    scores = model.score(["Bo sees", "a yak"], by_word=True)
    frame = pd.DataFrame(scores)
    for column in ("text", "log_probability", "perplexity", "bpb", "tokens", "bytes", "lost"):
        assert [*frame[column]] == [getattr(line, column) for line in scores]
    assert [*pd.DataFrame(scores[1].by_word)["unknown"]] == [False, True]
    assert model.history.set_index("step")["valid/bpb"][60] == model.metrics["valid/bpb"]
    with pytest.raises(zoo.UserError, match="give the column"):
        model.score(frame)


def test_a_report_in_a_notebook_keeps_the_users_text_as_text():
    Path("odd.txt").write_text('"></iframe><script>alert(1)</script>\n' * 9)
    shown = zoo.load(STORED / "bigram").inspect("odd.txt")._repr_html_()
    assert shown.count("<") == 2 and "<script" not in html.unescape(shown)
