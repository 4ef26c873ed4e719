"""The folder of a worker's local stores, which other workers may share."""

import faulthandler
import fcntl
import logging
import os
import sys
import tempfile
import time
from contextlib import suppress
from itertools import count
from pathlib import Path

from betarank.disk.local_store import LocalStore
from betarank.errors import Failure

log = logging.getLogger(__name__)

# Seconds for which a store that no worker holds is kept, in case its partition returns. It must not be long,
# as such a store keeps the data of voters who are erased meanwhile.
UNUSED_SECONDS_MAX = 600


class Folder:
    """A store's file is `<changelog's id>.<partition>.<n>`, with the least n that nobody has locked."""

    def __init__(self, path: Path, changelog_id: str) -> None:
        self._path, self._changelog_id = path, changelog_id
        self._unused_since: dict[Path, float] = {}
        try:
            path.mkdir(0o700, parents=True, exist_ok=True)
            self._crash_note: int | None = os.open(
                path / "crash", os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600
            )
        except OSError as error:
            self._crash_note = None
            log.warning(
                "cannot write to %s, so each start reads the whole changelog: %s", path, error.strerror
            )

    def guard_against_crashes(self) -> None:
        """LMDB trusts its file, so a damaged one can kill the process with a signal.

        Such a crash leaves a traceback in the file `crash`. If there is one, the stores are deleted, so that
        the next start doesn't crash in the same way.
        """
        if self._crash_note is None:
            return
        if note := os.pread(self._crash_note, 4096, 0):
            log.warning(
                "the last start crashed, so the local stores are filled anew: %s",
                note.decode(errors="replace"),
            )
            self.remove_unused(0)
            os.ftruncate(self._crash_note, 0)
        faulthandler.enable(self._crash_note, all_threads=False)

    def open(self, partition: int) -> LocalStore:
        if self._crash_note is None:
            return temporary_store()
        paths = (self._path / f"{self._changelog_id}.{partition}.{n}" for n in count())
        try:
            self._path.mkdir(0o700, parents=True, exist_ok=True)  # Someone may have deleted it.
            path, file = next((path, file) for path in paths if (file := _lock(path)) is not None)
        except OSError as error:
            raise Failure(f"cannot write to {self._path}: {error.strerror}. Choose another --data") from None
        self._unused_since.pop(path, None)
        return LocalStore(path, file)

    def remove_unused(self, seconds: float = UNUSED_SECONDS_MAX) -> None:
        """Delete each store that has been found unlocked at every call over the last `seconds`."""
        now, unused_since = time.monotonic(), {}
        for path in self._path.glob("*.*.*"):
            with suppress(OSError):
                if (file := _lock(path)) is not None:
                    unused_since[path] = self._unused_since.get(path, now)
                    try:
                        if now - unused_since[path] >= seconds:
                            path.unlink()
                    finally:
                        os.close(file)
        self._unused_since = unused_since


def temporary_store() -> LocalStore:
    """A store in the system's temporary folder, or else in memory. It leaves no file behind."""
    try:
        with tempfile.TemporaryFile() as file:
            return LocalStore(Path(tempfile.gettempdir()), os.dup(file.fileno()))
    except OSError as error:
        if sys.platform != "linux":
            raise Failure(
                f"cannot make a temporary file: {error}. Set TMPDIR to a folder on a disk"
            ) from None
    log.warning(
        "no temporary folder can be written, so a partition's whole state stays in memory, on top of "
        "--memory: set --data or TMPDIR to a folder on a disk"
    )
    return LocalStore(Path("memory"), os.memfd_create("betarank"))


def _lock(path: Path) -> int | None:
    """The file, created if need be and locked, or None if someone holds it."""
    file = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(file)
        return None
    return file
