import contextlib
import json
import shutil
import sqlite3
import statistics
from pathlib import Path

import pytest

import zoo
from data_prep.progress import Progress
from tests.helpers import STORED, TINY, all_mlflow_runs, client_for, json_lines, shell, start
from zoo.experiments.race import entrants
from zoo.experiments.sweep.plan import SweepPlan
from zoo.experiments.sweep.pruning import should_prune
from zoo.experiments.sweep.study import Sweep
from zoo.experiments.sweep.worker import SweepWorker
from zoo.settings.scripts import load_script
from zoo.store.run import Run, all_runs
from zoo.tracking.connection import connect
from zoo.tracking.sync import sync_run
from zoo.training.fitters.counting import CountingFitter
from zoo.training.job import Options
from zoo.training.start import Request

COUNTED = ["sweep", "kneser-ney", "--text", "story.txt", "--offline", "--json"]
NEURAL = ["sweep", "rnn", *TINY, "--text", "story.txt", "--offline", "--json"]
BYTES = [*COUNTED, "tokenizer.kind=byte"]


def summary_of(done):
    return json.loads(done.out)


def scores_by(key):
    return {run.record.settings[key]: run.results().metrics.get("valid/bpb") for run in all_runs()}


def parents():
    return [run for run in all_mlflow_runs(client_for()) if "zoo.sweep" in run.data.tags]


def online(arguments):
    return [argument for argument in arguments if argument != "--offline"]


@contextlib.contextmanager
def failing_at_order_2(monkeypatch, error):
    real = CountingFitter.fit

    def count(fitter, run, progress):
        if fitter.recipe.model.order == 2:
            raise error
        return real(fitter, run, progress)

    with monkeypatch.context() as patch:
        patch.setattr(CountingFitter, "fit", count)
        yield


def picture_width(name):
    header = Path("sweeps", name, "sweep.png").read_bytes()
    return int.from_bytes(header[16:20])


@pytest.mark.long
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
    assert summary["best"]["mean"] == min(run.results().metrics["valid/bpb"] for run in all_runs())

    shell("sync")
    client = client_for()
    (parent,) = (run for run in all_mlflow_runs(client) if "zoo.sweep" in run.data.tags)
    nested = [run.data.tags.get("mlflow.parentRunId") for run in all_mlflow_runs(client)]
    assert nested.count(parent.info.run_id) == 18 and parent.info.status == "FINISHED"
    assert parent.data.tags["zoo.best.model.order"] == summary["best"]["settings"]["model.order"]
    assert not parent.data.metrics  # or the leaderboard would rank it
    assert "sweep.png" in [file.path for file in client.list_artifacts(parent.info.run_id)]


@pytest.mark.long
def test_seeds_give_mean_and_spread_and_divergence_is_a_result(cli):
    arguments = ["train.max_steps=4", "train.learning_rate=0.01,1e30", "--seeds", 2]
    good, wild = json_lines(cli(*NEURAL, *arguments).out)[0]["results"]
    scores = [zoo.load(name).metrics["valid/bpb"] for name in good["runs"]]
    assert (good["mean"], good["spread"]) == (statistics.fmean(scores), statistics.stdev(scores))
    assert wild["mean"] is None and list(wild["runs"].values()) == ["diverged"] * 2


def test_an_interrupted_sweep_carries_on(cli, monkeypatch):
    with failing_at_order_2(monkeypatch, RuntimeError()), pytest.raises(RuntimeError):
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


