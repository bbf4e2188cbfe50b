"""What is printed when a run or a race ends."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from data_prep.errors import listed
from zoo.cli.output import print_json, print_links, print_table, say, warn
from zoo.terminal.formatting import duration, escape_controls, score_line

if TYPE_CHECKING:
    from zoo.api.auto import AutoResult
    from zoo.api.racing import TrainingResult
    from zoo.store.run import Run

_AUTO_COLUMNS = ["run", "valid bpb", "without recent", "test bpb", "rank", "parameters", "MB"]
_AUTO_COLUMNS += ["passes", "minutes", "status"]


def print_ending(run: "Run", as_json: bool, suggests_longer: bool = True) -> None:
    from zoo.api.training import Ending, is_chief

    if not is_chief():
        return
    ending = Ending.of(run)
    record = ending.record
    metrics = record.metrics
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
    unseen = {  # by the n-gram's order, with which the key ends
        key.rpartition("_")[2]: share for key, share in metrics.items() if "unseen_contexts" in key
    }
    if unseen:
        shares = ", ".join(f"order {order}: {share:.1%}" for order, share in unseen.items())
        say(f"  validation contexts never seen in training: {shares}")
    target = ending.target
    if target and record.verdict:
        figure = f"{metrics[target.metric]:.5g} against {target}"
        say(f"{record.verdict.capitalize()}: {figure} ({target.source})")
    if suggests_longer and ending.summary["longer"]:
        say(f"It was still improving. To give it longer: {ending.summary['longer']}")
    if record.samples:
        say("\n" + record.samples[0]["continuation"].strip("\n"))
    print_links(ending.links, ending.is_ui_running)
    if ending.has_map and not ending.links:
        command = f"zoo inspect {shlex.quote(ending.handle)}"
        say(f"\n`{command}` writes a report and a map of the embeddings.")
    say()


def print_race(trained: "TrainingResult", as_json: bool) -> None:
    leaderboard = trained.leaderboard
    page = f"The race on one page: {_page_or_link(trained.page, trained.page_link)}"
    if as_json:
        warn(page)
    else:
        say(page)
        for number, table in enumerate(leaderboard.tables()):
            if number:
                say()
            print_table(table)
    for line in [*leaderboard.ranking.cautions(), *leaderboard.advice()[:1]]:
        warn(line)


def print_auto_result(found: "AutoResult", as_json: bool) -> None:
    """Prints the ranking and the winner. As JSON, each run is an object, and the winner's last."""
    winner = found.winner
    page = f"All on one page: {_page_or_link(found.page, found.page_link)}"
    if as_json:
        summaries = found.leaderboard.summaries()
        for summary in summaries:
            if summary["name"] != winner.name:
                print_json(summary | {"winner": False, "again": None})
        for summary in summaries:
            if summary["name"] == winner.name:
                print_json(summary | {"winner": True, "again": found.commands})
        warn(page)
        return
    say()
    print_table(found.leaderboard.table().only(_AUTO_COLUMNS))
    for line in found.leaderboard.ranking.cautions(shows_perplexity=False):
        warn(line)
    if found.too_large:
        warn(f"Too large to win: {listed(found.too_large)}.")
    print_ending(winner, as_json=False, suggests_longer=False)
    say(page)
    say("To train the winner again:")
    for command in found.commands:
        say(f"  {escape_controls(command)}")
    names = f"{found.name} and latest now stand" if found.is_latest else f"{found.name} stands"
    say(f"\nThis took {found.seconds / 60:.1f} minutes. {names} for the winner, as in:")
    say(f"  zoo generate {shlex.quote(found.name)}")


def _page_or_link(page: Path | None, link: str | None) -> str:
    return f"{page} or {link}" if link else str(page)
