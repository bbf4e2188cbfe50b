"""Runs the commands of docs/guide.md in the working folder, and copies its plots into docs/."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from zoo.reports import measurements, plots
from zoo.store.lookup import locate
from zoo.store.run import SWEEPS

DOCS = Path(__file__).absolute().parents[1] / "docs"


def main() -> None:
    commands = re.findall(
        r"^zoo (?:sweep|run) .*", (DOCS / "guide.md").read_text().replace("\\\n", ""), re.M
    )
    for command in commands:
        words = shlex.split(command)
        subprocess.run([sys.executable, "-m", *words, "--offline"], check=True)
        name = words[words.index("--name") + 1]
        if words[1] == "sweep":
            shutil.copyfile(SWEEPS / name / "sweep.png", DOCS / "images" / f"{name}.png")
    _memory()


def _memory() -> None:
    """Two of the plots of `zoo inspect`, for two families at once."""
    flow, context = {}, {}
    for family in ("rnn", "lstm"):
        source = locate(f"memory-{family}").model()
        predictor, ids = source.predictor(), source.held_out("valid").ids
        norms = measurements.gradient_flow(predictor.keras_model, ids)
        losses = measurements.loss_by_context(predictor, ids)
        flow[family] = range(1, len(norms) + 1), norms.tolist()
        context[family] = list(losses), list(losses.values())
        print(family, f"gradient 50 steps back: {norms[-1] / norms[0]:.1e} of the first;", losses)
    panels = [
        plots.Panel("steps back in time", "gradient norm", flow, log_y=True),
        plots.Panel("tokens of context", "bits a token", context, log_x=True),
    ]
    (DOCS / "images" / "memory.png").write_bytes(plots.draw(panels))


if __name__ == "__main__":
    main()
