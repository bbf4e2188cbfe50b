"""Runs the commands of docs/guide.md in the working folder, and redraws its plots.

That takes about 40 minutes on two cores. With --plots, it only draws them from the runs here.
"""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click

from zoo.comparison.ablation import steps_of
from zoo.comparison.ranking import Ranking
from zoo.reports import measurements, plots
from zoo.reports.ablation_page import overfitting_panels
from zoo.store.lookup import locate
from zoo.store.run import SWEEPS, all_runs

DOCS = Path(__file__).absolute().parents[1] / "docs"
IMAGES = DOCS / "images"


@click.command()
@click.option("--plots", "only_plots", is_flag=True, help="Run no command.")
def main(only_plots: bool) -> None:
    if not only_plots:
        _run_commands()
    shutil.copyfile(SWEEPS / "clipping" / "sweep.png", IMAGES / "clipping.png")
    _draw_overfitting()
    _draw_memory()


def _run_commands() -> None:
    guide = (DOCS / "guide.md").read_text("utf-8").replace("\\\n", "")
    (script,) = re.findall(r"```python\n(.*?)```", guide, re.S)
    Path("cells.py").write_text(script, "utf-8")
    for command in re.findall(r"^zoo .*", guide, re.M):
        subprocess.run([sys.executable, "-m", *shlex.split(command)], check=True)


def _draw_overfitting() -> None:
    """Three of the plots on the ladder's page."""
    race = locate("ladder-bigram").run().record.race
    ranking = Ranking.of_runs([run.results() for run in all_runs() if run.record.race == race])
    steps = [step for step in steps_of(ranking) if step.name in ("lstm", "dropout", "tying")]
    (IMAGES / "overfitting.png").write_bytes(plots.draw(overfitting_panels(steps)))


def _draw_memory() -> None:
    """Two of the plots of `zoo inspect`, for two families at once."""
    flow, context = {}, {}
    for family in ("rnn", "lstm"):
        source = locate(f"ladder-{family}-seed0").model()
        predictor = source.predictor()
        ids = source.held_out("valid").ids
        norms = measurements.gradient_flow(predictor.keras_model, ids)
        losses = measurements.loss_by_context(predictor, ids)
        flow[family] = range(1, len(norms) + 1), norms.tolist()
        context[family] = list(losses), list(losses.values())
        print(family, f"gradient 50 steps back: {norms[-1] / norms[0]:.1e} of the first;", losses)
    panels = [
        plots.Panel("steps back in time", "gradient norm", flow, log_y=True),
        plots.Panel("tokens of context", "bits a token", context, log_x=True),
    ]
    (IMAGES / "memory.png").write_bytes(plots.draw(panels))


if __name__ == "__main__":
    main()
