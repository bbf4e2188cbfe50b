"""Every family's general recipe at equal time: the table in docs/results.md.

    python -m benchmarks.families [CORPUS]... [--seeds N]

It first times the recipes in turns, which needs a quiet machine for a few minutes. Each then trains
for the steps that it takes in a minute, so other work cannot change a score. It writes in the
working folder, and carries on from what it finds there.
"""

import json
import math
import statistics
from pathlib import Path

import click

import zoo
from benchmarks.contenders import stepping
from data_prep.progress import Progress
from zoo.cli.output import print_table
from zoo.comparison.table import Table
from zoo.settings.scripts import load_script
from zoo.store.run import RUNS
from zoo.store.run_text import TextLoader
from zoo.training.job import Options
from zoo.training.start import NewRun, Request

CORPORA = ("shakespeare", "ptb")
RECIPES = ["lstm", "mingru", "mamba2", "deltanet", "xlstm"]
RECIPES += ["gru", "mogrifier", "rnn", "transformer", "mlp", "cbow"]
SECONDS = 60
_TURNS, _STEPS_A_TURN = 7, 25


@click.command()
@click.argument("corpora", nargs=-1)
@click.option("--seeds", type=click.IntRange(2), default=3, show_default=True)
def main(corpora: tuple[str, ...], seeds: int) -> None:
    corpora = corpora or CORPORA
    speeds = {corpus: _speeds(corpus) for corpus in corpora}
    columns = []
    for corpus in corpora:
        counted = _run("kneser-ney", corpus, {}).metrics["valid/bpb"]
        scores, rates = [corpus, f"{counted:.3f}"], ["tokens/s", ""]
        for recipe, (steps, tokens) in speeds[corpus].items():
            length = {"train.max_steps": round(SECONDS * steps)}
            runs = [_run(recipe, corpus, length | {"seed": seed}) for seed in range(seeds)]
            bpb = [run.metrics["valid/bpb"] for run in runs]
            scores.append(f"{statistics.fmean(bpb):.3f} ± {statistics.stdev(bpb):.3f}")
            rates.append(f"{round(tokens, -2):,.0f}")
        columns += [scores, rates]
    models = [zoo.load(f"{recipe}-{corpora[0]}-0") for recipe in RECIPES]
    columns.append(["parameters", "", *(f"{round(m.parameters, -3):,}" for m in models)])
    states = (math.prod(model.model.initial_state(1).shape) for model in models)
    columns.append(["state", "", *(f"{size:,}" for size in states)])
    names = ["recipe", "kneser-ney", *RECIPES]
    print_table(Table(names, columns).sideways(), "markdown")


def _speeds(corpus: str) -> dict[str, tuple[float, float]]:
    """Each recipe's steps and tokens a second."""
    path = Path(f"speeds-{corpus}.json")
    if not path.exists():
        steppers, sizes, times = {}, {}, {recipe: [] for recipe in RECIPES}
        for recipe in RECIPES:
            request = Request(load_script(recipe), {"data.corpus": corpus})
            fitter = NewRun(request, Options(), TextLoader(), Progress()).job.fitter
            fitter.build(None)
            trainer = fitter.devices.trainer(fitter.model, "xla", "float32")
            steppers[recipe] = stepping(trainer, fitter.batches)
            sizes[recipe] = fitter.batches.tokens_per_step
        for turn in range(_TURNS + 1):
            for recipe, steps in steppers.items():
                seconds, _ = steps(turn * _STEPS_A_TURN, (turn + 1) * _STEPS_A_TURN)
                times[recipe].append(statistics.fmean(seconds))
        rates = {recipe: 1 / statistics.median(times[recipe][1:]) for recipe in RECIPES}
        path.write_text(json.dumps({r: (rate, rate * sizes[r]) for r, rate in rates.items()}))
    return json.loads(path.read_text())


def _run(recipe: str, corpus: str, changes: dict[str, int]) -> zoo.TrainedModel:
    name = f"{recipe}-{corpus}-{changes.get('seed', 0)}"
    if (RUNS / name).exists():
        return zoo.resume(name, offline=True, quiet=True)
    return zoo.run(recipe, {"data.corpus": corpus, **changes}, name=name, offline=True)


if __name__ == "__main__":
    main()
