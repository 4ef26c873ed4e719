"""A user's own query on the site's database, which only reads and is never held in memory whole."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import Connection, exc

from betarank.errors import BadInput, Failure
from betarank.store.engines import describe, make_engine, parse_url

# Rows fetched at once. A round trip is then a small share of the time, and wide rows still fit in memory.
BATCH_ROWS = 10_000
# Seconds to wait for a batch before the server counts as frozen. The first may follow a huge join or sort.
_BATCH_SECONDS = 6 * 3600
# Steps of SQLite's virtual machine between two checks for a Ctrl-C, which take some milliseconds.
_STEPS_BETWEEN_SIGNALS = 1_000_000

_ONLY_READS = "The query must be one SELECT that only reads."
# What PostgreSQL and SQLite say of a write, or of several statements.
_SIGNS_OF_A_WRITE = (
    "read-only transaction",
    "readonly database",
    "data-modifying",
    "INTO is not allowed",
    "multiple commands",
    "one statement at a time",
    "within a transaction",
)
# The classes of SQLSTATE for which the query is at fault: wrong data, syntax, names or privileges.
_QUERY_STATES = ("0A", "21", "22", "25006", "25001", "3F", "42")

# Undoes the settings that suit our own statements, so the user's query has the site's planner and time limit.
_SITES_SETTINGS = """
    SELECT set_config(name, reset_val, true) FROM pg_settings
    WHERE starts_with(name, 'enable_') OR name IN ('jit', 'statement_timeout');
    SET LOCAL cursor_tuple_fraction = 1;
    SET LOCAL DateStyle = ISO"""
_NUMBERS_AND_TRUTHS = ("bool", "int2", "int4", "int8", "float4", "float8", "numeric")

Value = str | int | float | Decimal | bool | bytes | None
"""Times come as ISO text, UUIDs and all other types as their text. Only SQLite's blobs are bytes."""


class Result(NamedTuple):
    names: list[str]
    """Of the columns, also if there is no row."""
    batches: Iterator[Sequence[tuple[Value, ...]]]
    """Each has from 1 to `BATCH_ROWS` rows."""


class Query:
    """Holds no connection between runs. A wrong URL or query is a `BadInput`, any other fault a `Failure`.

    with Query("sqlite:///site.db", "SELECT id, up FROM comments").run() as result:
        for rows in result.batches:
            ...
    """

    def __init__(self, url: str, sql: str) -> None:
        self._url, self._sql = parse_url(url), sql
        self._is_sqlite = self._url.get_backend_name() == "sqlite"
        self.database = describe(self._url)
        """The URL with no password, for messages."""
        if not sql.strip():
            raise BadInput("the query is empty")
        if sql.encode(errors="replace").decode() != sql:
            raise BadInput("the query is not UTF-8 text")

    @contextmanager
    def run(self) -> Iterator[Result]:
        """The rows of one snapshot, in a transaction that the database holds read-only.

        The batches can be read until the block ends, which it may do early.
        """
        if self._is_sqlite and not Path(str(self._url.database)).is_file():
            raise BadInput(
                f"there is no SQLite file {Path(str(self._url.database)).absolute()}. "
                "Three slashes start a relative path, and four an absolute one"
            )
        engine = make_engine(self._url, 1, writes=False)
        driver_error = engine.dialect.loaded_dbapi.Error
        with ExitStack() as stack:
            stack.callback(engine.dispose)
            with self._explaining(driver_error):
                connection = engine.connect()
                stack.callback(_quietly, connection.close)  # Closing rolls the transaction back.
                connection.begin()
                cursor = (_sqlite_cursor if self._is_sqlite else _postgresql_cursor)(connection)
                stack.callback(_quietly, cursor.close)
                cursor.execute(self._sql)  # With no parameters, the drivers leave % and : alone.
            if not cursor.description:
                raise BadInput(f"the query on {self.database} gives no columns. {_ONLY_READS}")
            yield Result([column[0] for column in cursor.description], self._batches(cursor, driver_error))

    def _batches(self, cursor: Any, driver_error: type[Exception]) -> Iterator[Sequence[tuple[Value, ...]]]:
        with self._explaining(driver_error):
            while rows := cursor.fetchmany(BATCH_ROWS):
                yield rows

    @contextmanager
    def _explaining(self, driver_error: type[Exception]) -> Iterator[None]:
        try:
            yield
        except exc.DBAPIError as error:
            raise Failure(f"cannot read {self.database}: {_cause(error.orig)}") from None
        except driver_error as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_INTERRUPT:
                raise KeyboardInterrupt from None
            cause = _cause(error)
            if not _is_the_querys_fault(error):
                raise Failure(f"cannot read {self.database}: {cause}") from None
            # A cursor takes nothing but a SELECT, so PostgreSQL sees a syntax error in any other statement.
            first_word = self._sql.split()[0]
            is_other = f'near "{first_word}"' in cause and first_word.upper() != "SELECT"
            writes = is_other or any(sign in cause for sign in _SIGNS_OF_A_WRITE)
            raise BadInput(
                f"{self.database} refused the query: {cause}{f'. {_ONLY_READS}' if writes else ''}"
            ) from None


def _sqlite_cursor(connection: Connection) -> Any:
    driver: Any = connection.connection.driver_connection
    driver.execute("PRAGMA query_only = ON")  # The file is opened read-only. This covers temporary tables.
    # Python handles a signal only while its own code runs. The exception then interrupts the statement.
    driver.set_progress_handler(lambda: None, _STEPS_BETWEEN_SIGNALS)
    return driver.cursor()


def _postgresql_cursor(connection: Connection) -> Any:
    """A cursor on the server. It ends with the transaction, so it works behind a pooler."""
    from psycopg.types.string import TextLoader

    driver: Any = connection.connection.driver_connection
    driver.statement_seconds = _BATCH_SECONDS
    driver.execute(_SITES_SETTINGS)
    for known in driver.adapters.types:
        driver.adapters.register_loader(known.array_oid, TextLoader)
        if known.name not in _NUMBERS_AND_TRUTHS:
            driver.adapters.register_loader(known.oid, TextLoader)
    return driver.cursor("betarank")


def _quietly(close: Callable[[], None]) -> None:
    """Nothing was written, so a connection that breaks while it closes loses nothing."""
    with suppress(Exception):
        close()


def _is_the_querys_fault(error: Exception) -> bool:
    if isinstance(error, sqlite3.Error):
        code = getattr(error, "sqlite_errorcode", None)  # None if Python's driver itself refused.
        return code in (None, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_READONLY)
    return (getattr(error, "sqlstate", None) or "").startswith(_QUERY_STATES)


def _cause(error: BaseException | None) -> str:
    """The message's first line, and PostgreSQL's hint."""
    hint = getattr(getattr(error, "diag", None), "message_hint", None)
    return ". ".join(text.rstrip(".") for text in (str(error).partition("\n")[0], hint) if text)
