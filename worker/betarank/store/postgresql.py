"""What is particular to PostgreSQL: time limits, fail-overs, and columns sent as arrays.

Behind a pooler such as PgBouncer, the site's own programs get our connections between our transactions, so
nothing of ours may outlast a transaction. Every setting is therefore `SET LOCAL`. We name the session and
keep prepared statements only on a connection that leads straight to the server.
"""

import struct
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import psycopg
from psycopg import sql
from psycopg._preparing import Prepare
from psycopg.adapt import Dumper
from sqlalchemy import URL, Connection, Engine, create_engine, event, exc
from sqlalchemy.engine import ExceptionContext

from betarank.columns.arrays import Ints
from betarank.columns.texts import Texts

# Seconds for one statement. The writer's statements have a bounded number of rows, and take under a second.
STATEMENT_SECONDS = 30
# Seconds for a statement over a whole table, in a migration, a rebuild or a check.
_WHOLE_TABLE_SECONDS = 3600
# Seconds that the client waits beyond the server's own limit, before it decides that the server is frozen.
_GRACE_SECONDS = 5
# Seconds that a writer may be idle in a transaction, holding its locks. This is less than a statement may
# wait, so the partition's next owner gets the locks at its first try.
_WRITER_IDLE_SECONDS = 10
# Seconds that a reader may be idle in a transaction, which holds back vacuum. It is long, because between
# two statements a reader may compile kernels, or `verify` may build a partition's rows.
_READER_IDLE_SECONDS = 600
# Seconds that a connection to a standby is used, before we look for the primary again.
_STANDBY_SECONDS = 5

_CONNECTION_DEFAULTS = {
    "connect_timeout": 4,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 15_000,
}

# Not given on connecting, because PgBouncer would pass our name on to the next client that gives none.
_NAME_SESSION = """
    SELECT set_config('application_name', 'betarank', false) WHERE current_setting('application_name') = ''"""

# The SQLSTATEs, or their classes, of faults that time or the database's operator can end.
_TRANSIENT_STATES = (
    "08",  # The connection failed.
    "23",  # One of the site's constraints refused, or a restore is adding the same row.
    "25006",  # The database is read-only, or a standby.
    "25P03",  # We were idle in a transaction for too long.
    "25P04",  # The transaction took too long.
    "28",  # The login was refused.
    "40",  # A deadlock, or a conflict with recovery.
    "53",  # The server is out of disk, memory or connections.
    "54000",  # The server takes no writes until a vacuum has freed transaction ids.
    "55",  # A lock was not granted in time.
    "57",  # The statement timed out, or the server is shutting down.
    "58",  # The server's I/O failed.
    "P0",  # One of the site's triggers refused.
    "XX",  # The server's files are damaged.
    # The rest are met while the tables are being dropped or restored.
    "2BP01",  # Other objects depend on a table.
    "3D000",  # The database is missing.
    "3F000",  # The schema is missing.
    "42501",  # A privilege is missing.
    "42P01",  # A table is missing.
    "42P07",  # A table is already there.
    "42P10",  # A primary key is missing.
)

_BIGINT = psycopg.postgres.types["int8"]
_ARRAY_CELL = np.dtype([("size", ">i4"), ("value", ">i8")])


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


class _WriterCursor(psycopg.Cursor[Any]):
    """Prepares each statement that has parameters before it sends them.

    The server has no time limit for a client that freezes between a statement's text and its parameters,
    unless the two are sent apart like this. Behind a pooler the statement must have no name, and psycopg has
    no public way to prepare one so.
    """

    def _get_prepared(self, pgq: Any, prepare: bool | None = None) -> tuple[Prepare, bytes]:
        if self.connection.prepare_threshold is None:
            return Prepare.SHOULD if pgq.params else Prepare.NO, b""
        return super()._get_prepared(pgq, bool(pgq.params))


class _IntsDumper(Dumper):
    """An array of integers in PostgreSQL's binary form: a header, then each value after its size."""

    format = psycopg.pq.Format.BINARY
    oid = _BIGINT.array_oid

    def dump(self, obj: Ints) -> bytes:
        dimensions, has_nulls, first_index = 1, 0, 1
        cells = np.empty(len(obj), _ARRAY_CELL)
        cells["size"], cells["value"] = 8, obj
        return struct.pack(">5i", dimensions, has_nulls, _BIGINT.oid, len(obj), first_index) + cells.tobytes()


