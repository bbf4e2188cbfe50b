import gc
import os
import re
import shutil
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from data_prep.errors import UserError
from tests.helpers import STORED, story
from tests.yardsticks import save_tiny
from zoo import backend

os.environ |= {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
os.environ["NO_PROXY"] = "127.0.0.1"
os.environ["ZOO_WORKERS"] = "0"  # each would import TensorFlow anew; test_workers.py has them
os.environ["OMP_NUM_THREADS"] = "1"  # PyTorch's threads spin while another test has the cores
# Compiling takes most of the time of models this small.
os.environ["XLA_FLAGS"] = (
    "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true "
    "--xla_backend_extra_options=xla_cpu_disable_new_fusion_emitters"
)
gc.set_threshold(20_000)  # a full collection walks all of TensorFlow
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
os.environ.pop("MLFLOW_TRACKING_URI", None)
if "ZOO_DATA_DIR" in os.environ:
    os.environ["ZOO_DATA_DIR"] = str(Path(os.environ["ZOO_DATA_DIR"]).absolute())


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="Run on the GPU, which is else hidden.")


def pytest_configure(config):
    if not config.getoption("gpu"):
        os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
        return
    del os.environ["XLA_FLAGS"]  # they are for the CPU's compiler
    try:
        name = backend.start(device="gpu")
    except UserError as error:
        raise pytest.UsageError(f"--gpu: {str(error).partition(';')[0]}") from None
    # The tolerances are those of float32, and a GPU would round its products to TF32.
    if name == "jax":
        sys.modules["jax"].config.update("jax_default_matmul_precision", "highest")
    else:
        sys.modules["tensorflow"].config.experimental.enable_tensor_float_32_execution(False)


def pytest_collection_modifyitems(config, items):
    """Leave out the long tests, unless they are asked for."""
    if config.option.markexpr or config.option.keyword:
        return
    named = {argument.split("::")[-1].split("[")[0] for argument in config.args if "::" in argument}
    long = {item for item in items if item.get_closest_marker("long")}
    left_out = {item for item in long if item.originalname not in named}
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]


def pytest_terminal_summary(terminalreporter):
    skipped = terminalreporter.stats.get("skipped", [])
    if count := sum("ZOO_DATA_DIR" in str(report.longrepr) for report in skipped):
        terminalreporter.write_line(
            f"{count} checks on published figures and real text were skipped for want of data. "
            "CONTRIBUTING.md says how to get it."
        )


@pytest.fixture(scope="session", autouse=True)
def _cache(tmp_path_factory):
    os.environ["ZOO_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("story.txt").write_text(story(), "utf-8")


@pytest.fixture
def stored():
    """A copy of the stored runs, as this folder's runs."""
    shutil.copytree(STORED, "runs")


@pytest.fixture(scope="session")
def tiny_yardstick(tmp_path_factory):
    """The folder of a pretrained model."""
    return save_tiny(tmp_path_factory.mktemp("yardstick"))


@pytest.fixture
def cli(monkeypatch, capsys):
    """The command in this process. A refusal must be one line, and leave nothing on stdout."""
    from zoo.cli.main import main

    def run(*arguments, refused=False):
        monkeypatch.setattr(sys, "argv", ["zoo", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as ending:
            main()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        out, err = capsys.readouterr()
        assert bool(ending.value.code) == refused, err
        if refused:
            assert (out, len(err.splitlines())) == ("", 1), err
        return SimpleNamespace(out=out, err=err)

    return run


@pytest.fixture
def screen():
    """What `page` is shown on. A module of tests may have its own."""
    return {"viewport": {"width": 1700, "height": 1000}}


@pytest.fixture
def page(screen):
    """A page in headless Chromium, which can reach nothing but loopback."""
    api = pytest.importorskip("playwright.sync_api")
    names = ("chromium", "chromium-browser", "google-chrome")
    browser = next(filter(None, map(shutil.which, names)), None) or pytest.skip("needs Chromium")
    quiet = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]
    with api.sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=browser, args=quiet).new_page(**screen)
        page.route(re.compile(r"^https?://(?!127\.0\.0\.1)"), lambda route: route.abort())
        page.set_default_timeout(120_000)
        api.expect.set_options(timeout=120_000)
        yield page
