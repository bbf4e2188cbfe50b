"""Another MLflow's database, and the rows of others in ours, are left as they are."""

import contextlib
import shutil
import sqlite3
from pathlib import Path

import pytest

import zoo
from tests.helpers import STORED, all_mlflow_runs, client_for
from zoo.api import doctor
from zoo.store.files import write_json
from zoo.tracking import connection
from zoo.tracking.internals import repair_paths, write_directly

MLFLOW_3_8 = "1bd49d398cd23"  # its last migration


@pytest.fixture(scope="module")
def older_database(tmp_path_factory):
    connection.load_mlflow()
    import sqlalchemy
    from alembic import command
    from mlflow.store.db.utils import _get_alembic_config
    from mlflow.store.tracking.dbmodels.initial_models import Base

    path = tmp_path_factory.mktemp("older") / "mlflow.db"
    engine = sqlalchemy.create_engine(f"sqlite:///{path}", poolclass=sqlalchemy.NullPool)
    Base.metadata.create_all(engine)
    command.upgrade(_get_alembic_config(f"sqlite:///{path}"), MLFLOW_3_8)
    return path


@pytest.mark.parametrize(
    ("variable", "uri"),
    [
        (None, "sqlite:///mlflow.db"),
        ("MLFLOW_TRACKING_URI", "sqlite:///theirs.db?timeout=5"),
        ("MLFLOW_TRACKING_URI", "sqlite+pysqlite:///theirs.db"),
        ("MLFLOW_REGISTRY_URI", "sqlite:///theirs.db"),
    ],
)
def test_no_command_migrates_an_older_database(
    variable, uri, older_database, empty_database, cli, monkeypatch
):
    path = Path(shutil.copy(older_database, "theirs.db" if variable else "mlflow.db"))
    if variable:
        monkeypatch.setenv(variable, uri)
    if variable == "MLFLOW_REGISTRY_URI":
        monkeypatch.setenv(
            "MLFLOW_TRACKING_URI", f"sqlite:///{shutil.copy(empty_database, 'ours.db')}"
        )
    monkeypatch.setattr(doctor, "_probe", lambda _: ([], []))  # which takes seconds
    run = Path(shutil.copytree(STORED / "bigram", "runs/a"))
    write_json(run / "mlflow.json", {"store": "mlflow.db", "run_id": "0" * 32})
    advice = f"`mlflow db upgrade {uri}`"
    assert advice in cli("doctor").out
    for command in (["sync"], ["sync", "a", "--register", "m"], ["ui", "--no-browser"]):
        assert advice in cli(*command, refused=True).err
    cli("generate", "named-in-the-ui", refused=True)
    assert advice in cli("rm", "-y", "a").err
    assert path.read_bytes() == older_database.read_bytes()


@pytest.mark.long
def test_a_run_waits_in_its_folder_until_the_user_has_upgraded(older_database, cli, monkeypatch):
    import mlflow.db

    shutil.copy(older_database, "mlflow.db")
    done = cli("run", "bigram", "--text", "story.txt", "--name", "a")
    assert done.err.count("mlflow db upgrade") == 1 and "http" not in done.out
    assert Path("mlflow.db").read_bytes() == older_database.read_bytes()
    mlflow.db.commands.main(["upgrade", "sqlite:///mlflow.db"], standalone_mode=False)
    monkeypatch.setattr("zoo.tracking.sync.log_model", lambda *_: None)
    assert cli("sync").out == "a: sent\n"
    assert client_for().get_run(zoo.load("a").run_id).info.status == "FINISHED"


def database_of_3_18(path, more=""):
    pytest.importorskip("mlflow", minversion="3.19")
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.executescript((STORED.parent / "mlflow-3.18.sql").read_text() + more)
    shutil.copytree(STORED / "bigram", "runs/bigram")


def dump(path):
    with contextlib.closing(sqlite3.connect(path)) as database:
        return sorted(database.iterdump())


