"""What is particular to PostgreSQL: time limits, and columns sent as arrays."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import psycopg
from psycopg.adapt import Dumper
from sqlalchemy import URL, Connection, Engine, create_engine, event

from betarank.columns.arrays import Ints
from betarank.columns.texts import Texts

# Seconds for one statement. The writer's hold a bounded number of rows, and take well under one.
STATEMENT_SECONDS = 30
# Seconds for a statement over a whole table, in a migration, a rebuild or a check.
_WHOLE_TABLE_SECONDS = 3600
# Seconds by which the client outwaits the server's own limit, before it takes the server for frozen.
_GRACE_SECONDS = 5
# Seconds that a silent writer keeps its locks. The partition's next owner outwaits this in one statement.
_IDLE_SECONDS = 10

_CONNECTION_DEFAULTS = {
    "application_name": "betarank",
    "connect_timeout": 4,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 15_000,
}

_BIGINT = psycopg.postgres.types["int8"]


class _Connection(psycopg.Connection[Any]):
    """Gives up on a server that keeps its socket open but does not answer."""

    statement_seconds = STATEMENT_SECONDS

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        try:
            return super().wait(gen, interval, timeout or self.statement_seconds + _GRACE_SECONDS)
        except psycopg.OperationalError as error:
            if self.closed or error.sqlstate:
                raise
            self.close()
            raise psycopg.OperationalError(f"the server stopped answering: {error}") from None


class _IntsDumper(Dumper):
    """An array of integers in PostgreSQL's binary form: a header, then each value after its size."""

    format = psycopg.pq.Format.BINARY
    oid = _BIGINT.array_oid

    def dump(self, obj: Ints) -> bytes:
        dimensions, has_nulls, first_index = 1, 0, 1
        header = np.array([dimensions, has_nulls, _BIGINT.oid, len(obj), first_index], ">i4")
        cells = np.empty(len(obj), [("size", ">i4"), ("value", ">i8")])
        cells["size"], cells["value"] = 8, obj
        return header.tobytes() + cells.tobytes()


def make_engine(url: URL, writes: bool, **pool: Any) -> Engine:
    isolation = "READ COMMITTED" if writes else "REPEATABLE READ"
    engine = create_engine(url, isolation_level=isolation, pool_pre_ping=not writes, **pool)

    @event.listens_for(engine, "do_connect")
    def connect(_dialect: Any, _record: Any, _args: Any, given: dict[str, Any]) -> _Connection:
        options: dict[str, Any] = _CONNECTION_DEFAULTS | given | {"client_encoding": "utf8"}
        # The server has no time limit for a client that freezes between a statement's text and its
        # parameters. Preparing every statement sends the two apart.
        connection = _Connection.connect(**options, prepare_threshold=0 if writes else None)
        connection.adapters.register_dumper(np.ndarray, _IntsDumper)
        connection.execute(_session(writes), prepare=False)
        connection.commit()
        return connection

    return engine


def _session(writes: bool) -> str:
    settings = {"statement_timeout": f"'{STATEMENT_SECONDS}s'", "jit": "off"}
    if writes:
        settings["idle_in_transaction_session_timeout"] = f"'{_IDLE_SECONDS}s'"
        settings["plan_cache_mode"] = "force_custom_plan"  # A plan made for an empty table must not last.
    else:
        settings["default_transaction_read_only"] = "on"
        # Statistics lag behind a group that has just grown, and would have all of it read for one page.
        for step in ("seqscan", "bitmapscan", "sort", "hashjoin", "mergejoin"):
            settings[f"enable_{step}"] = "off"
    return "; ".join(f"SET {name} = {value}" for name, value in settings.items())


@contextmanager
def whole_table_time(connection: Connection) -> Iterator[None]:
    driver: Any = connection.connection.driver_connection
    connection.exec_driver_sql(f"SET LOCAL statement_timeout = '{_WHOLE_TABLE_SECONDS}s'")
    driver.statement_seconds = _WHOLE_TABLE_SECONDS
    try:
        yield
    finally:
        driver.statement_seconds = STATEMENT_SECONDS
    connection.exec_driver_sql(f"SET LOCAL statement_timeout = '{STATEMENT_SECONDS}s'")


def select_columns(columns: Mapping[str, Texts | Ints]) -> tuple[str, dict[str, Any]]:
    """A query that returns these columns, and its parameters: one for each."""
    cells, parameters = [], dict[str, Any]()
    for name, column in columns.items():
        if isinstance(column, Texts):
            lines = f"string_to_array(convert_from(:{name}, 'UTF8'), chr(10))"
            # A lone empty text would split into no text at all.
            cells.append(f"unnest(coalesce(nullif({lines}, '{{}}'), ARRAY['']))")
            parameters[name] = column.joined()
        else:
            cells.append(f"unnest(:{name})")
            parameters[name] = column
    return f"SELECT {', '.join(cells)}", parameters
