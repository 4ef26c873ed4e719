import asyncio
import http.client
import json
import threading
from contextlib import closing
from pathlib import Path
from urllib.parse import urlencode

import jsonschema
import pytest
from aiohttp import web

from betarank.settings import Settings
from betarank.stream.status import Status
from betarank.web.routes import routes
from tests.store.conftest import store, url  # noqa: F401

OPENAPI = json.loads((Path(__file__).parents[2] / "schemas" / "openapi.json").read_text())


class Api:
    """A client that holds every JSON answer to the published description."""

    def __init__(self, port, status):
        self.port, self.status = port, status

    def request(self, target, method="GET"):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=200)) as connection:
            connection.request(method, target)
            response = connection.getresponse()
            return response, response.read()

    def get(self, path, expect=200, **parameters):
        response, body = self.request(f"{path}?{urlencode(parameters)}")
        assert response.status == expect, body
        operation = OPENAPI["paths"]["/threads/{thread}" if path.startswith("/threads/") else path]["get"]
        described = operation["responses"][str(expect)]["content"][response.headers["Content-Type"]]
        answer = json.loads(body)
        jsonschema.Draft202012Validator(described["schema"] | {"components": OPENAPI["components"]}).validate(
            answer
        )
        return answer


@pytest.fixture
def api(store):  # noqa: F811
    status, app, loop = Status(), web.Application(), asyncio.new_event_loop()
    app.add_routes(routes(store, status, Settings()))
    runner = web.AppRunner(app, shutdown_timeout=1)
    serving = threading.Thread(target=loop.run_forever, daemon=True)
    serving.start()

    def run(step):
        asyncio.run_coroutine_threadsafe(step, loop).result()

    run(runner.setup())
    run(web.TCPSite(runner, "127.0.0.1", 0).start())
    yield Api(runner.addresses[0][1], status)
    run(runner.cleanup())
    loop.call_soon_threadsafe(loop.stop)
    serving.join()
    loop.close()


def on_sqlite_only(test):
    return pytest.mark.parametrize("url", ["sqlite"], indirect=True)(test)
