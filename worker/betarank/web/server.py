"""The HTTP server, with limits on what its clients can hold: time, memory and file descriptors."""

import asyncio
import logging
import resource
import socket
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, cast

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from betarank.errors import Failure

log = logging.getLogger(__name__)

# Seconds that a client has to send a request, and again to take its answer.
CLIENT_SECONDS = 10
# Seconds that a connection may then stay idle: more than the minute for which proxies usually keep one.
IDLE_SECONDS = 75
# Bytes that a client may send before it is answered. Ours are a URL and some headers.
REQUEST_BYTES_MAX = 2**17
# Bytes of all requests and answers that are under way. aiohttp and asyncio hold about two copies.
ALL_CLIENTS_BYTES = 2**23
# Connections at once. They also get at most a third of the descriptors, as Kafka and SQL need theirs.
CONNECTIONS_MAX = 512
# Connections accepted in one iteration of the event loop. asyncio takes about four iterations to hand a
# connection over, so four times this many can be open before `CONNECTIONS_MAX` counts them.
ACCEPTS_AT_ONCE = 32
# Seconds between two lines in the log about dropped clients.
COMPLAINT_SECONDS = 600
# Seconds for the answers under way when the worker stops.
STOP_SECONDS = 0.5

# The errors of a malformed request. aiohttp raises `UnicodeError` for some bytes in `Host` or `Expect`.
_MALFORMED = (HttpProcessingError, web.RequestPayloadError, UnicodeError)


@asynccontextmanager
async def serving(address: str, routes: Sequence[web.RouteDef]) -> AsyncIterator[int]:
    """Serve on HOST:PORT for the length of a `with`, which gets the port."""
    host, _, port = address.rpartition(":")
    app, clients = web.Application(middlewares=[_note_progress]), _Clients()
    app.add_routes(routes)
    runner = web.AppRunner(app, shutdown_timeout=STOP_SECONDS)
    await runner.setup()
    async with AsyncExitStack() as stack:
        stack.push_async_callback(runner.cleanup)
        try:
            server = await asyncio.get_running_loop().create_server(
                lambda: _Connection(runner, clients), host.strip("[]"), int(port), backlog=ACCEPTS_AT_ONCE
            )
        except OSError as error:
            raise Failure(f"cannot listen on {address} ({error.strerror}): choose another --http") from None
        stack.callback(server.close)
        # asyncio also uses `backlog` for the length of the kernel's queue, which should be as long as it can.
        for listener in server.sockets:
            with listener.dup() as same:
                same.listen(socket.SOMAXCONN)
        bound: int = server.sockets[0].getsockname()[1]
        log.info("serving http://%s:%d/", host, bound)
        yield bound


