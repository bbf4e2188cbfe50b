"""Showing the settings that `zoo resume` changed, though MLflow has no call to change one."""

import itertools
from collections.abc import Mapping
from typing import Any

from zoo.tracking.connection import Client, Tell, tracking_uri
from zoo.tracking.schema import DATABASES


def send_parameters(client: Client, stored: Any, params: Mapping[str, str], tell: Tell) -> None:
    from mlflow.entities import Param, RunTag

    known, run_id = stored.data.params, stored.info.run_id
    new = {key: value for key, value in params.items() if key not in known}
    changed = {
        key: value
        for key, value in params.items()
        if key in known and known[_spellings(key, known)[-1]] != value
    }
    if changed and tracking_uri().startswith(DATABASES):
        _overwrite(run_id, changed)
    else:
        for key, value in changed.items():
            new[later := f"{key}.resumed_{len(_spellings(key, known))}"] = value
            tell(f"A server cannot change a parameter, so MLflow lists the new {key} as {later}.")
    if new or changed:
        tags = [RunTag(f"zoo.resumed_with.{key}", value) for key, value in changed.items()]
        client.log_batch(run_id, (), [*itertools.starmap(Param, new.items())], tags, True)


def _spellings(key: str, known: Mapping[str, str]) -> list[str]:
    """The keys that a server holds this setting's values under, oldest first."""
    later = (f"{key}.resumed_{number}" for number in itertools.count(1))
    return [key, *itertools.takewhile(known.__contains__, later)]


def _overwrite(run_id: str, params: Mapping[str, str]) -> None:
    import sqlalchemy
    from mlflow.store.tracking.dbmodels.models import SqlParam

    engine = sqlalchemy.create_engine(tracking_uri(), poolclass=sqlalchemy.NullPool)
    with engine.begin() as connection:
        for key, value in params.items():
            is_later = SqlParam.key.startswith(f"{key}.resumed_", autoescape=True)
            of_run = SqlParam.run_uuid == run_id
            connection.execute(sqlalchemy.delete(SqlParam).where(of_run, is_later))
            row = sqlalchemy.update(SqlParam).where(of_run, SqlParam.key == key)
            connection.execute(row.values(value=value))
