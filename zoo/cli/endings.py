"""What is printed when a run or a race ends."""

import shlex
from typing import TYPE_CHECKING

from zoo.cli.output import print_json, print_links, print_table, say, warn
from zoo.formatting import duration, score_line

if TYPE_CHECKING:
    from zoo.api.racing import Trained
    from zoo.store.run import Run


def print_ending(run: "Run", as_json: bool) -> None:
    from zoo.api.endings import Ending, is_chief

    if not is_chief():
        return
    ending = Ending.of(run)
    record, metrics = ending.record, ending.record.metrics
    if as_json:
        print_json(ending.summary)
        return
    say(f"\n{ending.name} {record.status} in {duration(record.seconds)}: {ending.folder}")
    for split in ("valid", "test"):
        if f"{split}/perplexity" in metrics:
            say(f"  {split:<5}  {score_line(metrics, f'{split}/')}")
        if f"without_recent/{split}/perplexity" in metrics:
            plain = score_line(metrics, f"without_recent/{split}/")
            say(f"         with no copying from the text that it scores: {plain}")
    for doubt in ending.doubts:
        say(f"  {doubt}")
    if unseen := {k.rpartition("_")[2]: v for k, v in metrics.items() if "unseen_contexts" in k}:
        shares = ", ".join(f"order {order}: {share:.1%}" for order, share in unseen.items())
        say(f"  validation contexts never seen in training: {shares}")
    if (target := ending.target) and record.verdict:
        figure = f"{metrics[target.metric]:.5g} against {target}"
        say(f"{record.verdict.capitalize()}: {figure} ({target.source})")
    if longer := ending.summary["longer"]:
        say(f"It was still improving. To give it longer: {longer}")
    if record.samples:
        say("\n" + record.samples[0]["continuation"].strip("\n"))
    print_links(ending.links, ending.is_ui_running)
    if ending.has_map and not ending.links:
        command = f"zoo inspect {shlex.quote(ending.handle)}"
        say(f"\n`{command}` writes a report and a map of the embeddings.")
    say()


def print_race(trained: "Trained", as_json: bool) -> None:
    leaderboard, link = trained.leaderboard, trained.page_link
    (warn if as_json else say)(f"The race on one page: {trained.page}" + f" or {link}" * bool(link))
    if not as_json:
        print_table(leaderboard.table())
    for line in [*leaderboard.ranking.cautions(), *leaderboard.advice()[:1]]:
        warn(line)
