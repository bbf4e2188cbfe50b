"""Runs side by side, each in a process of its own."""

import os
import signal
import sys
import time
import types
from functools import partial
from pathlib import Path

import psutil
import pytest

import zoo
from data_prep.progress import Progress
from tests.helpers import (
    TINY,
    documented,
    find_run,
    json_lines,
    last_step,
    python,
    shell,
    start,
    story,
    wait_for,
)
from zoo import backend
from zoo.experiments.scheduler import Task, schedule
from zoo.experiments.workers import pool_plan as pool_plans
from zoo.experiments.workers.pool_plan import PoolPlan
from zoo.machine import system, timing
from zoo.store.files import digest_of
from zoo.store.run import all_runs
from zoo.training.devices import Hardware

HERE = ["--text", "story.txt", "--offline"]
GB = 1 << 30


class Heard(Progress):
    is_live = True

    def __init__(self):
        self.lines, self.bars = [], set()

    def tell(self, message):
        self.lines.append(message)

    def advance(self, task, done, total, detail=""):
        self.bars.add(task)


@pytest.fixture
def machine(monkeypatch):
    monkeypatch.delenv("ZOO_WORKERS")

    def pool_plan(cores, memory, runs, workers=None, gpus=(), recipe="lstm", **keys):
        monkeypatch.setattr(system, "physical_cores", lambda: cores)
        monkeypatch.setattr(system, "memory_limit", lambda: memory * GB)
        monkeypatch.setattr(pool_plans, "_gpus", lambda *_: gpus)
        recipe = zoo.recipe(recipe).with_overrides(keys) if isinstance(recipe, str) else recipe
        return PoolPlan.for_runs([recipe], runs, 1 << 20, Hardware(workers=workers))

    return pool_plan


def shares(pool_plan):
    return [int(environment["TF_NUM_INTRAOP_THREADS"]) for environment in pool_plan.environments]


@pytest.mark.parametrize(
    ("cores", "memory", "runs", "workers", "expected"),
    [
        (2, 16, 4, None, [1, 1]),
        (8, 64, 3, None, [2, 2, 2]),
        (8, 7, 20, None, [4, 4]),  # memory for no more
        (8, 64, 3, 1, [2]),  # the same share, and so the same numbers
        (8, 64, 3, 6, [2] * 6),
        (8, 64, 1, None, []),
        (1, 64, 9, None, []),
        (8, 4, 9, None, []),
        (8, 64, 9, 0, []),
    ],
)
def test_workers_follow_the_cores_and_the_memory(machine, cores, memory, runs, workers, expected):
    pool_plan = machine(cores, memory, runs, workers)
    assert shares(pool_plan) == expected
    assert ("will not compare" in pool_plan.remark) == (sum(expected) > cores)


def test_a_large_model_gets_fewer_workers_and_a_gpu_gets_one(machine):
    assert shares(machine(8, 32, 8, **{"model.hidden_size": 8000})) == [4, 4]
    assert machine(8, 64, 8, gpus=["0"]).environments == []
    found = machine(8, 64, 8, workers=4, gpus=["2", "5"]).environments
    assert [one["CUDA_VISIBLE_DEVICES"] for one in found] == ["2", "5"]


def test_the_gpus_are_those_that_are_visible(monkeypatch):
    monkeypatch.setitem(sys.modules, "keras", sys.modules.get("keras"))  # so it asks this process
    monkeypatch.setattr(backend, "start", lambda *_: None)
    monkeypatch.setattr(backend, "gpu_name", lambda: "a GPU")
    monkeypatch.setattr(backend, "device_names", lambda: ["a", "b"])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,1")
    assert pool_plans._gpus([zoo.recipe("lstm")], Hardware()) == ["3", "1"]
    assert pool_plans._gpus([zoo.recipe("bigram")], Hardware()) == []


def test_a_class_that_no_other_process_can_find_stays_here(machine):
    class Local(zoo.NGram):
        pass

    in_memory = sys.modules["in_memory"] = types.ModuleType("in_memory")
    exec("import zoo\nclass Unsaved(zoo.NGram): pass", vars(in_memory))
    for kind in (Local, in_memory.Unsaved):
        pool_plan = machine(8, 64, 4, recipe=zoo.Recipe(model=kind()))
        assert not pool_plan.environments and "take turns" in pool_plan.remark


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["--workers", -1], "whole number"), (["--workers", 999], "up to 256")],
)
def test_a_bad_number_of_workers_is_refused(cli, arguments, cause):
    assert cause in cli("run", "bigram", "kneser-ney", *HERE, *arguments, refused=True).err
    assert not all_runs()


def meet(own, other, progress):
    """Ends only if the other is under way at the same time."""
    Path(own).touch()
    progress.advance("waiting", 0, 1)
    progress.tell("said by both")
    print("stray output")
    wait_for(Path(other).exists, 60)
    return own, os.environ["MARK"], os.getpid()


def die(progress):
    os._exit(3)


def fail(error, progress):
    wait_for(Path("begun").exists, 60)
    raise error


def wait_to_be_stopped(progress):
    try:
        Path("begun").touch()
        for _ in range(6000):
            time.sleep(0.01)
    except KeyboardInterrupt:
        Path("saved").touch()
        raise


def scheduled(works, progress):
    tasks = [Task(f"task {number}", work, repr) for number, work in enumerate(works)]
    return list(schedule(tasks, len(tasks), PoolPlan([{"MARK": "x"}, {"MARK": "y"}]), progress, ""))


