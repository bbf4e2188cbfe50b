"""The README's `zoo run auto` and `zoo ui`, from an installed package in an empty folder.

It needs only the standard library and psutil, which the package brings.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

import psutil

ZOO = [sys.executable, "-m", "zoo"]


def main(folder: Path, minutes: str = "2") -> None:
    def zoo(*arguments: str) -> str:
        done = subprocess.run([*ZOO, *arguments], cwd=folder, stdout=subprocess.PIPE, check=True)
        return done.stdout.decode("utf-8")

    pages = sorted(Path(__file__).absolute().parents[1].glob("docs/*.md"))
    (folder / "my.txt").write_bytes(b"".join(map(Path.read_bytes, pages)))
    lines = zoo(
        "run", "auto", "--text", "my.txt", f"train.minutes={minutes}", "--json"
    ).splitlines()
    winner = json.loads(lines[-1])
    assert winner["winner"] and winner["run_id"], winner
    assert zoo("generate", "latest", "--prompt", "고래", "--tokens", "5").startswith("고래")

    ui = psutil.Popen([*ZOO, "ui", "--no-browser"], cwd=folder)
    try:
        note, deadline = folder / "mlflow.db.ui", time.monotonic() + 300
        while not note.exists():
            assert ui.poll() is None and time.monotonic() < deadline, "zoo ui did not start"
            time.sleep(0.5)
        address = f"http://127.0.0.1:{json.loads(note.read_bytes())['port']}"
        url = f"{address}/api/2.0/mlflow/runs/get?run_id={winner['run_id']}"
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as answer:
            run = json.load(answer)["run"]
        assert run["info"]["status"] == "FINISHED" and run["outputs"]["model_outputs"], run["info"]
    finally:
        for process in [*ui.children(recursive=True), ui]:
            process.kill()
    print(f"{winner['name']} won, and MLflow shows it.")


if __name__ == "__main__":
    main(scratch := Path(tempfile.mkdtemp()), *sys.argv[1:])
    shutil.rmtree(scratch, ignore_errors=True)
