"""A child process that cannot outlive this one."""

import random
import socket
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

LOOPBACK = "127.0.0.1"
# The system gives outgoing connections higher ports, so none can take one of these before its server starts.
_QUIET_PORTS = range(10_000, 32_768)
# A subshell waits for the end of a pipe that only this process holds open, then kills the child's
# process group. So the child also goes when we get a SIGKILL, which no handler could pass on.
_TETHER = 'exec 3<&0 </dev/null; (read _ <&3; kill -KILL 0) & exec "$@" 3<&-'


class Child(subprocess.Popen[bytes]):
    """Appends its output to `log`. It has its own session, so a Ctrl-C reaches only the parent."""

    def __init__(self, command: Sequence[str | Path], log: Path, **options: Any) -> None:
        self.log = log
        with log.open("ab") as output:
            self._log_start = output.tell()
            super().__init__(
                ["sh", "-c", _TETHER, "sh", *command],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,
                **options,
            )

    def output(self) -> str:
        """What it has written so far."""
        with self.log.open("rb") as output:
            output.seek(self._log_start)
            return output.read().decode(errors="replace")

    def end(self, signal: int, timeout_seconds: float = 30) -> int:
        """Send a signal, kill the child if it outlasts the timeout, and return its exit status."""
        try:
            self.send_signal(signal)
            self.wait(timeout_seconds)
        except subprocess.TimeoutExpired:
            pass
        finally:
            self.kill()
            assert self.stdin
            self.stdin.close()
        return self.wait()


def free_port(wanted: int = 0) -> int:
    """A loopback port on which nothing listens: `wanted`, or any if that is 0. Raises OSError if taken."""
    for port in () if wanted else random.SystemRandom().sample(_QUIET_PORTS, 100):
        with suppress(OSError):
            return free_port(port)
    with socket.create_server((LOOPBACK, wanted)) as probe:
        return int(probe.getsockname()[1])
