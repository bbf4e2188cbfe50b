import json
import statistics
from pathlib import Path

import pytest

import zoo
from tests.helpers import TINY, all_mlflow_runs, client_for, json_lines, shell, start
from zoo.running.job import Job
from zoo.store.run import all_runs

COUNTED = ["sweep", "kneser-ney", "--text", "story.txt", "--offline", "--json"]
NEURAL = ["sweep", "rnn", *TINY, "--text", "story.txt", "--offline", "--json"]


def test_two_workers_lose_and_repeat_no_trial_and_mlflow_nests_them():
    grid = ["model.order=1,2,3,4,5,6", "tokenizer.kind=word,byte,char"]
    workers = [start(*COUNTED, *grid) for _ in range(2)]
    outputs = [worker.communicate() for worker in workers]
    assert [worker.returncode for worker in workers] == [0, 0], outputs
    tried = [(r.record.settings["model.order"], r.record.tokenizer_kind) for r in all_runs()]
    assert len(tried) == len(set(tried)) == 18
    assert sum(errors.count("Trial ") for _, errors in outputs) == 18
    summary = json.loads(next(Path("sweeps").glob("*/summary.json")).read_text())
    assert summary["complete"]
    assert summary["best"]["mean"] == min(run.metrics()["valid/bpb"] for run in all_runs())

    shell("sync")
    client = client_for()
    (parent,) = (run for run in all_mlflow_runs(client) if "zoo.sweep" in run.data.tags)
    nested = [run.data.tags.get("mlflow.parentRunId") for run in all_mlflow_runs(client)]
    assert nested.count(parent.info.run_id) == 18 and parent.info.status == "FINISHED"
    assert parent.data.tags["zoo.best.model.order"] == summary["best"]["settings"]["model.order"]
    assert "sweep.png" in [file.path for file in client.list_artifacts(parent.info.run_id)]


def test_seeds_give_mean_and_spread_and_divergence_is_a_result(cli):
    arguments = ["train.max_steps=4", "train.learning_rate=0.01,1e30", "--seeds", 2]
    good, wild = json_lines(cli(*NEURAL, *arguments).out)[0]["results"]
    scores = [zoo.load(name).metrics["valid/bpb"] for name in good["runs"]]
    assert (good["mean"], good["spread"]) == (statistics.fmean(scores), statistics.stdev(scores))
    assert wild["mean"] is None and list(wild["runs"].values()) == ["diverged"] * 2


def test_an_interrupted_sweep_carries_on(cli, monkeypatch):
    real = Job._count

    def crash_in_the_second(job, run, progress):
        if job.recipe.model.order == 2:
            raise RuntimeError("the machine went down")
        return real(job, run, progress)

    with monkeypatch.context() as patch, pytest.raises(RuntimeError):
        patch.setattr(Job, "_count", crash_in_the_second)
        cli(*COUNTED, "model.order=1,2,3")
    again = cli(*COUNTED, "model.order=1,2,3")
    assert again.err.count("Trial ") == 2 and json.loads(again.out)["complete"]
    assert [run.status for run in all_runs()] == ["finished"] * 3


def test_workers_in_other_folders_share_a_study_through_its_storage(cli, monkeypatch, tmp_path):
    search = [
        "model.smoothing=add-alpha",
        "model.alpha=1e-4..1",
        "--storage",
        f"sqlite:///{tmp_path}/s.db",
    ]
    cli(*COUNTED, *search, "--trials", 2)
    Path("other").mkdir()
    Path("story.txt").rename("other/story.txt")
    monkeypatch.chdir("other")
    summary = json.loads(cli(*COUNTED, *search, "--trials", 5).out)
    assert (len(summary["results"]), len(all_runs())) == (5, 3)


def test_a_search_prunes_a_hopeless_trial(cli, monkeypatch):
    import optuna

    rates = iter([0.03, 0.031, 0.032, 0.033, 1e-6])
    monkeypatch.setattr(optuna.samplers.TPESampler, "sample_independent", lambda *_: next(rates))
    arguments = ["train.learning_rate=1e-6..1", "train.max_steps=20", "train.validate_every=5"]
    last = json.loads(cli(*NEURAL, *arguments, "--trials", 5).out)["results"][-1]
    assert list(last["runs"].values()) == ["pruned"] and all_runs()[-1].record.steps == 5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "nothing to vary"),
        (["model.order=1,0"], "model.order"),
        (["model.odrer=1,2"], "model.order"),
    ],
)
def test_a_bad_plan_is_refused_before_any_trial(cli, arguments, message):
    assert message in cli(*COUNTED, *arguments, refused=True).err
    assert not Path("sweeps").exists()