def make_engine(url: URL, writes: bool, **pool: Any) -> Engine:
    begin_statements = _begin_statements(writes, url.normalized_query.get("search_path", ()))
    engine = create_engine(url.difference_update_query(["search_path"]), **pool)

    @event.listens_for(engine, "do_connect")
    def connect(_dialect: Any, record: Any, _args: Any, given: dict[str, Any]) -> _Connection:
        connection = _connect(_CONNECTION_DEFAULTS | given | {"client_encoding": "utf8"})
        connection.autocommit, connection.prepare_threshold = True, None  # We send BEGIN ourselves.
        if _is_direct(connection):
            connection.execute(_NAME_SESSION)
            connection.prepare_threshold = 1  # psycopg prepares a statement at its second use.
        if writes:
            connection.cursor_factory = _WriterCursor
            connection.adapters.register_dumper(np.ndarray, _IntsDumper)
        record.info["connected_at"] = time.monotonic()
        return connection

    @event.listens_for(engine, "checkout")
    def leave_a_standby(connection: _Connection, record: Any, _proxy: Any) -> None:
        is_standby = connection.pgconn.parameter_status(b"in_hot_standby") == b"on"
        if is_standby and time.monotonic() - record.info["connected_at"] > _STANDBY_SECONDS:
            raise exc.DisconnectionError("the address may lead to the primary by now")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        connection.exec_driver_sql(begin_statements, execution_options={"no_parameters": True})

    @event.listens_for(engine, "handle_error")
    def leave_a_read_only_server(context: ExceptionContext) -> None:
        """A session can stay read-only after a fail-over, or after the database's setting is reset."""
        if isinstance(context.original_exception, psycopg.errors.ReadOnlySqlTransaction):
            context.is_disconnect = True

    return engine


def _connect(options: dict[str, Any]) -> _Connection:
    """Connect to the primary among the URL's hosts. While there is none, a standby can serve readers."""
    of_primary: dict[str, Any] = {"target_session_attrs": "primary"} | options
    try:
        return _Connection.connect(**of_primary)
    except psycopg.OperationalError as error:
        if "hot standby mode" not in str(error):
            raise
    return _Connection.connect(**options)


def _is_direct(connection: _Connection) -> bool:
    """Whether there is no pooler. A server tells a new client its process id, and a pooler makes one up."""
    return connection.execute("SELECT pg_backend_pid()").fetchone() == (connection.info.backend_pid,)


def _begin_statements(writes: bool, search_path: Sequence[str]) -> str:
    """What begins a transaction and gives it our settings, in one round trip."""
    settings = {
        "statement_timeout": f"{STATEMENT_SECONDS}s",
        "idle_in_transaction_session_timeout": f"{_WRITER_IDLE_SECONDS if writes else _READER_IDLE_SECONDS}s",
        "jit": "off",
        # A reader's plans don't depend on the values, and planning takes longer than reading a page.
        "plan_cache_mode": "force_custom_plan" if writes else "force_generic_plan",
    }
    if not writes:
        # Force the use of indexes. The planner's statistics lag behind a group that has just grown, and it
        # would otherwise read and sort the whole group for one page.
        for step in ("seqscan", "bitmapscan", "sort", "hashjoin", "mergejoin"):
            settings[f"enable_{step}"] = "off"
    return "; ".join(
        [
            f"BEGIN ISOLATION LEVEL {'READ COMMITTED' if writes else 'REPEATABLE READ READ ONLY'}",
            *(f"SET LOCAL {name} = '{value}'" for name, value in settings.items()),
            *(f"SELECT set_config('search_path', {sql.quote(path)}, true)" for path in search_path),
        ]
    )


def is_transient(error: psycopg.Error) -> bool:
    if error.sqlstate:
        return error.sqlstate.startswith(_TRANSIENT_STATES)
    return isinstance(error, psycopg.OperationalError)  # The server was not reached, or did not answer.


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
