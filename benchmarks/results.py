"""Adds finished runs to recipes/results.json, and rewrites the tables and the plot made from it.

A file that `benchmarks.gpu` wrote is taken in too, and becomes a table in benchmarks/README.md.
"""

import json
import re
from pathlib import Path
from typing import Any

import click

from zoo.reports import plots
from zoo.settings import Recipe, Target, text_rule
from zoo.settings.scripts import ROUNDING_KEY, built_in_recipes, load_script
from zoo.settings.verdicts import figure_and_verdict
from zoo.store.journal import read_journal
from zoo.store.lookup import locate
from zoo.store.run import Run
from zoo.terminal.formatting import duration, markdown

Row = dict[str, Any]
ROOT = Path(__file__).absolute().parents[1]
RESULTS, GPU_REPORTS = ROOT / "recipes" / "results.json", ROOT / "benchmarks" / "gpu.json"
_PLOTTED = ("ptb-lstm-tied", "ptb-lstm-tied-small", "ptb-fast-cpu")  # their rows keep their curves
_SHARED = "shared_machine"  # marks a row whose run did not have its cores to itself
_GENERATED = re.compile(r"(?<=by benchmarks/results\.py -->\n).*?(?=<!-- end of gen)", re.S)


@click.command()
@click.argument("references", nargs=-1, metavar="[RUN|GPU-REPORT]...")
def main(references: tuple[str, ...]) -> None:
    rows = {row["command"]: row for row in json.loads(RESULTS.read_bytes())}
    reports = {_machine(report): report for report in json.loads(GPU_REPORTS.read_bytes())}
    for reference in references:
        if Path(reference).is_file():
            reports |= {_machine(each): each for each in json.loads(Path(reference).read_bytes())}
        else:
            row = _row(locate(reference).run())
            earlier = rows.get(row["command"], {})
            earlier.pop(_SHARED, None)  # it was said of the earlier run's time
            rows[row["command"]] = row if not earlier or is_stale(earlier) else earlier | row
    for path, entries in ((RESULTS, rows), (GPU_REPORTS, reports)):
        lines = (json.dumps(entries[key]) for key in sorted(entries))
        path.write_text("[\n" + ",\n".join(lines) + "\n]\n")
    for path, text in pages().items():
        path.write_text(text, "utf-8")
    picture = plots.draw(_curves([*rows.values()]))
    (ROOT / "docs" / "images" / "ptb-curves.png").write_bytes(picture)


def pages() -> dict[Path, str]:
    rows, reports = (json.loads(path.read_bytes()) for path in (RESULTS, GPU_REPORTS))
    tables = {
        "README.md": [_headlines(rows)],
        "docs/results.md": [_headlines(rows)],
        "benchmarks/README.md": [
            _all_results(rows),
            _without_retraining(rows),
            _gpu_results(reports),
        ],
    }
    return {
        ROOT / page: _GENERATED.sub(lambda _, t=own: t.pop(0), (ROOT / page).read_text("utf-8"))
        for page, own in tables.items()
    }


def is_stale(row: Row) -> bool:
    """Whether any setting that the run used, a default too, is no longer its recipe's."""
    recipe = load_script(row["recipe"]).recipe
    if Recipe.from_flat(recipe.model.family(), row["settings"]).flat() != recipe.flat():
        return True
    if not recipe.fit_to_text:
        return False
    text, fitted = row["text"], row["fitted"]
    now = text_rule.choices(recipe, text["tokens"], text["vocabulary"])
    is_same = text_rule.least_vocabulary(recipe, text["bytes"]) == text["least_vocabulary"]
    return not is_same or any(now.get(key) != value for key, value in fitted.items())


def _row(run: Run) -> Row:
    record, recipe = run.record, load_script(run.record.recipe).recipe
    stated, changes = recipe.flat(), record.overrides
    used = {k: v for k, v in record.settings.items() if k not in changes | record.fitted}
    if "data.text" in changes:
        del used["data.corpus"]
    if record.status != "finished" or any(stated[key] != value for key, value in used.items()):
        raise click.ClickException(f"{run.name} did not finish, or its recipe has changed since")
    words = [f"{key}={value}" for key, value in changes.items() if key != "data.text"]
    words += [f"--text {record.corpus}"] if "data.text" in changes else []
    kept, train = ("device", "backend", "path", "precision", "version"), record.splits["train"]
    text = {"bytes": train.bytes, "tokens": train.tokens, "vocabulary": record.vocab_size}
    text["least_vocabulary"] = text_rule.least_vocabulary(recipe, train.bytes)
    entries = read_journal(run.evaluations_path)[0]
    evaluated = {k: v for entry in entries for k, v in entry.metrics.items() if "perplexity" in k}
    return {
        "recipe": record.recipe,
        "command": " ".join(["zoo run", record.recipe, *words]),
        "in_full": changes.keys() <= {ROUNDING_KEY},
        "settings": stated,
        **({"fitted": record.fitted, "text": text} if recipe.fit_to_text else {}),
        "metrics": {k: v for k, v in record.metrics.items() if "bpb" in k or "perplexity" in k},
        **({"evaluations": evaluated} if evaluated else {}),
        **({"curve": _curve(run)} if record.recipe in _PLOTTED else {}),
        "parameters": record.parameters,
        "seconds": round(record.seconds, 1),
        "system": {k: v for k, v in record.system.items() if k.startswith(kept)},
    }


