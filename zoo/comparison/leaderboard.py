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
    """Of some or all of the ranking's rows. Letters show whose scores compare, unless all do."""
    is_mixed = len(rows) > 1 and len({one.group if one.scores else None for one in rows}) > 1
    tested = {(one.group, _test_group(one)) for one in rows if _test_group(one)}
    are_tests_mixed = len(tested) > len(dict(tested))
    test_letters = letters(filter(None, map(_test_group, rows))) if are_tests_mixed else {}
    records = []
    for one in rows:
        letter = ranking.letters[one.group] if one.scores else "-"
        test_group, means = _test_group(one), _mean_metrics(one)
        gone = max((r.record.left_out.bytes for r in one.results if r.record.left_out), default=0)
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
                "copies left out": figure(gone or None, ",", " bytes"),
                "tokens/s": figure(means.get("train/tokens_per_second"), ",.0f"),
                "status": _status(one),
                "runs": ", ".join(run.name for run in one.runs) if len(one.runs) > 1 else None,
            }
        )
    return Table.of_records(records)


def rank_text(contender: Contender) -> str:
    """Such as "3 (tied with 1-2, 4)"."""
    tied = set(contender.tied_with)
    starts, ends = (sorted(rank for rank in tied if rank + side not in tied) for side in (-1, 1))
    spans = (f"{a}-{b}" if a < b else str(a) for a, b in zip(starts, ends, strict=True))
    return str(contender.rank or "") + f" (tied with {', '.join(spans)})" * bool(tied)


def settings_by_key(rows: Sequence[Sequence[Results]]) -> dict[str, list[Cell | None]]:
    """Each setting of some rows of seeds, with None for a row that has no such key."""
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
    """Those on which the rows that have them disagree."""
    return {
        key: cells
        for key, cells in settings_by_key(rows).items()
        if len({repr(cell.value) for cell in cells if cell}) > 1
    }


def _mean_metrics(one: Contender) -> dict[str, float]:
    """A run alone shows its figures however it ended. Seeds are averaged only if ranked."""
    each = [results.metrics for results in one.results if results.status == "finished"]
    if len(one.runs) == 1 and one.results:
        each = [one.results[0].metrics]
    elif not (each and one.scores):
        return {}
    return {
        key: statistics.fmean(m[key] for m in each) for key in set.intersection(*map(set, each))
    }


def _bits_per_byte(one: Contender, means: dict[str, float], split: str) -> Cell | None:
    is_lossy = f"{split}/bpb_lossy" in means
    value = means.get(f"{split}/bpb_lossy" if is_lossy else f"{split}/bpb")
    if split == "valid" and one.group and one.scores:
        value, is_lossy = one.mean, bool(one.group.lossy_vocabulary)
    return figure(value, ".4f", "*" * is_lossy + DOUBT_MARK * bool(one.doubts))


def _without_recent(means: dict[str, float]) -> Cell | None:
    lossy = means.get(f"{WITHOUT_RECENT}/valid/bpb_lossy")
    return figure(means.get(f"{WITHOUT_RECENT}/valid/bpb", lossy), ".4f", "*" * bool(lossy))


def _perplexity(means: dict[str, float], split: str) -> Cell | None:
    value, mark = means.get(f"{split}/perplexity"), "*" * (f"{split}/bpb_lossy" in means)
    return None if value is None else Cell(value, perplexity_text(value) + mark)


def _test_group(one: Contender) -> Group | None:
    record = one.results[0].record if one.scores and one.results else None
    return group_of(record, "test") if record and record.final_score("test") is not None else None


def _status(one: Contender) -> str:
    statuses = Counter(run.status for run in one.runs)
    marks = [
        f"{count} {status}" if len(statuses) > 1 else status for status, count in statuses.items()
    ]
    marks += ["still improving"] * one.was_still_improving
    marks += ["trained elsewhere"] * any(results.record.is_yardstick for results in one.results)
    return ", ".join(marks)


def _mean(values: Sequence[float]) -> float | None:
    return statistics.fmean(values) if any(values) else None
