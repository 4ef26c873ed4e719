"""Whether the rankings can be read, for a server that has only SQL and may start before any worker."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from aiohttp import web

from betarank.errors import Failure
from betarank.store.engines import WAYS_OUT, Unavailable
from betarank.store.queries import Reader, Snapshot
from betarank.web.health import SQL_FAULT_SECONDS
from betarank.web.routes import log_sql_fault

log = logging.getLogger(__name__)

_WAYS_OUT = WAYS_OUT | {
    r"permission denied": "Grant this user SELECT on betarank's tables.",
    r"not a database": "Give the --database that the workers use.",
}


class SqlWatch:
    """Only one Python thread at a time may call `look`. Any may call the other methods."""

    def __init__(self, reader: Reader, prefix: str | None) -> None:
        """The database must belong to `prefix`, unless that is None."""
        self._reader, self._prefix = reader, prefix
        self._methods: set[str] = set()
        self._fault: str | None = None
        """Why the last look failed, in words for an HTTP client."""
        self._read_at = time.monotonic()
        """When a look last worked, or at first the start."""
        self._has_let_us_in = self._has_been_read = False

    def look(self) -> None:
        """Check that the rankings can be read. Raises `Failure` for a fault that waiting will not end.

        A refused login is such a fault only if the login has never worked. Otherwise the cause is more likely
        a restore in progress.
        """
        try:
            with self._reader.snapshot() as snapshot:
                methods = snapshot.methods() if snapshot.is_set_up(self._prefix) else None
        except Unavailable as error:
            way_out = error.way_out(_WAYS_OUT)
            if way_out and not self._has_let_us_in and not self._reader.file_is_missing:
                raise Failure(f"cannot use {error}. {way_out}") from None
            self._fail(self._cause(error))
            return
        self._has_let_us_in = True
        if methods is None:
            self._fail("it holds no rankings, as no worker has set it up yet")
            return
        if self._fault or not self._has_been_read:
            log.info("reading the rankings from %s", self._reader.name)
        self._methods, self._read_at, self._fault, self._has_been_read = methods, time.monotonic(), None, True

    @contextmanager
    def snapshot(self) -> Iterator[Snapshot]:
        """Nothing is served until a look has found the right prefix and format."""
        if not self._has_been_read:
            raise web.HTTPServiceUnavailable(text=_unavailable(self._fault))
        try:
            with self._reader.snapshot() as snapshot:
                yield snapshot
        except Unavailable as error:
            cause = self._cause(error)
            log_sql_fault(f"{self._reader.name}: {cause}")
            raise web.HTTPServiceUnavailable(text=_unavailable(cause)) from None

    def is_stored_method(self, method: str) -> bool:
        return self._methods == {method}

    def not_ready(self, now: float) -> list[str]:
        silent = now - self._read_at
        if self._fault or silent > SQL_FAULT_SECONDS:
            return [_unavailable(self._fault or f"it has not answered for {silent:.0f} s")]
        return []

    def unreadable_seconds(self) -> float:
        now = time.monotonic()
        return now - self._read_at if self.not_ready(now) else 0

    def _fail(self, cause: str) -> None:
        log_sql_fault(f"{self._reader.name}: {cause}")
        self._fault = cause
        # An idle connection to a deleted SQLite file keeps its `-shm` file in use, and a worker that creates
        # a new database under the same name would then trust that stale file.
        self._reader.close()

    def _cause(self, error: Unavailable) -> str:
        """The driver's words, less the address that libpq puts before them."""
        if self._reader.file_is_missing:
            return "its file does not exist, as no worker has made it yet"
        words = str(error.__cause__ or "no connection came free").partition("\n")[0]
        return words.rpartition("failed: ")[2].removeprefix("FATAL:").strip()


def _unavailable(cause: str | None) -> str:
    return f"the database is not available: {cause}"