@pytest.mark.long
def test_a_search_prunes_a_hopeless_trial(cli, monkeypatch):
    import optuna

    rates = iter([0.03, 0.031, 0.032, 0.033, 1e-6])
    monkeypatch.setattr(optuna.samplers.TPESampler, "sample_independent", lambda *_: next(rates))
    arguments = ["train.learning_rate=1e-6..1", "train.max_steps=20", "train.validate_every=5"]
    last = json.loads(cli(*NEURAL, *arguments, "--trials", 5).out)["results"][-1]
    assert list(last["runs"].values()) == ["pruned"] and all_runs()[-1].record.steps == 5
    cli(*BYTES, "model.order=1,2", "--name", "counted")  # which has no curves, nor axes for them
    assert picture_width("counted") < picture_width(all_runs()[0].record.sweep)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "nothing to vary"),
        (["model.order=1,0"], "model.order"),
        (["model.odrer=1,2"], "model.order"),
        (["model.order=0..3"], "model.order"),
        (["model.order=1.5..3"], "model.order"),
        (["data.max_bytes=100,200", "--valid", "-"], "save it to a file"),
        (["data.marker=1..3"], "not a number"),
        (["model.order=1,2", "--name", "../up"], "cannot be named"),
        (["model.order=1,2", "--name", ""], "cannot be named"),
    ],
)
def test_a_bad_plan_is_refused_before_any_trial(cli, arguments, message):
    assert message in cli(*COUNTED, *arguments, refused=True).err
    assert not Path("sweeps").exists()


@pytest.mark.long
def test_two_processes_in_two_folders_share_one_storage(cli, monkeypatch, tmp_path):
    grid = ["model.order=1,2,3,4", "seed=0,1,2", "--storage", f"sqlite:///{tmp_path}/shared.db"]
    workers = []
    for folder in ("one", "two"):
        Path(folder).mkdir()
        shutil.copy("story.txt", folder)
        workers.append(start(*BYTES, *grid, cwd=folder))
    outputs = [worker.communicate() for worker in workers]
    assert [worker.returncode for worker in workers] == [0, 0], outputs
    runs = [Run(path) for path in Path().glob("*/runs/[!.]*")]
    tried = sorted(
        (run.record.settings["model.order"], run.record.settings["seed"]) for run in runs
    )
    assert tried == [(order, seed) for order in (1, 2, 3, 4) for seed in (0, 1, 2)]
    assert len({run.record.sweep_id for run in runs}) == 1
    best = min(runs, key=lambda run: run.results().metrics["valid/bpb"])
    for folder in ("one", "two"):  # each knows the other's trials, and takes none for removed
        monkeypatch.chdir(tmp_path / folder)
        summary = summary_of(again := cli(*BYTES, *grid))
        assert "Trial" not in again.err and summary["complete"]
        assert best.name in summary["best"]["runs"]


def test_a_run_that_only_has_a_trials_name_is_no_trial(cli):
    cli("run", "bigram", "model.order=1", "--name", "exp-0", "--text", "story.txt", "--offline")
    before = Path("runs/exp-0/run.json").read_bytes()
    summary = summary_of(cli(*BYTES, "model.order=4,2", "--name", "exp"))
    scores = scores_by("model.order")
    assert [result["mean"] for result in summary["results"]] == [scores[4], scores[2]]
    assert summary["best"]["runs"] == {"exp-0-2": "finished"}
    assert Path("runs/exp-0/run.json").read_bytes() == before


@pytest.mark.long
def test_a_name_that_is_used_again_is_another_sweep_also_in_mlflow(cli):
    cli(*BYTES, "model.order=1,2", "--name", "exp")
    cli("sync")
    assert "other settings" in cli(*BYTES, "model.order=3,4", "--name", "exp", refused=True).err
    shutil.rmtree("sweeps/exp")
    summary = summary_of(cli(*BYTES, "model.order=3,4", "--name", "exp"))
    scores = scores_by("model.order")
    assert [result["mean"] for result in summary["results"]] == [scores[3], scores[4]]
    cli("sync")
    runs = all_mlflow_runs(client_for())
    nested = {
        parent.data.tags["zoo.best.model.order"]: sorted(
            run.data.params["model.order"]
            for run in runs
            if run.data.tags.get("mlflow.parentRunId") == parent.info.run_id
        )
        for parent in parents()
    }
    assert nested == {"2": ["1", "2"], "4": ["3", "4"]}


