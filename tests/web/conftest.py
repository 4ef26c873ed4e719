import asyncio
import http.client
import json
import threading
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlencode

import jsonschema
import pytest

from betarank.settings import Settings
from betarank.stream.status import Status
from betarank.web.routes import routes
from betarank.web.server import serving
from tests.store.conftest import reader, store, url  # noqa: F401

OPENAPI = json.loads((Path(__file__).parents[2] / "schemas" / "openapi.json").read_text())


class Api:
    """A client that holds every JSON answer to the published description."""

    def __init__(self, port, status):
        self.port, self.status = port, status

    def request(self, target, method="GET", headers=None):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=200)) as connection:
            connection.request(method, target, headers=headers or {})
            response = connection.getresponse()
            return response, response.read()

    def get(self, path, expect=200, **parameters):
        response, body = self.request(f"{path}?{urlencode(parameters, doseq=True)}")
        assert response.status == expect, body
        operation = OPENAPI["paths"]["/threads/{thread}" if path.startswith("/threads/") else path]["get"]
        described = operation["responses"][str(expect)]["content"][response.headers["Content-Type"]]
        answer = json.loads(body)
        jsonschema.Draft202012Validator(described["schema"] | {"components": OPENAPI["components"]}).validate(
            answer
        )
        return answer


@contextmanager
def served(some_routes):
    """The port of a server in another thread."""
    server, loop = serving("127.0.0.1:0", some_routes), asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()

    def run(step):
        return asyncio.run_coroutine_threadsafe(step, loop).result()

    try:
        yield run(server.__aenter__())
    finally:
        run(server.__aexit__(None, None, None))
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


@pytest.fixture
def api(store):  # noqa: F811
    status = Status()
    with served(routes(store, status, Settings())) as port:
        yield Api(port, status)


def on_sqlite_only(test):
    return pytest.mark.parametrize("url", ["sqlite"], indirect=True)(test)
