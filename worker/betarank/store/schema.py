"""Checking whose a database is and in which format, and bringing it up to date."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import Connection, Engine, column, func, inspect, select, table, text

from betarank.errors import Failure
from betarank.store.engines import Unavailable, describe, transaction, whole_table_time
from betarank.store.tables import FORMAT, VERSION_TABLE, VIEW, metadata, owner

_EVERYTHING = {VIEW, VERSION_TABLE, *metadata.tables}
_ADVISORY_LOCK = int.from_bytes(b"betarank")
_SCHEMA_OF_OWNER = text(f"""
    SELECT nspname FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE pg_class.oid = to_regclass('{owner}') AND has_table_privilege(pg_class.oid, 'SELECT')""")


def stored_format(connection: Connection) -> str | None:
    """None if no worker has set this database up."""
    if VERSION_TABLE not in _present(connection):
        return None
    stored: str | None = connection.scalar(select(table(VERSION_TABLE, column("version_num"))))
    if stored is not None and stored > FORMAT:
        raise Failure(
            f"{describe(connection.engine.url)} has stored format {stored}, newer than this betarank's "
            f"{FORMAT}. Upgrade betarank, or give it an empty database, which it fills from Kafka."
        )
    return stored


@contextmanager
def expecting(expected: str, engine: Engine) -> Iterator[None]:
    """Turn a failed statement into `Unavailable` if the tables are not in the expected format.

    A restored backup can have an older one. That passes, as a worker soon migrates the tables.
    """
    try:
        yield
    except Failure as failure:
        if failure.__cause__:  # The driver's error, and not one of our own checks.
            with transaction(engine) as connection:
                if (stored := stored_format(connection)) != expected:
                    raise Unavailable(f"{describe(engine.url)} has stored format {stored}") from None
        raise


def check_owner(connection: Connection, prefix: str) -> bool:
    """Whether the database belongs to this prefix. False if it belongs to none."""
    stored = connection.scalar(select(owner)) if owner.name in _present(connection) else None
    if stored not in (None, prefix):
        raise Failure(
            f"{describe(connection.engine.url)} holds the rankings of the prefix {stored!r}, not {prefix!r}. "
            f"Use --prefix {stored}, or give {prefix!r} a database of its own."
        )
    return stored is not None


def prepare(connection: Connection, prefix: str) -> str | None:
    """Create or migrate the tables, in the caller's transaction. On PostgreSQL, return their schema."""
    schema = None
    if connection.dialect.name == "postgresql":
        _check_encoding(connection)
        connection.execute(select(func.pg_advisory_xact_lock(_ADVISORY_LOCK)))  # Workers start together.
        schema = _own_schema(connection, prefix)
        # From here on, another prefix's tables further along the search path can't be seen, or dropped.
        path = func.coalesce(func.quote_ident(schema), "")
        connection.execute(select(func.set_config("search_path", path, True)))
    stored, owned = stored_format(connection), check_owner(connection, prefix)
    if stored is None or (stored == FORMAT and _present(connection) != _EVERYTHING):
        _drop_remains(connection)
        stored, owned = None, False
    if stored != FORMAT:
        _migrate(connection)
    if not owned:
        connection.execute(owner.insert().values(prefix=prefix))
    return schema


def _own_schema(connection: Connection, prefix: str) -> str | None:
    """The schema where the search path finds this prefix's tables, or else the first on the path."""
    found: str | None = connection.scalar(_SCHEMA_OF_OWNER)
    if not found or connection.scalar(select(owner)) != prefix:
        found = connection.scalar(select(func.current_schema()))
    return found


def _present(connection: Connection) -> set[str]:
    inspector = inspect(connection)
    return _EVERYTHING & {*inspector.get_table_names(), *inspector.get_view_names()}


def _check_encoding(connection: Connection) -> None:
    encoding = connection.scalar(select(func.current_setting("server_encoding")))
    if encoding not in ("UTF8", "SQL_ASCII"):
        raise Failure(
            f"{describe(connection.engine.url)} is encoded in {encoding}, which cannot hold every id. "
            "Create a database with ENCODING 'UTF8'."
        )


def _drop_remains(connection: Connection) -> None:
    """Drop what is left of an incomplete set of tables, whose marks would claim rows that are missing."""
    connection.exec_driver_sql(f"DROP VIEW IF EXISTS {VIEW}")
    for name in _present(connection):
        connection.exec_driver_sql(f"DROP TABLE {name}")


def _migrate(connection: Connection) -> None:
    from alembic import command, config

    settings = config.Config(attributes={"connection": connection})
    scripts = Path(__file__).with_name("migrations")
    settings.set_main_option("script_location", str(scripts).replace("%", "%%"))
    with whole_table_time(connection):
        command.upgrade(settings, FORMAT)
