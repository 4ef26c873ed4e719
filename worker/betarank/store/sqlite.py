"""What is particular to SQLite: one worker at a time, and columns sent as blobs."""

import math
import sqlite3
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from sqlalchemy import URL, Connection, Engine, create_engine, event, exc

from betarank.columns.arrays import Bytes, Ints
from betarank.columns.texts import Texts
from betarank.errors import Failure

# Seconds to wait for a lock that another program holds on the file.
_LOCK_SECONDS = 10
# Bytes in the writer's cache of the file: enough for the threads that are getting votes.
CACHE_BYTES = 2**25
_WRITER_SESSION = f"""
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;           -- A power cut loses rows only together with their mark.
    PRAGMA cache_size = -{CACHE_BYTES >> 10};
    PRAGMA journal_size_limit = 67108864;  -- Bytes that the log shrinks to after a rebuild.
"""


def claim(url: URL) -> sqlite3.Connection:
    """Lock out other workers until the result is closed or the process ends.

    The lock is a transaction on an empty database beside the real one, which works on every system.
    """
    file = _file(url)
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        lock = sqlite3.connect(f"{file}.lock", timeout=0, isolation_level=None, check_same_thread=False)
        lock.executescript("PRAGMA journal_mode=OFF; BEGIN EXCLUSIVE")
    except (OSError, sqlite3.Error) as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
            raise Failure(
                f"another worker is using {file}, and SQLite serves only one. "
                "Stop that worker, or give them all a PostgreSQL database with --database."
            ) from None
        raise Failure(
            f"cannot write to {file.parent}: {error}. Choose another --data or --database."
        ) from None
    return lock


def make_engine(url: URL, writes: bool, **pool: Any) -> Engine:
    if writes:  # SQLite takes one writer at a time, and the pool's queue is fairer than its polling.
        pool["pool_size"] = 1
    engine, file = create_engine(url, **pool), _file(url)

    def inode() -> int | None:
        try:
            return file.stat().st_ino
        except OSError:
            return None

    @event.listens_for(engine, "do_connect")
    def connect(_dialect: Any, record: Any, *_: Any) -> sqlite3.Connection:
        uri = f"{file.as_uri()}?mode={'rwc' if writes else 'ro'}"
        connection = sqlite3.connect(
            uri, timeout=_LOCK_SECONDS, isolation_level=None, check_same_thread=False, uri=True
        )
        if writes:
            connection.executescript(_WRITER_SESSION)
        elif not _has_maths(connection):
            connection.create_function("ln", 1, math.log, deterministic=True)
            connection.create_function("power", 2, math.pow, deterministic=True)
        record.info["inode"] = inode()
        return connection

    @event.listens_for(engine, "checkout")
    def follow_the_file(_connection: Any, record: Any, _proxy: Any) -> None:
        if record.info["inode"] != inode():
            raise exc.DisconnectionError("the file was deleted or replaced")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")

    return engine


def _has_maths(connection: sqlite3.Connection) -> bool:
    """The sort menu needs two functions that a build of SQLite may lack. Python's are slower."""
    return bool(connection.execute("SELECT sqlite_compileoption_used('ENABLE_MATH_FUNCTIONS')").fetchone()[0])


def is_transient(error: sqlite3.Error) -> bool:
    if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_ERROR:  # The code of any wrong statement.
        return "no such table" in str(error)
    # The file is locked, full, unreadable or damaged.
    return type(error) in (sqlite3.OperationalError, sqlite3.DatabaseError)


def whole_table_time(_: Connection) -> AbstractContextManager[None]:
    return nullcontext()  # SQLite has no limit to lift.


def _file(url: URL) -> Path:
    return Path(str(url.database)).resolve()


def _padded(lines: bytes) -> Bytes:
    """A row for each line, filled up with newlines to the width of the longest."""
    data = np.frombuffer(lines + b"\n", np.uint8)
    (ends,) = (data == ord("\n")).nonzero()
    sizes = ends + 1
    sizes[1:] -= ends[:-1] + 1
    padded = np.full((len(sizes), sizes.max()), ord("\n"), np.uint8)
    padded[np.arange(padded.shape[1]) < sizes[:, None]] = data
    return padded


def select_columns(columns: Mapping[str, Texts | Ints]) -> tuple[str, dict[str, Any]]:
    """A query that returns these columns, and its parameters: a blob of equally wide cells for each.

    SQLite then steps through all the rows without the GIL, which `executemany` would take back for each.
    """
    cells, parameters = [], dict[str, Any]()
    for name, column in columns.items():
        if isinstance(column, Texts):
            lines, cell = column.joined(), "rtrim(CAST({} AS TEXT), x'0a')"
        else:
            lines, cell = (
                msgspec.json.encode(column.tolist())[1:-1].replace(b",", b"\n"),
                "CAST({} AS INTEGER)",
            )
        padded = _padded(lines)
        cells.append(cell.format(f"substr(:{name}, n * :{name}_width + 1, :{name}_width)"))
        parameters |= {name: padded.tobytes(), f"{name}_width": padded.shape[1], "count": len(padded)}
    counter = "WITH RECURSIVE counter(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM counter LIMIT :count)"
    return f"{counter} SELECT {', '.join(cells)} FROM counter", parameters