def test_tasks_run_at_once_and_a_worker_that_dies_costs_one():
    works = [die, partial(meet, "a", "b"), partial(meet, "b", "a"), partial(meet, "c", "a")]
    heard = Heard()
    results = {name: rest for name, *rest in scheduled(works, heard)}
    assert sorted(results) == ["a", "b", "c"] and (results["a"][0], results["b"][0]) == ("y", "x")
    assert len({pid for _, pid in results.values()} - {os.getpid()}) == 2
    assert not any(psutil.pid_exists(pid) for _, pid in results.values())
    assert sum("task 0: its process died" in line for line in heard.lines) == 1
    assert heard.lines.count("said by both") == 1
    assert {"[2/4] task 1: waiting", "[3/4] task 2: waiting"} <= heard.bars
    with pytest.raises(zoo.UserError, match="every worker died"):
        scheduled([die, die], Progress())


@pytest.mark.parametrize(
    ("error", "kind"),
    [(zoo.UserError("a cause"), zoo.UserError), (KeyError("a cause"), RuntimeError)],
)
def test_an_error_is_raised_here_once_the_others_have_saved(error, kind):
    with pytest.raises(kind, match="a cause"):
        scheduled([partial(fail, error), wait_to_be_stopped], Progress())
    assert Path("saved").exists()


def compile_for_ever(progress):
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Path("pid").write_text(str(os.getpid()))
    Path("begun").touch()
    while True:
        progress.advance(f"step {time.monotonic()}", 0, 1)
        time.sleep(0.05)


def test_a_worker_that_is_past_the_cut_off_is_not_waited_for(monkeypatch):
    monkeypatch.setattr(timing, "now", lambda: 2 if Path("begun").exists() else 0)
    tasks, pool_plan = [Task("slow", compile_for_ever, repr)], PoolPlan([{}])
    with pytest.raises(timing.OutOfTime):
        list(schedule(tasks, 1, pool_plan, Progress(), "", cut_off=lambda: 1))
    assert not psutil.pid_exists(int(Path("pid").read_text()))


@pytest.mark.long
def test_no_backend_is_started_here_to_count_gpus():
    code = """
import sys, zoo
from zoo.experiments.workers import pool_plan
from zoo.training.devices import Hardware

pool_plan._has_gpu_driver = lambda: True
print(pool_plan._gpus([zoo.recipe("lstm")], Hardware(device="auto")), "keras" in sys.modules)
"""
    assert python(code).strip() == "[] False"


def test_piped_text_reaches_every_worker():
    arguments = ["bigram", "kneser-ney", "--text", "-", "--offline", "--json"]
    apart, here = (shell("run", *arguments, "--workers", n, input=story()).stdout for n in (2, 0))
    scores = [{run["recipe"]: run["metrics"] for run in json_lines(out)} for out in (apart, here)]
    assert scores[0] == scores[1] and len(scores[0]) == 2


def test_a_sweep_shares_its_trials_out():
    table = zoo.sweep(
        "kneser-ney", {"model.order": [1, 2, 3, 4]}, text="story.txt", workers=2, offline=True
    )
    assert sorted(table["model.order"]) == [1, 2, 3, 4] and table["mean"].notna().all()
    assert [run.status for run in all_runs()] == ["finished"] * 4


@pytest.mark.long
def test_a_users_cell_gives_the_same_weights_with_any_number_of_workers():
    Path("peephole.py").write_text(documented("own-model.md", "zoo.Recurrent"))
    keys = [*TINY, "train.max_steps=30", "--seeds", 2]
    shell("run", "peephole.py", *keys, *HERE, "--workers", 2, "--name", "two")
    shell("run", "peephole.py", *keys, *HERE, "--workers", 1, "--name", "one")
    digests = [
        [digest_of(zoo.load(f"{name}-seed{seed}").source.weights) for seed in (0, 1)]
        for name in ("one", "two")
    ]
    assert digests[0] == digests[1] and len(set(digests[0])) == 2


@pytest.mark.long
def test_ctrl_c_saves_every_run_and_a_killed_worker_costs_only_its_own(stored):
    arguments = ["run", "gru", "--from", "gru", "--seeds", 2, "--name", "r", "--workers", 2, *HERE]
    arguments += ["train.max_steps=4000", "train.batch_size=4", "train.patience=none"]
    arguments += ["train.log_every=10", "train.validate_every=4000"]
    folders = [Path("runs", f"r-seed{seed}") for seed in (0, 1)]

    def begun(past):
        process = start(*arguments)
        wait_for(lambda: min(map(last_step, folders)) > past or process.poll() is not None)
        return process, psutil.Process(process.pid).children()

    process, workers = begun(0)
    process.send_signal(signal.SIGINT)
    assert "carries the race on" in process.communicate()[1] and process.returncode == 130
    assert [find_run(folder).status for folder in folders] == ["stopped"] * 2
    assert all(any(folder.glob("checkpoints/*.npz")) for folder in folders)
    assert len(workers) == 2 and not any(worker.is_running() for worker in workers)

    process, workers = begun(max(map(last_step, folders)))
    workers[0].kill()
    assert "1 of the runs died" in process.communicate()[1] and process.returncode == 1
    assert sorted(find_run(folder).status for folder in folders) == ["finished", "interrupted"]
    shell(*arguments)
    assert [find_run(folder).record.steps for folder in folders] == [4000] * 2


@pytest.mark.long
def test_probes_keep_the_order_that_was_given():
    keys = ["train.max_steps=5", "train.learning_rate=1e-3", "--task", "parity", "--offline"]
    done = shell("probe", "mlp", "cbow", *keys, "--workers", 2, "--json")
    assert [result["recipe"] for result in json_lines(done.stdout)] == ["mlp", "cbow"]
