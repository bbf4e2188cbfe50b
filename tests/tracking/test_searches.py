"""Searches read every page, and look only where zoo has put runs."""

import zoo
from tests.helpers import all_mlflow_runs, find_run
from tests.tracking.helpers import add_run
from zoo.tracking import leaderboard


def one_a_page(search):
    return lambda *arguments, **options: search(*arguments, **options | {"max_results": 1})


def test_runs_are_found_beyond_the_first_page(database, cli, no_models, monkeypatch):
    for name, experiment in [("a", "first"), ("b", "first"), ("c", "second"), ("d", "third")]:
        add_run(name, experiment=experiment)
    cli("sync")
    database.update_run(find_run("b").mlflow_link["run_id"], name="renamed")
    with monkeypatch.context() as patch:
        for name in ("search_experiments", "search_runs"):
            patch.setattr(type(database), name, one_a_page(getattr(type(database), name)))
        assert zoo.load("renamed").name == "b"
        assert {e.name for e in leaderboard.leaderboards(database)} == {"first", "second", "third"}
        for name in "abcd":
            (find_run(name).folder / "mlflow.json").unlink()
        assert cli("sync").out.count("up to date") == 4
    assert len(all_mlflow_runs(database)) == 4


def test_other_peoples_experiments_are_not_searched(database, cli, no_models, monkeypatch):
    database.create_run(database.create_experiment("theirs"))
    searched, real = set(), type(database).search_runs

    def noting(client, experiment_ids, *arguments, **options):
        searched.update(experiment_ids)
        return real(client, experiment_ids, *arguments, **options)

    monkeypatch.setattr(type(database), "search_runs", noting)
    add_run("a")
    add_run("b")
    cli("sync")
    assert searched == {find_run("a").mlflow_link["experiment_id"]}
