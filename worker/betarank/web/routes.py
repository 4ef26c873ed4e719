"""Every URL that a worker serves."""

import time
from collections.abc import Callable

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from betarank.settings import Settings
from betarank.store.database import Database
from betarank.stream.status import Status
from betarank.web import health, metrics


def routes(database: Database, status: Status, settings: Settings) -> list[web.RouteDef]:
    registry = metrics.registry(status)

    async def scrape(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(registry), headers={"Content-Type": CONTENT_TYPE_LATEST})

    def probe(faults: Callable[[Status, float], list[str]]) -> Handler:
        async def answer(_: web.Request) -> web.Response:
            reasons = faults(status, time.monotonic())
            return web.json_response({"ok": not reasons, "reasons": reasons}, status=503 if reasons else 200)

        return answer

    return [
        web.get("/metrics", scrape),
        web.get("/livez", probe(health.not_live)),
        web.get("/readyz", probe(health.not_ready)),
    ]