def test_a_folder_of_the_users_is_not_taken_for_a_sweep(cli):
    Path("sweeps/exp").mkdir(parents=True)
    Path("sweeps/exp/summary.json").write_text("mine")
    assert "your own" in cli(*BYTES, "model.order=1,2", "--name", "exp", refused=True).err
    assert [path.read_text() for path in Path("sweeps/exp").iterdir()] == ["mine"]


def test_a_lossy_score_is_never_best_over_a_true_one(cli):
    Path("valid.txt").write_text("Ada sees the zebra and Bo feeds a hippopotamus .\n" * 11)
    grid = ["tokenizer.kind=word,byte", "--valid", "valid.txt"]
    done = cli(*COUNTED, *grid)
    word, byte = summary_of(done)["results"]
    assert word["lossy"] and word["mean"] < byte["mean"] and word["group"] != byte["group"]
    assert summary_of(done)["best"] == byte and summary_of(done)["metric"] == "valid/bpb"
    assert json_lines(cli("runs", "--json").out)[0]["name"] in byte["runs"]
    rows = [line.split()[:3] for line in cli(*COUNTED[:-1], *grid).out.splitlines()[1:3]]
    assert rows == [
        ["tokenizer.kind=byte", "A", f"{byte['mean']:.4f}"],
        ["tokenizer.kind=word", "B", f"{word['mean']:.4f}*"],
    ]


def test_lossy_scores_compare_only_on_one_vocabulary(cli):
    words = [*COUNTED, "tokenizer.kind=word"]
    assert summary_of(cli(*words, "tokenizer.vocab_size=5,10"))["best"] is None
    summary = summary_of(cli(*words, "tokenizer.vocab_size=10", "model.order=1,3"))
    assert summary["metric"] == "valid/bpb_lossy"
    assert summary["best"]["settings"] == {"model.order": "3"}


def test_more_training_text_is_judged_on_the_same_validation_text(cli):
    summary = summary_of(cli(*BYTES, "data.max_bytes=1000,8000"))
    assert len({run.record.splits["valid"].digest for run in all_runs()}) == 1
    assert summary["best"]["settings"] == {"data.max_bytes": "8000"}


@pytest.mark.long
def test_different_validation_texts_have_no_best_and_one_parent(cli):
    done = cli(*BYTES[:5], "tokenizer.kind=byte", "data.valid_fraction=0.1,0.3")
    assert "Best" not in done.out and "No setting is named best" in done.out
    assert "different texts" in done.err
    cli("sync")
    (parent,) = parents()
    trials = [run for run in all_mlflow_runs(client_for()) if "zoo.id" in run.data.tags]
    assert [run.data.tags["mlflow.parentRunId"] for run in trials] == [parent.info.run_id] * 2
    assert len({run.info.experiment_id for run in trials}) == 2
    assert not parent.data.metrics and not any("zoo.best" in key for key in parent.data.tags)


def test_a_range_of_context_is_drawn_for_an_ngram(cli):
    summary = summary_of(cli(*BYTES, "model.context=1..4", "--trials", 12))
    drawn = {result["settings"]["model.context"] for result in summary["results"]}
    assert len(drawn) > 1 and drawn <= {1, 2, 3, 4}
    assert set(scores_by("model.order")) == {context + 1 for context in drawn}
    assert all(result["spread"] is None for result in summary["results"])


