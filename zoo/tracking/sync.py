"""Bringing MLflow up to date with a run folder. Doing it again, from anywhere, changes nothing."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

from filelock import FileLock

from data_prep import cache
from data_prep.errors import UserError
from zoo.comparison.comparability import group_of
from zoo.comparison.improvement import longer_command, was_still_improving
from zoo.store.files import write_json
from zoo.store.manifest import own_reports
from zoo.store.probe_folder import all_probes
from zoo.store.record import ENDED
from zoo.store.run import Run, all_runs
from zoo.tracking import address, kept_back, labels, lifecycle, metrics, privacy
from zoo.tracking.artifacts import has_lost_files, log_artifacts
from zoo.tracking.changes import change_tags
from zoo.tracking.connection import Client, Tell, Unreachable, connect, explained
from zoo.tracking.leaderboard import save_leaderboard
from zoo.tracking.logged_model import check_registrable, has_a_model_to_log, log_model, register
from zoo.tracking.lookup import new_name, stored_run
from zoo.tracking.ownership import RunLocation
from zoo.tracking.parents import OUTCOME, outcome_in_auto, update_auto_parent
from zoo.tracking.probes import sync_probes
from zoo.tracking.searches import all_experiments
from zoo.tracking.sweeps import summarised_sweeps, sync_sweeps, update_parent_of_trial

# What `sync_run` returns when it sends nothing although the folder may hold more, and in words.
LEFT_OUT = {
    "deleted": "deleted in MLflow, and left so; restore it there, and `zoo sync` sends the rest",
    "copy": "a copy of another run's folder, so MLflow has it only once it is trained further",
}
_STATUS = {
    "running": "RUNNING",
    "finished": "FINISHED",
    "pruned": "FINISHED",
    "stopped": "KILLED",
    "interrupted": "KILLED",
    "diverged": "FAILED",
    "failed": "FAILED",
}


def sync_all(
    named: Sequence[Run], registry_name: str | None, tell: Tell, send_text: bool
) -> Iterator[tuple[str, str]]:
    """Sync the named runs, or else all that the folder holds, and yield each name and outcome.

    One run's failure does not stop the others. The failures are raised together at the end.
    """
    # Of a folder and its copy, the older is the one that MLflow gets.
    runs = named or sorted(all_runs(tell), key=_times_made)
    probes = [] if named else all_probes()
    sweeps = {(run.record.sweep, run.record.sweep_id) for run in runs if run.record.sweep}
    if not named and address.has_store():
        sweeps |= summarised_sweeps()
    if not (runs or probes or sweeps or lifecycle.deferred_deletions()):
        tell("No runs here yet: try `zoo run lstm`.")
        return
    client = connect()
    tell_once = functools.cache(tell)
    failures: dict[str, list[str]] = {}
    synced = []
    for run in runs:
        try:
            if registry_name is not None:
                check_registrable(run, registry_name)
            outcome = sync_run(client, run, tell_once, send_text or registry_name is not None)
            if outcome not in LEFT_OUT:
                synced.append(run)
            if registry_name is not None:
                register(client, run, registry_name, tell)
            yield run.name, LEFT_OUT.get(outcome, outcome)
        except Unreachable:
            raise
        except UserError as error:
            failures.setdefault(str(error), []).append(run.name)
    sync_sweeps(client, sweeps, tell)
    if probes:
        for folder, links in zip(probes, sync_probes(client, probes, tell), strict=True):
            outcome = "in MLflow" if links else "deleted in MLflow"
            yield str(folder), outcome
    lifecycle.finish_deletions(client, tell)
    if notice := kept_back.notice(synced):
        tell(notice)
    if failures:
        raise UserError("; ".join(_failure_line(cause, names) for cause, names in failures.items()))


def _times_made(run: Run) -> tuple[float, float]:
    """When a run was created and, to tell it from a copy, when its record last changed."""
    return run.record.created, (run.folder / "run.json").stat().st_ctime


def _failure_line(cause: str, names: list[str]) -> str:
    if cause.startswith(f"{names[0]} "):  # it names the run already
        return cause
    return f"{', '.join(names)}: {cause}"


def sync_run(client: Client, run: Run, tell: Tell, send_text: bool = False) -> str:
    """Sync one run, and return "sent", "up to date", "deleted" or "copy".

    `send_text` means that the user has agreed to send the run's text to this store.
    """
    with FileLock(run.folder / ".sync.lock"), explained():
        run = Run(run.folder)
        status = run.status
        stored = stored_run(client, run)
        if stored is None and _was_purged(client, run):
            _save_link(client, run, deleted=True, new_name=None)
            return "deleted"
        stored, outcome = _destination(client, run, stored, tell)
        deleted = stored.info.lifecycle_stage == "deleted"
        name = new_name(stored, run)
        _save_link(client, run, **address.link_to(stored), deleted=deleted, new_name=name)
        if outcome is None:
            if send_text:
                _save_link(client, run, **{privacy.CONSENT: privacy.consent_for(run)})
            size = len(metrics.journal_bytes(run))
            outcome = _send(client, run, stored, status, size, tell)
            _save_link(client, run, journal_bytes=size)
        if run.record.auto:
            update_auto_parent(client, run.record.race)
        return outcome


def _destination(
    client: Client, run: Run, stored: Any | None, tell: Tell
) -> tuple[Any, str | None]:
    """The MLflow run for this folder, made if need be, and the reason if it must be left alone."""
    if stored is None:
        return lifecycle.create(client, run, tell, {}), None
    if original := RunLocation.of(run).original(stored):
        is_behind = metrics.journal_bytes(original).startswith(metrics.journal_bytes(run))
        if is_behind or metrics.has_last_point(client, run, stored):
            return stored, "copy"
    elif stored.info.lifecycle_stage == "deleted":
        return stored, "deleted"
    elif metrics.unsent_bytes(run, stored) is not None:
        return stored, None
    elif lifecycle.was_rewound(run, stored):
        return lifecycle.replace(client, run, stored, tell), None
    elif metrics.has_last_point(client, run, stored):
        return stored, "up to date"  # this is an older copy of the folder
    return lifecycle.branch(client, run, stored, tell), None


def _send(client: Client, run: Run, stored: Any, status: str, size: int, tell: Tell) -> str:
    """Send whatever `stored` lacks of the run, whose journal has `size` bytes."""
    reports = [cache.file_digest(run.folder / name) for name in own_reports(run.folder)]
    experiment = client.get_experiment(stored.info.experiment_id)
    sharing = privacy.sharing_of(run, stored, experiment)
    kept = sharing.kept_in_words(run)
    # The stamp says what MLflow has: this state of the folder, whole or without these parts.
    whole = cache.key_of(run.record.model_dump(mode="json"), status, size, reports)
    stamp = cache.key_of(whole, kept, sharing.kept_reports) if kept else whole
    save_leaderboard(client, experiment, group_of(run.record).metric)
    _send_labels(client, run, stored, status, tell)
    metrics.send_journals(client, run, stored)
    synced = stored.data.tags.get("zoo.synced")
    is_current = synced in (whole, stamp) and stored.info.status != "RUNNING"
    if is_current and not has_lost_files(client, stored):
        _note_kept_back(client, run, [] if synced == whole else kept)
        return "up to date"
    if status != "running":
        _send_ending(client, run, stored, status, tell, sharing)
        absent = ", ".join(kept_back.before_fetching(run.record) or kept) or None
        labels.send_tags(client, stored, {"zoo.synced": stamp, kept_back.TAG: absent})
        _note_kept_back(client, run, kept)
    elif stored.info.status != "RUNNING":
        client.update_run(stored.info.run_id, "RUNNING")
    update_parent_of_trial(client, stored, status)
    return "sent"


def _note_kept_back(client: Client, run: Run, parts: list[str]) -> None:
    if parts != kept_back.at_last_sync(run):
        _save_link(client, run, **{kept_back.KEY: parts})


def _creation_times(client: Client) -> list[int]:
    """When each experiment was made, which tells this store from another at the same address."""
    experiments = all_experiments(client, deleted_too=True)
    return [e.creation_time for e in experiments if e.creation_time]  # None before MLflow 1.29


def _was_purged(client: Client, run: Run) -> bool:
    """Whether this very store had the run, which `mlflow gc` has since cleared away."""
    created = run.mlflow_link.get("store_created")
    return bool(created) and created in _creation_times(client)


def _save_link(client: Client, run: Run, **news: object) -> None:
    """Write `news` into the run's mlflow.json, if that changes anything."""
    link = run.mlflow_link | {"store": address.store_name(), **news}
    if any(link.get(key) != run.mlflow_link.get(key) for key in ("store", "run_id")):
        link |= {"store_created": min(_creation_times(client), default=None), "journal_bytes": 0}
        for key in (privacy.CONSENT, kept_back.KEY):  # which were about another store or run
            link.pop(key, None)
    if link != run.mlflow_link:
        write_json(run.folder / "mlflow.json", link)


