"""The benchmark scripts keep up with the code that they call."""

import importlib
import json
import pkgutil
from pathlib import Path

import numpy as np
import pytest

import benchmarks
import zoo
from benchmarks import mixture, shipped_models
from tests.helpers import STORED, data_path, source_of
from zoo.store.files import read_arrays

NEEDS_PYTORCH = {"torch_model"}


@pytest.mark.parametrize(
    "name", sorted({one.name for one in pkgutil.iter_modules(benchmarks.__path__)} - NEEDS_PYTORCH)
)
def test_every_script_imports(name):
    importlib.import_module(f"benchmarks.{name}")


@pytest.mark.long
@pytest.mark.parametrize("text", ["music", "queries"])
def test_with_no_network_a_mixture_beats_ppmd_on_real_files(text):
    data_path(mixture.TEXTS[text]["data.text"])
    ppmd, ours, without_recent, _ = map(float, mixture.figures(text, alone=True))
    assert ours < ppmd < 1.1 * ours and ours <= without_recent + 0.005


def test_a_packed_model_opens_and_records_the_score_of_its_rounded_weights():
    source, folder = source_of(STORED / "lstm"), Path("packed")
    shipped_models.pack(source, shipped_models.MODELS["stories"], folder)
    assert {a.dtype.name for a in read_arrays(folder / "weights.npz")[0].values()} == {"float16"}
    record = json.loads((folder / "run.json").read_bytes())
    bpb = record["metrics"]["valid/bpb"]
    Path("valid.txt").write_text(source.tokenizer.decode(source.held_out("valid").ids[1:]), "utf-8")
    assert zoo.load(folder).evaluate("valid.txt").bpb == pytest.approx(bpb, rel=1e-6)
    assert bpb != source.record.metrics["valid/bpb"]
    nats = read_arrays(folder / "valid_blocks.npz")[0]["nats"].sum()
    assert nats / np.log(2) / record["splits"]["valid"]["bytes"] == pytest.approx(bpb, rel=1e-5)
    assert record["corpus"] == "tinystories-sample"
    assert f"{bpb:.4f}" in (folder / "README.md").read_text("utf-8")
