"""A worker in a child process, on SQLite."""

import http.client
import os
import signal
import sys
import time
from contextlib import closing
from pathlib import Path
from typing import Self

from betarank.errors import Failure
from betarank.local.child import LOOPBACK, Child, free_port
from betarank.settings import Settings

# A first start compiles the kernels; this allows for a slow and busy machine.
START_SECONDS_MAX = 600


class ThrowawayWorker:
    """Runs for the length of a `with`, and keeps all its files in `folder`. Port 0 means any free port."""

    def __init__(self, brokers: str, folder: Path, port: int) -> None:
        try:
            self._address = f"{LOOPBACK}:{free_port(port)}"
        except OSError as error:
            raise Failure(f"cannot listen on port {port}: {os.strerror(error.errno or 0)}") from None
        self.url = f"http://{self._address}/"
        self.settings = Settings(brokers=brokers, data=folder, http=self._address, partitions=2)

    def __enter__(self) -> Self:
        names = ("brokers", "data", "http", "partitions")
        flags = [f"--{name}={getattr(self.settings, name)}" for name in names]
        # The user's own settings could name a real database or cluster.
        variables = {name: value for name, value in os.environ.items() if not name.startswith("BETARANK_")}
        command = [sys.executable, "-m", "betarank", "run", *flags]
        self._child = Child(command, self.settings.data / "worker.log", env=variables, cwd=self.settings.data)
        return self

    def __exit__(self, *error: object) -> None:
        self._child.end(signal.SIGKILL)

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + START_SECONDS_MAX
        while not self._is_ready():
            self.check()
            if time.monotonic() > deadline:
                raise self._failure("did not start")
            time.sleep(0.1)

    def check(self) -> None:
        """Raise if it has stopped."""
        if self._child.poll() is not None:
            raise self._failure(f"stopped with status {self._child.returncode}")

    def _is_ready(self) -> bool:
        try:
            with closing(http.client.HTTPConnection(self._address, timeout=5)) as connection:
                connection.request("GET", "/readyz")
                return connection.getresponse().status == 200
        except OSError:
            return False

    def _failure(self, what: str) -> Failure:
        return Failure(
            "\n".join([f"the worker {what}. Its log ends:", *self._child.output().splitlines()[-5:]])
        )
