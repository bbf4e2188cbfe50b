"""A ranking as tables for people: a row for each contender, and the settings that differ."""

import statistics
from collections import Counter
from collections.abc import Sequence

from zoo.comparison.comparability import (
    DOUBT_MARK,
    WITHOUT_RECENT,
    Group,
    group_of,
    letters,
)
from zoo.comparison.ranking import Contender, Ranking
from zoo.comparison.table import Cell, Table, figure
from zoo.store.results import Results
from zoo.terminal.formatting import perplexity_text, setting_text


def leaderboard(ranking: Ranking, rows: Sequence[Contender], heading: str = "run") -> Table:
    """Returns the table of some or all of a ranking's rows.

    If not all of their scores compare, a column of letters shows which do.
    """
    is_mixed = len({one.group if one.scores else None for one in rows}) > 1
    test_letters = _test_letters(rows)
    records = []
    for one in rows:
        letter = ranking.letters[one.group] if one.scores else "-"
        test_group = _test_group(one)
        means = _mean_metrics(one)
        left_out = [run.record.left_out.bytes for run in one.results if run.record.left_out]
        records.append(
            {
                heading: one.label,
                "experiment": one.results[0].record.experiment if one.results else None,
                "group": letter if is_mixed else None,
                "valid bpb": _bits_per_byte(one, means, "valid"),
                "spread": figure(one.spread, ".4f"),
                "valid ppl": _perplexity(means, "valid"),
                "without recent": _without_recent(means),
                "test group": test_letters.get(test_group) if test_group else None,
                "test bpb": _bits_per_byte(one, means, "test"),
                "test ppl": _perplexity(means, "test"),
                "rank": rank_text(one) if one.has_rivals else None,
                "parameters": figure(_mean([r.record.parameters for r in one.results]), ",.0f"),
                "MB": figure(_mean([r.model_bytes / 1e6 for r in one.results]), ",.1f"),
                "passes": figure(_mean([r.passes for r in one.results]), ",.2f"),
                "minutes": figure(_mean([r.record.seconds / 60 for r in one.results]), ",.2f"),
                "copies left out": figure(max(left_out, default=0) or None, ",", " bytes"),
                "tokens/s": figure(means.get("train/tokens_per_second"), ",.0f"),
                "status": _status(one),
                "runs": ", ".join(run.name for run in one.runs) if len(one.runs) > 1 else None,
            }
        )
    return Table.of_records(records)


def rank_text(contender: Contender) -> str:
    """Returns a rank with its ties, such as "3 (tied with 1-2, 4)"."""
    text = str(contender.rank) if contender.rank else ""
    tied = set(contender.tied_with)
    if not tied:
        return text
    starts = sorted(rank for rank in tied if rank - 1 not in tied)
    ends = sorted(rank for rank in tied if rank + 1 not in tied)
    spans = (f"{a}-{b}" if a < b else str(a) for a, b in zip(starts, ends, strict=True))
    return f"{text} (tied with {', '.join(spans)})"


def settings_by_key(rows: Sequence[Sequence[Results]]) -> dict[str, list[Cell | None]]:
    """Returns each setting's cell for each row of seeds, or None if that row has no such key."""
    settings = [{"model.family": row[0].record.family, **row[0].record.settings} for row in rows]
    for values, row in zip(settings, rows, strict=True):
        if row[0].code_digest:
            values["model.code"] = row[0].code_digest
        if len(row) > 1:
            values["seed"] = sorted(run.record.settings["seed"] for run in row)
    return {
        key: [Cell(one[key], setting_text(one[key])) if key in one else None for one in settings]
        for key in dict.fromkeys(key for values in settings for key in values)
    }


def differing_settings(rows: Sequence[Sequence[Results]]) -> dict[str, list[Cell | None]]:
    """Returns the settings whose values differ among the rows that have them."""
    return {
        key: cells
        for key, cells in settings_by_key(rows).items()
        if len({repr(cell.value) for cell in cells if cell}) > 1
    }


def _mean_metrics(one: Contender) -> dict[str, float]:
    """Returns a row's metrics: a lone run's however it ended, or the mean of seeds if ranked."""
    each = [results.metrics for results in one.results if results.status == "finished"]
    if len(one.runs) == 1 and one.results:
        each = [one.results[0].metrics]
    elif not (each and one.scores):
        return {}
    shared_keys = set.intersection(*map(set, each))
    return {key: statistics.fmean(metrics[key] for metrics in each) for key in shared_keys}


def _bits_per_byte(one: Contender, means: dict[str, float], split: str) -> Cell | None:
    is_lossy = f"{split}/bpb_lossy" in means
    value = means.get(f"{split}/bpb_lossy" if is_lossy else f"{split}/bpb")
    if split == "valid" and one.group and one.scores:
        value = one.mean
        is_lossy = bool(one.group.lossy_vocabulary)
    marks = "*" if is_lossy else ""
    if one.doubts:
        marks += DOUBT_MARK
    return figure(value, ".4f", marks)


def _without_recent(means: dict[str, float]) -> Cell | None:
    lossy = means.get(f"{WITHOUT_RECENT}/valid/bpb_lossy")
    return figure(means.get(f"{WITHOUT_RECENT}/valid/bpb", lossy), ".4f", "*" if lossy else "")


def _perplexity(means: dict[str, float], split: str) -> Cell | None:
    value = means.get(f"{split}/perplexity")
    mark = "*" if f"{split}/bpb_lossy" in means else ""
    return None if value is None else Cell(value, perplexity_text(value) + mark)


def _test_letters(rows: Sequence[Contender]) -> dict[Group, str]:
    """Returns a letter for each test group, but only if rows of one group differ in theirs."""
    pairs = []
    for one in rows:
        if test_group := _test_group(one):
            pairs.append((one.group, test_group))
    groups = {group for group, _ in pairs}
    if len(set(pairs)) == len(groups):
        return {}
    return letters(test_group for _, test_group in pairs)


def _test_group(one: Contender) -> Group | None:
    if not (one.scores and one.results):
        return None
    record = one.results[0].record
    return None if record.final_score("test") is None else group_of(record, "test")


def _status(one: Contender) -> str:
    statuses = Counter(run.status for run in one.runs)
    marks = [
        f"{count} {status}" if len(statuses) > 1 else status for status, count in statuses.items()
    ]
    if one.was_still_improving:
        marks.append("still improving")
    if any(results.record.is_yardstick for results in one.results):
        marks.append("trained elsewhere")
    return ", ".join(marks)


def _mean(values: Sequence[float]) -> float | None:
    """Returns the mean, or None for an empty cell if there are no values or all are 0."""
    return statistics.fmean(values) if any(values) else None
