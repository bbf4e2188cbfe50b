"""A model that is open stays one model, whatever becomes of its run."""

import json
import shutil
from pathlib import Path

import pytest

import zoo
from tests.helpers import STORED, source_of, story, tiny
from zoo.exports import folder
from zoo.store.files import digest_of


def answers(model, export):
    model.export(export, "embeddings" if model.source.card.is_neural else "arpa")
    exported = zoo.load(export)
    return (
        model.metrics["valid/bpb"],
        model.history.to_dict(),
        model.evaluate().nats,
        model.score("Ada sees a fox .").nats,
        model.generate("Bo", tokens=5, seed=0),
        exported.metrics["valid/bpb"],
        digest_of(exported.source.weights),
    )


def test_a_model_outlives_its_run_and_another_of_that_name(cli):
    def counted(order):
        settings = {"model.order": order, "tokenizer.kind": "word", "data.documents": "lines"}
        return zoo.run("kneser-ney", settings, text="story.txt", name="a", offline=True)

    untouched = counted(3)  # of which nothing has been asked yet
    expected = answers(zoo.load("a"), "before")
    cli("rm", "a", "--yes")
    Path("story.txt").write_text(story(seed=1), "utf-8")
    other = counted(2)
    assert repr(answers(untouched, "after")) == repr(expected) != repr(answers(other, "other"))
    assert zoo.compare(untouched, other)["model.order"].tolist() == [3, 2]
    with pytest.raises(zoo.UserError, match="another run has its name"):
        zoo.resume(untouched)


@pytest.mark.long
def test_a_model_is_not_changed_by_resuming_its_run():
    untouched = tiny(name="a")
    expected = answers(zoo.load("a"), "before")
    longer = zoo.resume(untouched, {"train.max_steps": 40}, offline=True)
    assert repr(answers(untouched, "after")) == repr(expected)
    assert longer.evaluate().nats < untouched.evaluate().nats
    untouched.evaluate(cache=True)
    assert not Path("runs/a/evaluations.jsonl").exists()  # that score is not the run's any more
    score = longer.evaluate(cache=True).bpb
    recorded = json.loads(Path("runs/a/evaluations.jsonl").read_text())["metrics"]
    assert recorded["cache/valid/bpb"] == score


def test_an_export_has_the_weights_that_it_began_with(stored, monkeypatch):
    write = folder.write_model

    def while_training_goes_on(*arguments):
        write(*arguments)
        shutil.copyfile(STORED / "lstm" / "weights.npz", "runs/gru/weights.npz")

    monkeypatch.setattr(folder, "write_model", while_training_goes_on)
    zoo.load("gru").export("out", "embeddings")
    assert digest_of(source_of("out").weights) == digest_of(source_of(STORED / "gru").weights)