@pytest.mark.parametrize(
    ("keys", "trials", "count"),
    [
        ({"model.heads": "2", "model.hidden_size": "10..50"}, 8, 8),
        ({"model.hidden_size": "10..50", "model.heads": "2"}, 8, 8),
        ({"model.heads": "3", "model.hidden_size": "9,15"}, None, 2),
        ({"model.heads": "3,5", "model.hidden_size": "15,30"}, None, 4),
    ],
)
def test_a_value_is_checked_together_with_the_other_keys(monkeypatch, keys, trials, count):
    request = Request(load_script("transformer"), {"data.text": "story.txt"})
    plan, started = SweepPlan.of(request, keys, None, trials), []
    monkeypatch.setattr(SweepWorker, "_start", lambda _, trial, *__: started.append(trial.settings))
    for task in SweepWorker(Sweep(plan, None, None, Progress()), Options()).tasks():
        task.work(Progress())
    sizes = [{key: int(value) for key, value in (keys | drawn).items()} for drawn in started]
    assert len(sizes) == count
    assert all(size["model.hidden_size"] % size["model.heads"] == 0 for size in sizes)


@pytest.mark.parametrize(
    ("given", "widths"),
    [
        ("512,256", [[512], [256]]),
        ("[512,256],[64, 32]", [[512, 256], [64, 32]]),
        ("(512,256),64", [[512, 256], [64]]),
        ([(512, 256), [64, 32]], [[512, 256], [64, 32]]),
        ((512, 256), [[512], [256]]),
    ],
)
def test_widths_by_layer_are_one_value_in_brackets(given, widths):
    request = Request(load_script("lstm"))
    plan = SweepPlan.of(request, {"model.hidden_size": given, "model.layers": 2}, None, None)
    found = [plan.recipe_for(point).model.widths for point in plan.grid()]
    assert found == [tuple((own * 2)[:2]) for own in widths]
    for one in ("[512,256]", [(512, 256)]):
        plan = SweepPlan.of(request, {"model.hidden_size": one, "model.layers": 2}, 2, None)
        assert [plan.recipe_for(point).model.widths for point in plan.grid()] == [(512, 256)] * 2


@pytest.mark.parametrize(("recipe", "seeds"), [("lstm", [5, 6, 7]), ("bigram", [5])])
def test_seeds_mean_the_same_in_a_sweep_and_in_a_race(recipe, seeds):
    plan = SweepPlan.of(Request(load_script(recipe)), {"seed": "5"}, 3, None)
    raced = entrants([Request(load_script(recipe), {"seed": "5"})], 3)
    assert [plan.recipe_for(point).seed for point in plan.grid()] == seeds
    assert [request.recipe().seed for request in raced] == seeds


def test_a_sweep_ranks_and_ties_as_the_list_of_runs_does(cli):
    summary = summary_of(cli(*BYTES, "model.order=1,6,7"))
    listed = {run["name"]: run for run in json_lines(cli("runs", "--json").out)}
    for result in summary["results"]:
        (run,) = map(listed.get, result["runs"])
        assert all(result[key] == run[key] for key in ("rank", "tied_with", "mean"))
    assert summary["results"][0]["rank"] == 3 and not summary["results"][0]["tied_with"]


@pytest.mark.parametrize("is_old", [False, True])
def test_the_summary_follows_a_removed_best(cli, is_old):
    before = summary_of(cli(*BYTES, "model.order=1,2,3", "--name", "exp"))
    path = Path("sweeps/exp/summary.json")
    if is_old:
        path.write_text(
            json.dumps({k: v for k, v in before.items() if k not in ("trials", "search")})
        )
    cli("rm", "exp-2", "--yes")
    after = json.loads(path.read_text())
    assert (before["best"], after["best"]) == (before["results"][2], after["results"][1])
    assert after["results"][2]["runs"] == {"exp-2": "removed"} and not Path("mlflow.db").exists()


@pytest.mark.long
def test_the_summary_follows_a_resumed_trial(cli):
    before = summary_of(
        cli(*NEURAL, "train.max_steps=3", "seed=0", "model.layers=1,2", "--name", "exp")
    )
    (worse,) = (name for row in before["results"] if row["rank"] == 2 for name in row["runs"])
    score = zoo.resume(worse, {"train.max_steps": 60}, offline=True).metrics["valid/bpb"]
    best = json.loads(Path("sweeps/exp/summary.json").read_text())["best"]
    assert (best["runs"], best["mean"]) == ({worse: "finished"}, score)