@pytest.mark.parametrize("name", ["mlflow.db", "zoo.db"])
def test_our_database_of_mlflow_3_18_opens_with_its_runs(name, cli, no_models, monkeypatch):
    database_of_3_18(name, "UPDATE runs SET name = 'renamed';")
    before = dump(name)
    if name != "mlflow.db":
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{name}")
    said = []
    client = connection.connect(said.append)
    (run,) = all_mlflow_runs(client)
    assert (run.info.run_name, run.data.params["model.order"]) == ("renamed", "2")
    assert run.data.metrics["valid/bpb"] == pytest.approx(zoo.load("bigram").metrics["valid/bpb"])
    assert [version.run_id for version in client.search_model_versions()] == [run.info.run_id]
    backup = min(Path().glob(f"{name}.backup-*"))
    assert dump(backup) == before and backup.name in said[0]
    connection.connect(said.append)
    assert len(said) == 1
    if name == "mlflow.db":  # whose paths are mended, as for a folder that has moved
        assert cli("sync").out == "bigram: sent\n" and zoo.load("renamed").run_id == run.info.run_id


def test_a_database_of_3_18_that_another_project_logs_to_is_left(cli):
    theirs = "INSERT INTO runs (run_uuid, experiment_id) VALUES ('theirs', 0);"
    database_of_3_18("mlflow.db", theirs)
    before = Path("mlflow.db").read_bytes()
    assert "`mlflow db upgrade sqlite:///mlflow.db`" in cli("sync", refused=True).err
    assert Path("mlflow.db").read_bytes() == before


def test_a_migration_that_is_cut_short_changes_nothing(monkeypatch):
    def cut_short(engine):
        with engine.begin() as half_done:
            half_done.exec_driver_sql("DROP TABLE metrics")
        raise KeyboardInterrupt

    database_of_3_18("mlflow.db")
    before = Path("mlflow.db").read_bytes()
    monkeypatch.setattr("mlflow.store.db.utils._upgrade_db", cut_short)
    with pytest.raises(KeyboardInterrupt):
        connection.connect()
    assert Path("mlflow.db").read_bytes() == before


@pytest.mark.parametrize(
    "script",
    [
        "CREATE TABLE alembic_version (version_num); INSERT INTO alembic_version VALUES ('v3.2')",
        "CREATE TABLE runs (distance)",
    ],
)
def test_another_programs_database_gets_no_tables(script, stored, cli, monkeypatch):
    with contextlib.closing(sqlite3.connect("theirs.db")) as database:
        database.executescript(script)
    before = Path("theirs.db").read_bytes()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///theirs.db")
    assert "another store" in cli("sync", refused=True).err
    assert Path("theirs.db").read_bytes() == before


def test_the_doctor_makes_no_database(cli, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///new.db")
    monkeypatch.setattr(doctor, "_probe", lambda _: ([], []))
    assert "first run makes" in cli("doctor").out and not Path("new.db").exists()


def test_relocation_mends_our_rows_and_no_others(database):
    client = connection.connect()
    ours = client.create_experiment("ours", "/gone/mlruns/1", {"zoo.created": "true"})
    theirs = client.create_experiment("theirs", "/unmounted/mlruns/2")
    run, probe = (client.create_run(ours, tags={key: "x"}) for key in ("zoo.id", "zoo.probe_id"))
    client.create_run(ours)
    client.create_run(theirs)
    client.create_run(theirs, tags={"zoo.id": "y"})
    client.create_registered_model("m")
    models = [
        client.create_logged_model(ours, "m", run.info.run_id, tags)
        for tags in ({"zoo.model_weights": "x"}, {})  # the second is the user's, on our run
    ]
    for model in models:
        client.create_model_version("m", model.artifact_location, run.info.run_id)
    through_the_ui = client.create_run(client.create_experiment("ui", "mlflow-artifacts:/3"))

    def rows():
        with contextlib.closing(sqlite3.connect("mlflow.db")) as raw:
            return set(raw.iterdump())

    before = rows()
    repair_paths()
    write_directly("runs", through_the_ui.info.artifact_uri)
    changed = rows() - before
    expected = [
        ("experiments", "'ours'"),
        ("logged_models", models[0].model_id),
        ("model_versions", models[0].model_id),
        ("runs", run.info.run_id),
        ("runs", probe.info.run_id),
    ]
    assert len(changed) == len(expected)
    for table, key in expected:
        assert any(f'"{table}"' in row and key in row and str(Path.cwd()) in row for row in changed)
