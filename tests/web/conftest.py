"""Web exports, and a page that gets them, and their runtime, with no network."""

import contextlib
import re
from pathlib import Path

import pytest

import zoo

MODULES = Path(__file__).with_name("node_modules")
ORIGIN = "http://127.0.0.1"


@pytest.fixture(scope="package", autouse=True)
def _runtime():
    if not (MODULES / "onnxruntime-web").exists():
        pytest.skip("needs `npm install --prefix tests/web`")


@pytest.fixture(scope="package")
def shipped_export(tmp_path_factory):
    def export(name):
        with contextlib.chdir(folder):
            return (
                folder / name
                if Path(name).exists()
                else zoo.load(f"zoo:{name}").export(name, "web")
            )

    folder = tmp_path_factory.mktemp("web")
    return export


@pytest.fixture
def open_export(page):
    """Its page, once that has loaded the model. `window.model` is a second one."""

    def runtime(route):
        file = MODULES / "onnxruntime-web" / "dist" / route.request.url.rpartition("/")[2]
        kind = "application/wasm" if file.suffix == ".wasm" else "text/javascript"
        route.fulfill(path=file, content_type=kind, headers={"Access-Control-Allow-Origin": "*"})

    def opened(folder):
        def own(route):
            route.fulfill(path=folder / route.request.url.rpartition("/")[2])

        page.route(
            re.compile(r"^https://cdn\.jsdelivr\.net/npm/onnxruntime-web@[\d.]+/dist/"), runtime
        )
        page.route(f"{ORIGIN}/*", own)
        page.goto(f"{ORIGIN}/index.html")
        page.wait_for_selector("#status:not(:has-text('Loading'))")
        assert page.locator("#text").is_enabled(), page.inner_text("#status")
        page.evaluate("async () => { window.model = await (await import('./model.js')).load() }")
        return page

    return opened