def test_a_removed_trial_of_a_grid_is_trained_again(cli):
    first = summary_of(cli(*BYTES, "model.order=1,3", "--name", "exp"))
    cli("rm", "exp-1", "--yes")
    Path("runs/exp-0").rename("runs/renamed")
    done = cli(*BYTES, "model.order=1,3", "--name", "exp")
    summary = summary_of(done)
    assert done.err.count("Trial ") == 1 and summary["complete"]
    assert [list(result["runs"]) for result in summary["results"]] == [["renamed"], ["exp-2"]]
    assert summary["best"]["mean"] == first["best"]["mean"] == scores_by("model.order")[3]


def test_a_search_trains_a_removed_best_again_and_leaves_out_the_rest(cli):
    search = [*BYTES, "model.smoothing=add-alpha", "model.alpha=1e-3..10", "--trials", 4]
    best, *_, worst = sorted(summary_of(cli(*search))["results"], key=lambda r: r["mean"])
    cli("rm", *best["runs"], *worst["runs"], "--yes")
    summary = summary_of(cli(*search))
    assert summary["best"]["settings"] == best["settings"] and len(all_runs()) == 3
    assert all(Path("runs", name).exists() for name in summary["best"]["runs"])
    (left_out,) = (result for result in summary["results"] if result["mean"] is None)
    assert left_out["runs"] == dict.fromkeys(worst["runs"], "removed")
    assert "trial" not in cli(*search).err.lower()


def test_a_trial_that_runs_out_of_memory_does_not_hold_up_the_rest(cli, monkeypatch):
    with failing_at_order_2(monkeypatch, MemoryError()):
        summary = summary_of(cli(*BYTES, "model.order=1,2,3", "--name", "exp"))
    assert summary["complete"] and summary["results"][1]["runs"] == {"exp-1": "refused"}
    cli("rm", "exp-1", "--yes")
    assert all(
        r["mean"] for r in summary_of(cli(*BYTES, "model.order=1,2,3", "--name", "exp"))["results"]
    )


def test_pruning_reads_the_other_curves_between_their_checks():
    thirds, fifths = {33: 3.0, 67: 2.0}, {20: 4.0, 40: 3.0, 60: 2.0, 80: 1.5}
    finished = [thirds, thirds, fifths, fifths]  # all of which pass 2.5 at half way
    assert should_prune({25: 5.0, 50: 2.6}, finished)
    assert not should_prune({25: 5.0, 50: 2.4}, finished)
    assert not should_prune({25: 2.4, 50: 9.0}, finished)  # its best weights are what count
    assert not should_prune({22: 9.0}, finished)  # too early
    assert not should_prune({50: 9.0}, finished[:3])  # too few to tell
    assert not should_prune({30: 9.0}, [thirds] * 4)  # none had been checked by then


@pytest.mark.parametrize(("last_text", "ending"), [("0.1", "pruned"), ("0.3", "finished")])
def test_a_search_prunes_by_its_own_group_though_no_checks_coincide(
    cli, monkeypatch, last_text, ending
):
    import optuna

    real = CountingFitter.fit
    texts = iter(["0.1"] * 4 + [last_text])
    curves = iter([{1 / 3: 3.0, 2 / 3: 2.0}] * 2 + [{0.4: 3.0, 0.8: 1.0}] * 2 + [{0.5: 4.0}])

    def with_checks(fitter, run, progress):  # as trials of 3, 5 and 2 epochs would have
        is_pruned = any(fitter.pruner(share, bpb) for share, bpb in next(curves).items())
        fitted = real(fitter, run, progress)
        fitted.changes.update({"status": "pruned"} if is_pruned else {})
        return fitted

    monkeypatch.setattr(CountingFitter, "fit", with_checks)
    monkeypatch.setattr(optuna.samplers.TPESampler, "sample_independent", lambda *_: next(texts))
    cli(*BYTES, "data.valid_fraction=0.1,0.3", "--trials", 5)
    assert [run.status for run in all_runs()] == ["finished"] * 4 + [ending]


