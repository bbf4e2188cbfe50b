"""What is printed when a run or a race ends."""

import shlex
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from zoo.cli.output import leaderboard, perplexity_text, print_json, print_table, say, warn
from zoo.settings import Target

if TYPE_CHECKING:
    from zoo.store.run import Run


def print_summary(ended: "Run", as_json: bool) -> None:
    from zoo.comparison.comparability import DOUBT_MARK, doubts
    from zoo.comparison.improvement import longer_command, was_still_improving
    from zoo.formatting import duration
    from zoo.reports.curves import summary
    from zoo.training.devices import Cluster

    record, metrics = ended.record, ended.record.metrics
    if not Cluster.from_environment().is_chief:
        return
    if as_json:
        print_json(summary(ended))
        return
    say(f"\n{ended.name} {record.status} in {duration(record.seconds)}: {ended.folder}")
    for split in ("valid", "test"):
        if f"{split}/perplexity" in metrics:
            say(f"  {split:<5}  {score_line(metrics, f'{split}/')}")
    for doubt in doubts(record):
        say(f"  {DOUBT_MARK} {doubt}")
    unseen = {k.rpartition("_")[2]: v for k, v in metrics.items() if "unseen_contexts" in k}
    if unseen:
        shares = ", ".join(f"order {order}: {share:.1%}" for order, share in unseen.items())
        say(f"  validation contexts never seen in training: {shares}")
    if record.target and record.verdict:
        target = Target(**record.target)
        figure = f"{metrics[target.metric]:.5g} against {target}"
        say(f"{record.verdict.capitalize()}: {figure} ({target.source})")
    if was_still_improving(ended):
        say(f"It was still improving. To give it longer: {longer_command([ended])}")
    if record.samples:
        say("\n" + record.samples[0]["continuation"].strip("\n"))
    _print_links(ended)
    say()


def print_race(ended: Sequence["Run"], as_json: bool, offline: bool) -> None:
    """The page goes among the winner's reports, where MLflow and `zoo rm` both find it."""
    from zoo.cli.tracking import send
    from zoo.comparison import ranking
    from zoo.reports import curves
    from zoo.reports.comparison_page import comparison_page
    from zoo.store.files import write_output
    from zoo.tracking import address
    from zoo.tracking.artifacts import REPORTS
    from zoo.training.devices import Cluster

    if not Cluster.from_environment().is_chief:
        return
    rows, tell = ranking.best_first(ranking.contenders(ended)), warn if as_json else say
    winner = rows[0].runs[0]
    path = winner.folder / REPORTS / "race.html"
    write_output(path, comparison_page(rows).encode())
    tell(f"The race on one page: {path}")
    if not offline and winner.link and send(winner):
        tell(f"  in MLflow    {address.run_url(winner.link, f'/artifacts/{path.name}')}")
    if not as_json:
        say()
        print_table(leaderboard(rows))
    for line in [*curves.cautions(ended), *ranking.remarks(rows)]:
        warn(line)


def _print_links(ended: "Run") -> None:
    from zoo.reports.embeddings import has_embeddings
    from zoo.tracking import address

    has_map = bool(ended.record.samples) and has_embeddings(ended)
    if address.is_shown(ended):
        say("\nIn MLflow" + ("" if address.running_ui() else ", once `zoo ui` is running") + ":")
        say(f"  this run     {address.run_url(ended.link)}")
        if has_map:
            explorer = address.run_url(ended.link, "/artifacts/embeddings/explorer.html")
            say(f"  embeddings   {explorer}")
        say(f"  leaderboard  {address.leaderboard_url(ended.link['experiment_id'])}")
    elif has_map:
        command = f"zoo inspect {shlex.quote(ended.handle)}"
        say(f"\n`{command}` writes a report and a map of the embeddings.")


def score_line(figures: Mapping[str, float], prefix: str = "") -> str:
    line = f"perplexity {perplexity_text(figures[f'{prefix}perplexity'])}, "
    if f"{prefix}bpb" in figures:
        return f"{line}{figures[f'{prefix}bpb']:.4f} bits per byte"
    lossy, rate = figures[f"{prefix}bpb_lossy"], figures[f"{prefix}unknown_rate"]
    cause = f"{rate:.2%} of the tokens are unknown" if rate else "the text is folded"
    return f"{line}{lossy:.4f} bits per byte (lossy: {cause})"