def _send_labels(client: Client, run: Run, stored: Any, status: str, tell: Tell) -> None:
    location = RunLocation.of(run)
    tags = labels.tags(run.record, status)
    tags |= change_tags(client, run, stored) | {OUTCOME: outcome_in_auto(run)}
    results = run.results()
    improving = was_still_improving(results)
    tags["zoo.still_improving"] = None if improving is None else labels.canonical(improving)
    tags["zoo.longer"] = labels.canonical(longer_command([results])) if improving else None
    # Among machines, the run belongs to the folder that last trained it.
    if not location.may_be_elsewhere(stored) or metrics.unsent_bytes(run, stored):
        tags |= location.tags()
    if not stored.data.params:
        client.log_inputs(stored.info.run_id, labels.datasets(run.record))
    labels.send_parameters(client, stored, labels.params(run.record), tell)
    labels.send_tags(client, stored, tags)


def _send_ending(
    client: Client, run: Run, stored: Any, status: str, tell: Tell, sharing: privacy.Sharing
) -> None:
    """End the MLflow run, and send its files and its model."""
    record = run.record
    sizes = metrics.sizes(run)
    client.set_terminated(stored.info.run_id, _STATUS[status], int(sizes.time * 1000))
    is_scored = bool(record.samples) and status in ENDED
    if is_scored:
        metrics.send_entries(client, stored, [sizes])
    log_artifacts(client, stored, run, is_scored, sharing)
    if is_scored and has_a_model_to_log(record) and not sharing.keeps_logged_model:
        may_quote = kept_back.WORDS not in sharing.kept_parts
        log_model(client, stored, run, tell, may_quote)