@pytest.mark.long
def test_the_parent_of_a_sweep_that_is_cut_off_is_ended_and_later_finished(cli, monkeypatch):
    monkeypatch.setattr("zoo.tracking.mirror.Mirror.if_installed", lambda _: None)
    grid = [*online(BYTES), "model.order=1,2,3"]
    with failing_at_order_2(monkeypatch, RuntimeError()), pytest.raises(RuntimeError):
        cli(*grid)
    (parent,) = parents()
    assert parent.info.status == "KILLED" and parent.info.end_time
    cli(*grid)
    assert [(p.info.run_id, p.info.status) for p in parents()] == [(parent.info.run_id, "FINISHED")]


@pytest.mark.long
def test_the_parent_is_reopened_by_a_trial_and_ended_when_its_worker_is_killed(cli):
    cli(*BYTES, "model.order=1,2", "--name", "exp")
    Path("sweeps/exp/summary.json").unlink()  # as if the sweep had not come to its end
    trial, client = Run(Path("runs/exp-1")), connect()
    trial.update(status="running")
    statuses = []
    for claim in (trial.claimed, contextlib.nullcontext) * 2:  # with a worker, or none
        with claim():
            sync_run(client, trial, print)  # all that the process which mirrors a run does
        statuses += [parent.info.status for parent in parents()]
    assert statuses == ["RUNNING", "KILLED"] * 2


@pytest.fixture
def stored_sweep():
    """As the first release left it: one trial finished, one cut off and one not begun."""
    shutil.copytree(STORED.with_name("format-1-sweep"), ".", dirs_exist_ok=True)
    (dump,) = Path("sweeps").glob("*/study.sql")
    with contextlib.closing(sqlite3.connect(dump.with_suffix(".db"))) as database:
        database.executescript(dump.read_text())
    keys = ["model.order=1,2,3", "tokenizer.kind=word", "data.max_bytes=6000"]
    return dump.parent.name, ["sweep", "bigram", *keys, *COUNTED[2:]]


@pytest.mark.long
def test_a_stored_sweep_carries_on_under_its_parent(cli, stored_sweep):
    name, command = stored_sweep
    cli("sync")
    assert [parent.info.status for parent in parents()] == ["KILLED"]  # though it has no summary
    done = cli(*command)
    summary = summary_of(done)
    assert summary["name"] == name and summary["complete"] and done.err.count("Trial ") == 2
    assert [run.name for run in all_runs()] == [f"{name}-{number}" for number in range(3)]
    assert len({run.record.splits["valid"].digest for run in all_runs()}) == 1
    assert summary["best"]["mean"] == min(scores_by("model.order").values())
    cli("sync")
    assert [parent.info.status for parent in parents()] == ["FINISHED"]


def test_a_stored_sweep_lets_go_of_a_run_that_it_mistook_for_a_trial(cli, stored_sweep):
    name, command = stored_sweep
    Run(Path("runs", f"{name}-0")).update(sweep=None)
    first = summary_of(cli(*command))["results"][-1]
    assert (first["settings"], first["runs"]) == ({"model.order": "1"}, {f"{name}-3": "finished"})


@pytest.mark.parametrize(
    ("recipe", "digest_then"),
    [
        ("kneser-ney", "562a0686b23523b39531647d"),
        ("lstm", "fc25d855825453a198cd204f"),
        ("mlp", "757b2ce079c4ede2533de8b0"),
        ("ptb-gru", "ca478e82008a9fc44f6990cb"),
    ],
)
def test_a_stored_sweep_keeps_the_recipe_that_it_began_with(recipe, digest_then):
    plan = SweepPlan.of(Request(load_script(recipe)), {"seed": "1,2"}, None, None)
    assert plan.as_in_format_1().digest == digest_then != plan.digest
