"""Clients that are slow, silent or don't speak HTTP. tests/stream/test_worker.py has a flood of them."""

import asyncio
import socket
import threading
import tracemalloc
from contextlib import ExitStack, suppress

import pytest
from aiohttp import web

from betarank.web import server
from tests.integration.site import eventually
from tests.web.conftest import served

GET = b"GET / HTTP/1.1\r\nHost: h\r\n\r\n"
LARGE_BYTES = 2**25


@pytest.fixture
def held():
    """`/held` is answered once this is set."""
    return threading.Event()


@pytest.fixture
def connect(monkeypatch, held):
    async def answer(request):
        if request.path == "/held":
            await asyncio.to_thread(held.wait, 30)
        return web.Response(body=bytes(LARGE_BYTES) if request.path == "/large" else b"fine")

    def connect(sent=b""):
        client = stack.enter_context(socket.create_connection(("127.0.0.1", port), timeout=30))
        client.sendall(sent)
        return client

    monkeypatch.setattr(server, "CLIENT_SECONDS", 0.3)
    monkeypatch.setattr(server, "CONNECTIONS_MAX", 4)
    with served([web.route("*", "/{path:.*}", answer)]) as port, ExitStack() as stack:
        yield connect
        held.set()


def until_closed(client):
    received = bytearray()
    with suppress(ConnectionResetError):
        while chunk := client.recv(2**20):
            received += chunk
    return bytes(received)


def test_a_request_that_trickles_in_is_dropped(connect, caplog):
    client = connect(b"GET / HTTP/1.1\r\nHost: h")
    with pytest.raises(ConnectionError):
        eventually(lambda: not client.send(b"h"), 5)
    reused = connect(GET)
    assert reused.recv(1000).endswith(b"fine")
    reused.sendall(b"GET / HT")
    assert until_closed(reused) == b""
    assert len(caplog.messages) == 1 and "127.0.0.1: it did not finish its request" in caplog.text


def test_a_body_that_never_ends_is_answered_and_dropped(connect):
    client = connect(b"POST / HTTP/1.1\r\nHost: h\r\nContent-Length: 100\r\n\r\nsome")
    assert client.recv(1000).startswith(b"HTTP/1.1 200")
    with pytest.raises(ConnectionError):
        eventually(lambda: not client.send(b"h"), 5)


@pytest.mark.parametrize("header", [b"", b"Connection: close\r\n"])
def test_a_client_that_does_not_read_is_dropped(connect, caplog, header):
    client = connect(b"GET /large HTTP/1.1\r\nHost: h\r\n" + header + b"\r\n")
    eventually(lambda: "did not read its answer" in caplog.text, 30)
    assert len(until_closed(client)) < LARGE_BYTES


def test_endless_headers_are_dropped(connect, caplog, monkeypatch):
    monkeypatch.setattr(server, "CLIENT_SECONDS", 100)
    with suppress(ConnectionError):
        until_closed(connect(b"GET / HTTP/1.1\r\n" + (b"A: " + b"a" * 8000 + b"\r\n") * 100))
    assert "its request is over" in caplog.text


def test_an_idle_connection_and_a_slow_answer_outlast_the_time_for_a_request(connect, held, caplog):
    waiting, idle = connect(GET.replace(b"/ ", b"/held ")), connect(GET)
    assert idle.recv(1000).endswith(b"fine")
    until_closed(connect(b"GET"))
    idle.sendall(GET)
    held.set()
    assert idle.recv(1000).endswith(b"fine") and waiting.recv(1000).endswith(b"fine")


def test_an_idle_connection_is_closed_in_the_end_with_no_complaint(connect, caplog, monkeypatch):
    monkeypatch.setattr(server, "IDLE_SECONDS", 0.6)
    silent, used = connect(), connect(GET)
    assert until_closed(silent) == b"" and until_closed(used).endswith(b"fine")
    assert not caplog.messages


def test_a_new_connection_replaces_the_stalest_that_is_not_being_answered(connect, held, monkeypatch):
    monkeypatch.setattr(server, "CLIENT_SECONDS", 100)
    waiting, others = connect(GET.replace(b"/ ", b"/held ")), []
    for _ in range(4):
        others.append(connect(GET))
        assert others[-1].recv(1000).endswith(b"fine")
    assert until_closed(others[0]) == b""
    held.set()
    assert waiting.recv(1000).endswith(b"fine")


@pytest.mark.parametrize("client", ["reads nothing", "reads all and stays", "sends long headers"])
def test_all_clients_together_hold_bounded_memory(monkeypatch, client):
    async def answer(_):
        return web.Response(body=bytes(answer_bytes))

    # The kernel takes a few MiB of an answer that nobody reads.
    count, answer_bytes = (400, 1) if client == "sends long headers" else (30, 6 * 2**20)
    headers = (b"A: " + b"a" * 8000 + b"\r\n") * (15 if client == "sends long headers" else 0)
    monkeypatch.setattr(server, "CLIENT_SECONDS", 100)
    with served([web.get("/", answer)]) as port, ExitStack() as stack:
        tracemalloc.start()
        stack.callback(tracemalloc.stop)
        for _ in range(count):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", port), timeout=30))
            connection.sendall(GET[:-2] + headers + b"\r\n")
            received = len(connection.recv(1000))
            while client == "reads all and stays" and received < answer_bytes:
                received += len(connection.recv(2**20))
        assert tracemalloc.get_traced_memory()[0] < 3 * server.ALL_CLIENTS_BYTES


MALFORMED = [
    b"\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03\r\n\r\n",
    b"GET / HTTP/9.9\r\n\r\n",
    b"GET / HTTP/1.1\r\n\r\n",
    b"GET / HTTP/1.1\r\nno colon\r\n\r\n",
    b"GET /" + b"a" * 10_000 + b" HTTP/1.1\r\n\r\n",
    b"GET / HTTP/1.1\r\nHost: h\r\n" + b"A: b\r\n" * 1000 + b"\r\n",
    b"GET / HTTP/1.1\r\nHost: h\r\nContent-Length: -1\r\n\r\n",
    b"GET http://[ HTTP/1.1\r\nHost: h\r\n\r\n",
    b"GET http://h:99999999/ HTTP/1.1\r\nHost: h\r\n\r\n",
    b"GET http://\xff\xfe/ HTTP/1.1\r\nHost: h\r\n\r\n",
    b"GET http://xn--a/ HTTP/1.1\r\nHost: h\r\n\r\n",
    b"GET / HTTP/1.1\r\nHost: h\r\nExpect: \xff\r\n\r\n",
    b"CONNECT h:x HTTP/1.1\r\nHost: h\r\n\r\n",
    b"OPTIONS * HTTP/1.1\r\nHost: h\r\n\r\n",
    b"POST / HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n",
    b"POST / HTTP/1.1\r\nHost: h\r\nContent-Encoding: gzip\r\nContent-Length: 3\r\n\r\nabc",
    b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
    GET + b"junk\r\n\r\n",
]


@pytest.mark.parametrize("sent", MALFORMED, ids=lambda sent: ascii(sent[:45]))
def test_a_malformed_request_logs_nothing(connect, caplog, sent):
    connect(sent).recv(1000)  # Until it is answered or closed.
    assert connect(GET).recv(1000).endswith(b"fine")
    assert not caplog.text
