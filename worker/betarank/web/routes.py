"""Every URL that a worker serves, and `betarank serve` too."""

import logging
import time
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Histogram, generate_latest

from betarank.errors import BadInput
from betarank.settings import Settings
from betarank.store.database import Database, Unavailable
from betarank.store.queries import Reader
from betarank.stream.status import Status
from betarank.web import etags, health, metrics, openapi
from betarank.web.dispatch import CONNECTIONS, Dispatcher
from betarank.web.shapes import (
    CommentQuery,
    Error,
    Health,
    Query,
    RankingQuery,
    RankingsQuery,
    ThreadsQuery,
)

log = logging.getLogger(__name__)

# The share of a worker's --memory for the answers that it keeps. Its state needs the rest.
_WORKER_CACHE_SHARE = 1 / 64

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


class Backend(NamedTuple):
    """What differs between a worker and `betarank serve`."""

    dispatcher: Dispatcher
    not_live: Reasons
    not_ready: Reasons
    registry: CollectorRegistry


def routes(database: Database, status: Status, settings: Settings) -> list[web.RouteDef]:
    """All the routes of a worker."""
    dispatcher = Dispatcher(
        Reader(database.url, CONNECTIONS).snapshot,
        lambda method: method == settings.method,
        settings.memory,
        cache_bytes=int(settings.memory * _WORKER_CACHE_SHARE),
    )
    backend = Backend(
        dispatcher,
        partial(health.not_live, status),
        partial(health.not_ready, status),
        metrics.worker_registry(status),
    )
    return routes_to(backend)


def routes_to(backend: Backend) -> list[web.RouteDef]:
    """The last route takes every other path, so mount these after any others."""
    seconds = metrics.request_seconds(backend.registry, [200, 304, *_ERRORS])

    def reading(shape: type[Query]) -> Handler:
        async def read(request: web.Request) -> web.Response:
            body, etag = await backend.dispatcher.answer(_parse(request, shape))
            if etags.is_among(etag, request.headers.getall("If-None-Match", [])):
                return web.Response(status=304, headers={"ETag": etag})
            return web.Response(body=body, headers={"Content-Type": "application/json", "ETag": etag})

        return _timed(_guarded(read), seconds)

    api: dict[str, type[Query]] = {
        "/threads": ThreadsQuery,
        "/threads/{thread:.+}": RankingQuery,
        "/ranking": RankingQuery,
        "/rankings": RankingsQuery,
        "/comment": CommentQuery,
    }
    others: dict[str, Handler] = {
        "/": _file(_PAGE / "index.html"),
        **{f"/page/{file.name}": _file(file) for file in _PAGE.iterdir() if file.suffix in _MEDIA_TYPES},
        "/openapi.json": _describe,
    }
    return [
        *(web.route("*", path, reading(shape)) for path, shape in api.items()),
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


def _timed(handler: Handler, seconds: Mapping[int, Histogram]) -> Handler:
    async def timed(request: web.Request) -> web.StreamResponse:
        start = time.monotonic()
        response = await handler(request)
        seconds[response.status].observe(time.monotonic() - start)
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
    """Log each cause once a minute, however many requests fail. The cache on `_warn` drops the repeats."""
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