class _Clients:
    """The open connections. A new one always gets in, so that a flood can't lock the probes out."""

    def __init__(self) -> None:
        descriptors, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        self._most = min(CONNECTIONS_MAX, descriptors // 3) if descriptors > 0 else CONNECTIONS_MAX
        self._connections: set[_Connection] = set()
        self._held: dict[_Connection, int] = {}
        """The bytes of each one's requests and unsent answer."""
        self._held_in_all = 0
        self._quiet_until = 0.0

    def add(self, connection: "_Connection") -> None:
        if len(self._connections) >= self._most:
            stalest = min(self._connections, key=lambda other: (other.answering, other.since))
            stalest.drop(f"more than {self._most} connections are open")
        self._connections.add(connection)

    def discard(self, connection: "_Connection") -> None:
        self._connections.discard(connection)
        self._held_in_all -= self._held.pop(connection, 0)

    def hold(self, connection: "_Connection", size: int) -> None:
        """Note what a connection holds now. If that makes too much, the others that hold most must go."""
        self._held_in_all -= self._held.pop(connection, 0)
        while self._held and self._held_in_all + size > ALL_CLIENTS_BYTES:
            largest = max(self._held, key=self._held.__getitem__)
            largest.drop(f"requests and unread answers take over {ALL_CLIENTS_BYTES >> 20} MiB")
        if connection in self._connections:
            self._held[connection] = size
            self._held_in_all += size

    def complain(self, peer: str, reason: str) -> None:
        if (now := time.monotonic()) >= self._quiet_until:
            self._quiet_until = now + COMPLAINT_SECONDS
            log.warning(
                "dropping HTTP clients, first %s: %s. No more are logged for %d minutes",
                *(peer, reason, COMPLAINT_SECONDS // 60),
            )


class _Connection(web.RequestHandler):
    """A connection that is dropped if the client takes too long to send a request or to read an answer."""

    def __init__(self, runner: web.AppRunner, clients: _Clients) -> None:
        assert runner.server
        super().__init__(runner.server, loop=asyncio.get_running_loop(), auto_decompress=False)
        self.answering = False
        self.since = time.monotonic()
        """When it was opened or last answered."""
        self._clients, self._unanswered_bytes, self._answer_bytes = clients, 0, 0
        self._request_bytes = 0
        """The size of the latest request, which aiohttp keeps in memory until the next one comes."""
        self._deadline: float | None = None
        """By the loop's clock, when the client's time is up. None while it is our turn."""
        self._timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        # aiohttp clears its own `transport` while bytes may still be unsent, so we keep a reference.
        self._wire = cast(asyncio.Transport, transport)
        self._wire.set_write_buffer_limits(0)  # An answer counts as under way until the kernel has all of it.
        self._clients.add(self)
        self._allow(CLIENT_SECONDS)
        super().connection_made(transport)

    def connection_lost(self, exc: BaseException | None) -> None:
        self._clients.discard(self)
        if self._timer:
            self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if data and not self._unanswered_bytes and not self.answering:
            self._allow(CLIENT_SECONDS)
        self._unanswered_bytes += len(data)
        if self._unanswered_bytes > REQUEST_BYTES_MAX:
            self.drop(f"its request is over {REQUEST_BYTES_MAX} bytes")
        else:
            self._note_bytes()
            super().data_received(data)

    async def finish_response(self, request: Any, resp: Any, start_time: Any) -> Any:
        self._answer_bytes = resp.content_length or 0
        self._note_bytes()
        try:
            return await super().finish_response(request, resp, start_time)
        finally:
            resp.body, self._answer_bytes = None, 0  # aiohttp would keep it until the next request.
            self._note_bytes()

    async def start(self) -> None:
        try:
            await super().start()
        except _MALFORMED:
            self.drop(None)

    def log_exception(self, *arguments: Any, **options: Any) -> None:
        """A malformed request is no fault of the worker's."""
        if not isinstance(options.get("exc_info"), _MALFORMED):
            super().log_exception(*arguments, **options)

    def begin_answer(self) -> None:
        self.answering, self._request_bytes, self._unanswered_bytes = True, self._unanswered_bytes, 0
        self._allow(None)

    def end_answer(self) -> None:
        self.answering, self.since = False, time.monotonic()
        if self.transport:
            self._allow(CLIENT_SECONDS)

    def drop(self, reason: str | None) -> None:
        if reason:
            self._clients.complain(self._wire.get_extra_info("peername", "?")[0], reason)
        self._clients.discard(self)
        self._wire.abort()

    def _note_bytes(self) -> None:
        self._clients.hold(self, self._request_bytes + self._unanswered_bytes + self._answer_bytes)

    def _allow(self, seconds: float | None) -> None:
        """Give the client this long from now, or with None no limit.

        A timer that will fire too early is left to run, because setting one for each request is costly.
        """
        self._deadline = None if seconds is None else self._loop.time() + seconds
        if self._deadline and (not self._timer or self._timer.when() > self._deadline):
            if self._timer:
                self._timer.cancel()
            self._timer = self._loop.call_at(self._deadline, self._check_deadline)

    def _check_deadline(self) -> None:
        self._timer = None
        if self._deadline is None:
            return
        if (left := self._deadline - self._loop.time()) > 0:
            self._allow(left)
        else:
            self._time_is_up()

    def _time_is_up(self) -> None:
        idle_left = self.since + IDLE_SECONDS - time.monotonic()
        if self._wire.get_write_buffer_size():
            self.drop(f"it did not read its answer in {CLIENT_SECONDS} s")
        elif self._unanswered_bytes:
            self.drop(f"it did not finish its request in {CLIENT_SECONDS} s")
        elif idle_left > 0:
            self._allow(idle_left)
        else:
            self.drop(None)


@web.middleware
async def _note_progress(request: web.Request, handler: Handler) -> web.StreamResponse:
    connection = cast(_Connection, request.protocol)
    connection.begin_answer()
    try:
        response = await handler(request)
    finally:
        connection.end_answer()
    if request.body_exists:  # Nothing here reads a body, and its late bytes would pass for the next request.
        response.force_close()
    return response