def _curve(run: Run) -> list[list[float]]:
    """The epochs and the validation perplexity at each check."""
    key, record = "valid/latest_perplexity", run.record
    checks = {e.step: e.metrics[key] for e in read_journal(run.journal_path)[0] if key in e.metrics}
    pace = record.metrics["train/epoch"] / record.steps
    return [[round(step * pace, 3), round(value, 2)] for step, value in sorted(checks.items())]


def _curves(rows: list[Row]) -> list[plots.Panel]:
    drawn = {row["recipe"]: row for row in rows if "curve" in row and row["in_full"]}
    by_epoch, by_minute = {}, {}
    for name, row in drawn.items():
        epochs, values = zip(*row["curve"], strict=True)
        by_epoch[name] = epochs, values
        by_minute[name] = [e / epochs[-1] * row["seconds"] / 60 for e in epochs], values
    return [
        plots.Panel(label, "validation perplexity", curves, log_y=True)
        for label, curves in (("epochs", by_epoch), ("minutes", by_minute))
    ]


def _headlines(rows: list[Row]) -> str:
    lines = [["Penn Treebank, test perplexity", "published", "ours", "verdict"]]
    for row in sorted(rows, key=lambda row: -row["metrics"].get("test/perplexity", 0)):
        recipe = load_script(row["recipe"]).recipe
        target = recipe.target if row["in_full"] and recipe.data.corpus == "ptb" else None
        if target and target.metric == "test/perplexity":
            lines.append([_name(row), _stated(target), *figure_and_verdict(target, row)])
    return _table(lines)


def _all_results(rows: list[Row]) -> str:
    lines = [["command", "measure", "published", "ours", "verdict", "time", "hardware"]]
    for script in built_in_recipes():
        name, target = script.name, script.recipe.target
        own = [row for row in rows if row["recipe"] == name]
        if target and not any(row["in_full"] for row in own):
            stated = [target.metric, _stated(target), *figure_and_verdict(target, None)]
            lines.append([f"`zoo run {name}`", *stated, "", ""])
        for row in own:
            if target and row["in_full"]:
                cells = [target.metric, _stated(target), *figure_and_verdict(target, row)]
            else:
                metric = (target.metric if target else "valid/bpb").replace("test/", "valid/")
                cells = [metric, "", f"{row['metrics'][metric]:.5g}", ""]
            machine = f"{_machine(row)}, shared" if row.get(_SHARED) else _machine(row)
            lines.append([f"`{row['command']}`", *cells, duration(row["seconds"]), machine])
    return _table(lines)


def _without_retraining(rows: list[Row]) -> str:
    lines = [["recipe", "method", "test perplexity", "lower by"]]
    for row in (row for row in rows if "evaluations" in row):
        name, static = _name(row), row["metrics"]["test/perplexity"]
        lines.append([name, "static", f"{static:.2f}", ""])
        for key, value in row["evaluations"].items():
            method, split, _ = key.split("/")
            if split == "test":
                flags = " ".join(f"--{part}" for part in method.split("_"))
                lines.append([name, f"`{flags}`", f"{value:.2f}", f"{1 - value / static:.0%}"])
    return _table(lines)


def _gpu_results(reports: list[Row]) -> str:
    lines = [["machine", "check", "result"]]
    for report in reports:
        for title, check in report["checks"].items():
            result = check["result"]
            if not check["passed"]:
                said = f"failed: {markdown(result[-200:])}"
            elif title.startswith("speed"):
                said = ", ".join(f"{name} {times['ms']:.2f} ms" for name, times in result.items())
            else:
                said = ", ".join(f"{what} within {gap:.0e}" for what, gap in result.items())
            lines.append([_machine(report), title, said])
    return _table(lines) if reports else "No GPU's report has been taken in yet.\n"


def _name(row: Row) -> str:
    return f"`{row['command'].removeprefix('zoo run ')}`"


def _machine(entry: Row) -> str:
    system = entry["system"]
    device = system.get("device", "").partition("(")[2].removesuffix(")")
    name = re.sub(r"\(R\)| Processor", "", device)
    return f"{name}, JAX" if system["backend"] == "jax" else name


def _stated(target: Target) -> str:
    return f"{target.value:g}" if target.published else f"(our goal: {target.value:g})"


def _table(lines: list[list[str]]) -> str:
    rows = [f"| {' | '.join(cells)} |\n" for cells in lines]
    return "".join([rows[0], "|---" * len(lines[0]) + "|\n", *rows[1:]])


if __name__ == "__main__":
    main()
