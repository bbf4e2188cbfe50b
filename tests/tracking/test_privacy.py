"""A store outside the working folder gets a user's own text only if they agree.

A phrase is planted in the text, and looked for in all that the store holds.
"""

import contextlib
import gzip
import json
import os
import re
import shutil
import sqlite3
import tempfile
import time
import uuid
from pathlib import Path

import numpy as np
import pytest

import zoo
from tests.helpers import STORED, client_for, find_run, source_of, story, tiny
from tests.tracking.helpers import add_run, mirrored
from zoo.store import own_text
from zoo.store.files import write_json, write_output
from zoo.store.record import TrainingText, read_record
from zoo.store.shipped import shipped_folder
from zoo.tracking import address

PHRASE = "quiet zebra vault"
KEPT = "kept back from"
OFFLINE = {"offline": True, "quiet": True}


@pytest.fixture(autouse=True)
def _diary():
    Path("diary.txt").write_text("".join(f"{PHRASE} {line}\n" for line in story().splitlines()))


@pytest.fixture
def elsewhere(empty_database, tmp_path_factory, monkeypatch):
    """Points MLflow at a new database outside the working folder, and gives its client."""

    def switch():
        database = shutil.copy(empty_database, tmp_path_factory.mktemp("team"))
        with contextlib.closing(sqlite3.connect(database)) as raw, raw:  # so that it is no copy
            raw.execute("UPDATE experiments SET creation_time = ?", [time.time_ns() // 10**6])
        uri = f"sqlite:///{database}"
        monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
        return client_for(uri=uri)

    return switch


def readings(path, tokenizer):
    """A file as text, in each way that it may hold some."""
    if path.suffix == ".npz":
        with np.load(path) as arrays:
            for ids in (arrays[name] for name in arrays.files):
                if ids.dtype.kind in "iu" and ids.ndim == 1:
                    ids = ids[(ids >= 0) & (ids < tokenizer.vocab_size)].tolist()
                    yield from (tokenizer.decode(ids), tokenizer.decode(ids[::-1]))
        return
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    text = content.decode(errors="ignore")
    yield from (text, re.sub(r"<span [^>]*>|</span>", "", text))


def has_phrase(text):
    return PHRASE.replace(" ", "") in re.sub(r"[^a-z]", "", text)


def held_by(client, name):
    """Each file that the store has of a run and its models, and whether the phrase is in it."""
    from mlflow.artifacts import download_artifacts

    stored, tokenizer = mirrored(client, name), source_of(name).tokenizer
    models = client.search_logged_models(
        [stored.info.experiment_id], f"source_run_id = '{stored.info.run_id}'"
    )
    held = {"labels": has_phrase(repr([stored.to_dictionary(), *models]))}
    with tempfile.TemporaryDirectory() as folder:
        client.download_artifacts(stored.info.run_id, "", folder)
        for model in models:
            download_artifacts(f"{model.artifact_location}/artifacts", dst_path=f"{folder}/model")
        for path in filter(Path.is_file, Path(folder).rglob("*")):
            found = any(map(has_phrase, readings(path, tokenizer)))
            held[path.relative_to(folder).as_posix()] = found
    return held


def leaks(client, name):
    return {place for place, found in held_by(client, name).items() if found}


@pytest.mark.long
def test_a_server_has_the_phrase_only_after_the_users_word(server, cli):
    own = {"text": "diary.txt", "experiment": uuid.uuid4().hex}
    net, mix = (f"{kind}-{uuid.uuid4().hex[:8]}" for kind in ("net", "mix"))
    tiny("rnn", {"tokenizer.kind": "bpe"}, name=net, **own)
    zoo.run("mixture", name=mix, **own, **OFFLINE)
    cli("inspect", net, "--offline")

    (line,) = cli("sync").err.splitlines()
    assert KEPT in line and line.endswith(f"zoo sync {net} {mix} --send-text")
    network, mixture = held_by(server, net), held_by(server, mix)
    assert not any(network.values()) and not any(mixture.values())
    assert {"run/weights.npz", "explorer.html", "model/artifacts/export/saved_model.pb"} <= {
        *network
    }
    assert mirrored(server, mix).data.metrics["valid/bpb"] == zoo.load(mix).metrics["valid/bpb"]
    here = zoo.load(net).score("Ada sees").log_probability
    Path("laptop").mkdir()
    with contextlib.chdir("laptop"):
        assert zoo.load(net).score("Ada sees").log_probability == here
        assert "without its model" in cli("generate", mix, refused=True).err
        assert len(zoo.compare(net, mix)) == 2

    assert KEPT not in cli("sync", net, "--send-text").err
    quoting = {"run/held_out.npz", "run/run.json", "run/words.txt.gz", "samples.json"}
    assert leaks(server, net) == {*quoting, "inspect.html", "model/artifacts/export/words.txt.gz"}
    assert not leaks(server, mix) and "zoo.kept_back" not in mirrored(server, net).data.tags


@pytest.mark.long
def test_a_race_says_it_once_and_registering_sends_the_winner_alone(elsewhere, cli):
    client = elsewhere()
    said = cli("run", "kneser-ney", "bigram", "--text", "diary.txt").err
    assert said.count(KEPT) == 1 and "zoo sync kneser-ney-1 bigram-1 --send-text" in said
    winner = held_by(client, "kneser-ney-1")
    assert "race.html" in winner and "run/weights.npz" not in winner and not any(winner.values())
    assert not client.search_logged_models([find_run("bigram-1").mlflow_link["experiment_id"]])

    cli("sync", "kneser-ney-1", "--register", "not/a/name", refused=True)
    assert not leaks(client, "kneser-ney-1")
    assert KEPT not in cli("sync", "kneser-ney-1", "--register", "mine").err
    assert "race.html" in leaks(client, "kneser-ney-1") and not leaks(client, "bigram-1")

    zoo.run("bigram", text="diary.txt", name="bigram-1", quiet=True, send_text=True)
    assert "run/held_out.npz" in leaks(client, "bigram-1")


def test_the_word_holds_for_one_store_and_for_no_later_report(elsewhere, cli, no_models):
    first = elsewhere()
    zoo.run("bigram", {"tokenizer.kind": "word"}, text="diary.txt", name="a", **OFFLINE)
    assert KEPT not in cli("sync", "--send-text").err
    assert {"run/tokenizer.json", "run/held_out.npz"} <= leaks(first, "a")

    write_output(Path("runs/a/reports/inspect-letters-txt.html"), PHRASE.encode())
    assert ": inspect-letters-txt.html. To send" in cli("sync").err
    assert "run/run.json" in leaks(first, "a")
    assert "inspect-letters-txt.html" not in held_by(first, "a")

    second = elsewhere()
    for outcome in ("sent", "up to date"):
        done = cli("sync")
        assert done.out == f"a: {outcome}\n" and "vocabulary" in done.err
    assert not leaks(second, "a")
    assert "drop --offline" in cli("resume", "a", "--offline", "--send-text", refused=True).err
    with pytest.raises(zoo.UserError, match="True or False"):
        zoo.resume("a", send_text="no")


def test_a_corpus_is_public_but_ones_own_validation_text_beside_it_is_not(
    elsewhere, cli, no_models
):
    client, short = elsewhere(), {"data.max_bytes": 20_000}
    zoo.run("bigram", short, name="public", **OFFLINE)
    assert cli("sync").err == ""
    assert {"run/held_out.npz", "run/weights.npz", "samples.json"} <= {*held_by(client, "public")}
    zoo.run("bigram", short, valid="diary.txt", name="beside", **OFFLINE)
    assert ": held-out text, samples. To send" in cli("sync").err
    held = held_by(client, "beside")
    assert "run/weights.npz" in held and not any(held.values())


def test_a_first_record_that_was_taken_for_a_header_is_not_quoted(elsewhere, cli, no_models):
    client = elsewhere()
    Path("notes.csv").write_text(f"{PHRASE}\n{story()}")
    zoo.run("bigram", {"data.header": True}, text="notes.csv", name="a", **OFFLINE)
    assert has_phrase(Path("runs/a/run.json").read_text())
    cli("sync")
    assert not leaks(client, "a")


def test_what_a_run_started_from_counts_unless_it_is_known_to_be_public():
    def started_from(digest):
        earlier = [] if digest is None else [TrainingText(key="", digest=digest)]
        settings = record.settings | {"data.text": [], "data.corpus": "ptb"}
        return record.model_copy(
            update={"settings": settings, "parent": "0" * 32, "earlier_texts": earlier}
        )

    record = read_record(STORED / "lstm")
    shipped = read_record(shipped_folder("zoo:stories")).digests["train"]
    for digest, is_own in [(None, True), ("f" * 64, True), (shipped, False)]:
        assert own_text.is_trained_on_own_text(started_from(digest)) == is_own
    assert not own_text.is_trained_on_own_text(started_from(record.digests["train"]))


def test_an_arpa_file_may_be_of_ones_own_text(elsewhere, cli, no_models):
    client, sentences = elsewhere(), {"tokenizer.kind": "word", "data.documents": "lines"}
    zoo.run("kneser-ney", sentences, text="diary.txt", **OFFLINE).export("counts", "arpa")
    cli("run", "counts/model.arpa", "data.max_bytes=20000", "--name", "a", "--offline")
    assert has_phrase(Path("runs/a/run.json").read_text())
    cli("sync", "a")
    assert not leaks(client, "a")


def test_what_a_store_has_whole_from_an_earlier_release_is_left_so(elsewhere, cli, no_models):
    elsewhere()
    run = add_run("a")
    cli("sync", "--send-text")
    write_json(run.folder / "mlflow.json", {k: run.mlflow_link[k] for k in ("store", "run_id")})
    done = cli("sync")
    assert (done.out, done.err) == ("a: up to date\n", "")


def test_a_database_here_is_trusted_only_with_files_that_stay_here(
    database, cli, no_models, tmp_path_factory
):
    outside = tmp_path_factory.mktemp("shared")
    Path("link").symlink_to(outside)
    places = {"path": outside / "a", "uri": (outside / "b").as_uri(), "link": Path("link/c")}
    for name, place in {**places, "inside": Path("files").absolute()}.items():
        database.create_experiment(name, str(place))
        add_run(name, experiment=name)
    add_run("plain")
    cli("sync")
    for name in [*places, "inside", "plain"]:
        assert ("run/held_out.npz" in held_by(database, name)) == (name not in places)
    assert list(outside.rglob("run.json")) and not list(outside.rglob("held_out.npz"))
    assert not any(
        map(address.are_files_here, ["s3://b/1", "mlflow-artifacts://host/1", "dbfs:/1"])
    )


@pytest.mark.parametrize(
    ("uri", "changes", "is_here"),
    [
        ("http://127.0.0.1:5001", {}, True),
        ("http://localhost:5001/", {}, True),
        ("http://127.0.0.1:5002", {}, False),  # which may be a tunnel
        ("http://127.0.0.1:5001", {"is_here": False}, False),  # it shows a team's database
        ("http://127.0.0.1:5001", {"pid": 2**30}, False),  # it has ended
        ("sqlite:///zoo.db", {}, True),
        ("sqlite:///../zoo.db", {}, False),
        ("databricks", {}, False),
    ],
)
def test_the_only_server_that_is_here_is_this_folders_ui(uri, changes, is_here, monkeypatch):
    note = {"pid": os.getpid(), "port": 5001, "is_here": True}
    address.UI_NOTE.write_text(json.dumps(note | changes))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    assert address.is_database_here() == is_here
