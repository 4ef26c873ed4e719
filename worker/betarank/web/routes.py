"""Every URL that a worker serves, and `betarank serve` too."""

import logging
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Histogram, generate_latest

from betarank.errors import BadInput
from betarank.order.methods import SORT_MENU
from betarank.settings import Settings
from betarank.store.database import Database, Unavailable
from betarank.store.queries import Reader, Snapshot
from betarank.stream.status import Status
from betarank.web import answers, etags, health, metrics, openapi, permalinks, search
from betarank.web.budget import Budget
from betarank.web.pool import Pool
from betarank.web.shapes import (
    CommentQuery,
    Error,
    Health,
    OrderQuery,
    RankingQuery,
    RankingsQuery,
    ThreadsQuery,
)

log = logging.getLogger(__name__)

# Threads, each with a connection. They share the GIL with the votes, so more would only take from those.
# Each kind of work has its own, and never holds up a cheaper kind: a few look-ups in an index, a pass that
# the database makes over many rows, and reading a whole group to rank it here.
_INDEX_THREADS, _SCAN_THREADS, _RERANK_THREADS = 3, 2, 1
CONNECTIONS = _INDEX_THREADS + _SCAN_THREADS + _RERANK_THREADS

_PAGE = Path(__file__).with_name("page")
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_ERRORS = {
    400: "bad_request",
    404: "not_found",
    405: "read_only",
    422: "too_large",
    500: "internal",
    503: "unavailable",
}
_HEADERS = {
    "Cache-Control": "no-cache",
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}

Reasons = Callable[[float], list[str]]
"""Why a probe fails, at a `time.monotonic()`."""
Query = TypeVar("Query")
Ordered = TypeVar("Ordered", bound=OrderQuery)


class Backend(NamedTuple):
    """What differs between a worker and `betarank serve`."""

    snapshot: Callable[[], AbstractContextManager[Snapshot]]
    is_stored_method: Callable[[str], bool]
    """It only chooses a request's queue. The answer goes by the method in its own snapshot."""
    not_live: Reasons
    not_ready: Reasons
    registry: CollectorRegistry


def routes(database: Database, status: Status, settings: Settings) -> list[web.RouteDef]:
    """A worker's."""
    backend = Backend(
        Reader(database.url, CONNECTIONS).snapshot,
        lambda method: method == settings.method,
        partial(health.not_live, status),
        partial(health.not_ready, status),
        metrics.worker_registry(status),
    )
    return routes_to(backend, settings.memory)


def routes_to(backend: Backend, memory: int) -> list[web.RouteDef]:
    """The last route takes every other path, so mount these after any others."""
    index_pool, scan_pool, rerank_pool = Pool(_INDEX_THREADS), Pool(_SCAN_THREADS), Pool(_RERANK_THREADS)
    seconds = metrics.request_seconds(backend.registry, [200, 304, *_ERRORS])

    def pool_for(query: OrderQuery, if_stored: Pool) -> Pool:
        if not query.method or backend.is_stored_method(query.method):
            return if_stored
        return scan_pool if query.method in SORT_MENU else rerank_pool

    async def read(request: web.Request, pool: Pool, answer: Callable[[Snapshot], object]) -> web.Response:
        def job() -> tuple[bytes, str]:
            with backend.snapshot() as snapshot:
                body = msgspec.json.encode(answer(snapshot))
            return body, etags.of(body)

        body, etag = await pool.run(job)
        if etags.is_among(etag, request.headers.getall("If-None-Match", [])):
            return web.Response(status=304, headers={"ETag": etag})
        return web.Response(body=body, content_type="application/json", headers={"ETag": etag})

    def ranked(
        shape: type[Ordered], answer: Callable[[Snapshot, Ordered, Budget], object], if_stored: Pool
    ) -> Handler:
        async def handler(request: web.Request) -> web.Response:
            query = _parse(request, shape)
            pool = pool_for(query, if_stored)
            return await read(request, pool, lambda snapshot: answer(snapshot, query, Budget(memory)))

        return handler

    async def threads(request: web.Request) -> web.Response:
        query = _parse(request, ThreadsQuery)
        pool = scan_pool if query.contains else index_pool
        return await read(request, pool, partial(search.threads, query=query))

    ranking = ranked(RankingQuery, answers.ranking, index_pool)
    api: dict[str, Handler] = {
        "/threads": threads,
        "/threads/{thread:.+}": ranking,
        "/ranking": ranking,
        "/rankings": ranked(RankingsQuery, answers.rankings, index_pool),
        "/comment": ranked(CommentQuery, permalinks.permalink, scan_pool),  # It counts those ahead.
    }
    others: dict[str, Handler] = {
        "/": _file(_PAGE / "index.html"),
        **{f"/page/{file.name}": _file(file) for file in _PAGE.iterdir() if file.suffix in _MEDIA_TYPES},
        "/openapi.json": _describe,
    }
    return [
        *(web.route("*", path, _timed(_guarded(handler), seconds)) for path, handler in api.items()),
        *(web.route("*", path, _guarded(handler)) for path, handler in others.items()),
        *operator_routes(backend.not_live, backend.not_ready, backend.registry),
        web.route("*", r"/{rest:[\s\S]*}", _guarded(_nothing)),
    ]


