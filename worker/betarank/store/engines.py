"""From a URL to transactions, on SQLite or PostgreSQL."""

import re
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache
from importlib import import_module
from types import ModuleType

from sqlalchemy import URL, Connection, Engine, exc, make_url

from betarank.errors import BadInput, Failure

# Seconds to wait for a connection that another Python thread is using.
_TURN_SECONDS = 30

_EXAMPLES = "such as sqlite:///rankings.sqlite or postgresql://user@host/name"
# SQLAlchemy's URLs name one host. This finds a list of them, as libpq takes: `h1:5432,h2:5432`.
_HOST_LIST = re.compile(r"(postgres[\w+]*://(?:[^:/]*(?::[^@]*)?@)?+)([^/?@]*,[^/?@]*)([/?].*)?")
_HOST_AND_PORT = re.compile(r"(.+?)(?::([^:\]]*))?")

# What to do about a wrong setting. libpq gives no code for a refused connection, only words.
WAYS_OUT = {
    r"password|pg_hba|role .* does not exist|authentication": "Check the user and password in --database.",
    r"database .* does not exist|no such database": "Create the database, or check its name in --database.",
    r"invalid .*(option|value)": "Check the options in --database.",
    r"unsupported startup parameter": "The pooler refuses `options`. Give a schema as ?search_path=NAME.",
    r"unable to open|readonly database": "Check the file's folder and permissions.",
}


class Unavailable(Exception):
    """SQL failed in a way that may pass: wait, open the database again and retry."""

    def way_out(self, ways: Mapping[str, str]) -> str | None:
        """`ways` maps patterns to advice. This is the advice of the first found in the driver's message."""
        return next((way for sign, way in ways.items() if re.search(sign, str(self.__cause__))), None)


def parse_url(text: str) -> URL:
    try:
        url = _make_url(text)
    except (exc.ArgumentError, ValueError):
        raise BadInput(f"the database must be a URL, {_EXAMPLES}") from None
    if "@" in (url.host or ""):  # Part of the password was taken for the host, and messages would show it.
        raise BadInput("write an @ in the database URL's user or password as %40")
    if url.drivername in ("postgres", "postgresql", "postgresql+psycopg"):
        return url.set(drivername="postgresql+psycopg")
    if url.drivername != "sqlite":
        raise BadInput(f"the database must be SQLite or PostgreSQL, {_EXAMPLES}, not {url.drivername}")
    if url.host or url.query or url.database in (None, "", ":memory:"):
        raise BadInput("an SQLite URL names a file and no more: sqlite:///relative or sqlite:////absolute")
    return url


def _make_url(text: str) -> URL:
    if not (listed := _HOST_LIST.fullmatch(text)):
        return make_url(text)
    start, addresses, end = listed.groups("")
    hosts, ports = [], []
    for address in addresses.split(","):
        if not (parts := _HOST_AND_PORT.fullmatch(address)):
            raise ValueError("a host is missing")
        hosts.append(parts[1].strip("[]"))
        ports.append(str(int(parts[2])) if parts[2] else "")
    url = make_url(start + end).set(host=",".join(hosts))
    # The driver connects by the URL's query. The host is only shown in messages.
    return url.set(query={"host": ",".join(hosts), "port": ",".join(ports), **url.query})


def describe(url: URL) -> str:
    """The URL for a message: without its password, and without its query, which may hold secrets too."""
    return url.set(drivername=url.get_backend_name(), query={}).render_as_string(hide_password=True)


@cache
def _dialect_module(name: str) -> ModuleType:
    return import_module(f"betarank.store.{name}")  # Only on demand, as psycopg is slow to import.


def dialect(url: URL) -> ModuleType:
    """This database's module: `make_engine`, `is_transient`, `select_columns` and `whole_table_time`."""
    return _dialect_module(url.get_backend_name())


def make_engine(url: URL, connections: int, *, writes: bool) -> Engine:
    """A pool that connects on first use. A reader's transaction sees one snapshot."""
    engine: Engine = dialect(url).make_engine(
        url, writes, pool_size=connections, max_overflow=0, pool_timeout=_TURN_SECONDS, pool_use_lifo=True
    )
    return engine


def whole_table_time(connection: Connection) -> AbstractContextManager[None]:
    """Within it, a statement may take as long as a pass over a huge table does."""
    lifted: AbstractContextManager[None] = dialect(connection.engine.url).whole_table_time(connection)
    return lifted


@contextmanager
def transaction(engine: Engine, *, reconnects: bool = False) -> Iterator[Connection]:
    """Commit on leaving. A transient fault becomes `Unavailable`, and any other a `Failure`.

    With `reconnects`, a connection that has broken while it was idle is replaced. BEGIN finds that out, which
    saves the round trip of a ping.
    """
    try:
        with ExitStack() as stack:
            try:
                connection = stack.enter_context(engine.begin())
            except exc.DBAPIError as error:
                if not (reconnects and error.connection_invalidated):
                    raise
                connection = stack.enter_context(engine.begin())
            yield connection
    except exc.DBAPIError as error:
        cause = str(error.orig).partition("\n")[0]
        if dialect(engine.url).is_transient(error.orig):
            raise Unavailable(f"{describe(engine.url)}: {cause}") from error.orig
        raise Failure(
            f"cannot use {describe(engine.url)}: {cause}. Check the options in --database. If betarank's "
            "tables were altered, drop them, and the worker fills new ones."
        ) from error.orig
    except exc.TimeoutError:
        raise Unavailable(f"{describe(engine.url)}: no connection came free in {_TURN_SECONDS} s") from None
