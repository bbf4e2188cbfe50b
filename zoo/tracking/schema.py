"""Refusing a database that MLflow would migrate on opening it, which locks its owner out."""

import os

from data_prep.errors import UserError

DATABASES = ("sqlite", "postgresql", "mysql", "mssql")  # how their URIs begin
_ANOTHER_STORE = "set MLFLOW_TRACKING_URI to another store, such as sqlite:///zoo.db"


def check_schema(uri: str) -> None:
    """Only reads. A database passes if it is the installed MLflow's, or is no MLflow's yet."""
    if (revision := schema_revision(uri)) is None:
        return
    import mlflow
    import sqlalchemy
    from alembic.script import ScriptDirectory
    from mlflow.store.db.utils import _get_alembic_config

    migrations = ScriptDirectory.from_config(_get_alembic_config(""))
    if revision == migrations.get_current_head():
        return
    shown = sqlalchemy.make_url(uri).render_as_string(hide_password=True)
    way_out = _ANOTHER_STORE
    if uri != os.environ.get("MLFLOW_TRACKING_URI") and uri in _registry_uris():
        way_out = "name another database for the registry"
    if revision in {migration.revision for migration in migrations.walk_revisions()}:
        raise UserError(
            f"{shown} belongs to an older MLflow than {mlflow.__version__}, and is left as it is: "
            f"back it up and run `mlflow db upgrade {shown}`, after which the older one cannot "
            f"open it, or {way_out}"
        )
    raise UserError(
        f"{shown} belongs to another version of MLflow than {mlflow.__version__}, or to another "
        f"program, and is left as it is: {way_out}"
    )


def schema_revision(uri: str) -> str | None:
    """Alembic's mark, or "" for MLflow's tables without one. None if `uri` has neither."""
    if not uri.startswith(DATABASES):
        return None
    import sqlalchemy
    from alembic.migration import MigrationContext
    from mlflow.store.tracking.dbmodels.initial_models import Base

    url = sqlalchemy.make_url(uri)
    is_file = url.get_backend_name() == "sqlite" and "uri" not in url.query
    if is_file and not os.path.exists(url.database or ""):
        return None  # connecting would make it
    with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).connect() as connection:
        if revisions := MigrationContext.configure(connection).get_current_heads():
            return " ".join(revisions)
        tables = sqlalchemy.inspect(connection).get_table_names()
    return "" if Base.metadata.tables.keys() & set(tables) else None


def _registry_uris() -> list[str | None]:
    return [os.environ.get(name) for name in ("MLFLOW_REGISTRY_URI", "MLFLOW_REGISTRY_STORE_URI")]