def operator_routes(not_live: Reasons, not_ready: Reasons, registry: CollectorRegistry) -> list[web.RouteDef]:
    """The probes and the metrics, which every process that runs for long has."""

    async def scrape(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(registry), headers={"Content-Type": CONTENT_TYPE_LATEST})

    handlers = {"/metrics": scrape, "/livez": _probe(not_live), "/readyz": _probe(not_ready)}
    return [web.route("*", path, _guarded(handler)) for path, handler in handlers.items()]


def _timed(handler: Handler, seconds: Histogram) -> Handler:
    async def timed(request: web.Request) -> web.StreamResponse:
        start = time.monotonic()
        response = await handler(request)
        seconds.labels(response.status).observe(time.monotonic() - start)
        return response

    return timed


def _guarded(handler: Handler) -> Handler:
    """Allow only reading, turn every fault into JSON, and add the headers of every response."""

    async def guarded(request: web.Request) -> web.StreamResponse:
        response: web.StreamResponse
        try:
            if request.method in ("GET", "HEAD") or handler is _nothing:
                response = await handler(request)
            else:
                response = _error(405, "this API only reads")
                response.headers["Allow"] = "GET, HEAD"
        except web.HTTPError as error:
            response = _error(error.status, str(error.text))
        except BadInput as error:
            response = _error(400, str(error))
        except Unavailable as error:
            log_sql_fault(str(error))
            response = _error(503, "the database is not available; try again")
        except Exception:
            log.exception("a request failed")
            response = _error(500, "the server's log has the cause")
        response.headers.update(_HEADERS)
        return response

    return guarded


def log_sql_fault(cause: str) -> None:
    """Once a minute for each cause, however many requests fail."""
    _warn(cause, minute=time.monotonic() // 60)


@lru_cache(8)
def _warn(cause: str, minute: float) -> None:
    log.warning("cannot read %s", cause)


def _parse(request: web.Request, shape: type[Query]) -> Query:
    given: dict[str, object] = {}
    for name, value in (*request.query.items(), *request.match_info.items()):
        if name == "thread" and shape is RankingsQuery:
            given[name] = request.query.getall(name)
        elif name in given:
            raise BadInput(f"the parameter {name!r} is given twice")
        else:
            given[name] = value
    try:
        request.raw_path.encode()
        return msgspec.convert(given, shape, strict=False)
    except UnicodeError:
        raise BadInput("the URL is not UTF-8") from None
    except msgspec.ValidationError as error:
        raise BadInput(f"a parameter is wrong: {error}".replace("`$.", "`")) from None


def _json(body: object, status: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(body), status=status, content_type="application/json")


def _error(status: int, message: str) -> web.Response:
    return _json(Error(_ERRORS[status], message), status)


def _file(path: Path) -> Handler:
    async def serve(_: web.Request) -> web.Response:
        return web.Response(body=path.read_bytes(), content_type=_MEDIA_TYPES[path.suffix], charset="utf-8")

    return serve


def _probe(faults: Reasons) -> Handler:
    async def answer(_: web.Request) -> web.Response:
        reasons = faults(time.monotonic())
        return _json(Health(not reasons, reasons), 503 if reasons else 200)

    return answer


async def _describe(_: web.Request) -> web.Response:
    return _json(openapi.description())


async def _nothing(_: web.Request) -> web.Response:
    raise web.HTTPNotFound(text="there is nothing at this path; /openapi.json lists those that exist")
