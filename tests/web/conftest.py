"""Web exports, and a page that gets them, and their runtime, with no network."""

import contextlib
import re
from pathlib import Path

import pytest

import zoo

MODULES = Path(__file__).with_name("node_modules")
ORIGIN = "http://127.0.0.1"
RUNTIME = re.compile(r"^https://cdn\.jsdelivr\.net/npm/onnxruntime-web@[\d.]+/dist/")


@pytest.fixture(scope="package", autouse=True)
def _runtime():
    if not (MODULES / "onnxruntime-web").exists():
        pytest.skip("needs `npm install --prefix tests/web`")


@pytest.fixture(scope="package")
def shipped_export(tmp_path_factory):
    def export(name):
        with contextlib.chdir(folder):
            if Path(name).exists():
                return folder / name
            return zoo.load(f"zoo:{name}").export(name, "web")

    folder = tmp_path_factory.mktemp("web")
    return export


@pytest.fixture
def serve(page):
    """Answers the page's requests from an export's folder, and those for its runtime from ours."""

    def answer(route, folder, without):
        file = folder / route.request.url.rpartition("/")[2]
        kinds = {".wasm": "application/wasm", ".mjs": "text/javascript"}
        if file.exists() and not file.name.endswith(without):
            anywhere = {"Access-Control-Allow-Origin": "*"}
            route.fulfill(path=file, content_type=kinds.get(file.suffix), headers=anywhere)
        else:
            route.fulfill(status=404)

    def visit(folder, without=(), name="index.html"):
        page.route(RUNTIME, lambda to: answer(to, MODULES / "onnxruntime-web" / "dist", without))
        page.route(f"{ORIGIN}/*", lambda to: answer(to, folder, without))
        page.goto(f"{ORIGIN}/{name}")

    return visit


@pytest.fixture
def open_export(page, serve):
    """Opens an export's page, and waits for its model. `window.model` is a second model."""

    def opened(folder):
        serve(folder)
        page.wait_for_selector("#status:not(:has-text('Loading'))")
        assert page.locator("#text").is_enabled(), page.inner_text("#status")
        page.evaluate("async () => { window.model = await (await import('./model.js')).load() }")
        return page

    return opened
