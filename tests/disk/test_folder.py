"""The folder of the local stores: who gets which file, who may read it, and when it goes."""

import shutil
import signal
import stat
import subprocess
import sys
import tempfile
import time
from contextlib import closing

import pytest

from betarank.disk.folder import UNUSED_SECONDS_MAX, Folder
from betarank.disk.local_store import Bookmark

START = """
import pathlib, signal, sys
from betarank.disk.folder import Folder
Folder(pathlib.Path(sys.argv[1]), "id").guard_against_crashes()
signal.raise_signal(int(sys.argv[2]))
"""


def filled(folder, partition, value=b"value"):
    store = folder.open(partition)
    store.write([(b"key", value)], Bookmark(1, 0))
    return store


def names(path):
    return {each.name for each in path.glob("*.*")}


def test_two_holders_of_a_partition_get_a_file_each_and_the_next_gets_the_first_that_is_free(tmp_path):
    first, second = (filled(Folder(tmp_path, "id"), 3, value) for value in (b"first", b"second"))
    assert names(tmp_path) == {"id.3.0", "id.3.1"}
    for store, value in ((second, b"second"), (first, b"first")):
        store.close()
        with closing(Folder(tmp_path, "id").open(3)) as heir:
            assert heir.get([b"key"]) == [value]


def test_another_changelog_does_not_get_the_store(tmp_path):
    filled(Folder(tmp_path, "old"), 0).close()
    with closing(Folder(tmp_path, "new").open(0)) as store:
        assert store.bookmark is None


def test_only_the_user_can_read_it_even_after_it_was_deleted(tmp_path):
    folder = Folder(path := tmp_path / "data" / "state", "id")
    for _ in range(2):
        filled(folder, 0).close()
        assert stat.S_IMODE(path.stat().st_mode) == 0o700
        assert {stat.S_IMODE(each.stat().st_mode) for each in path.iterdir()} == {0o600}
        shutil.rmtree(path)


def test_a_store_goes_once_nobody_has_held_it_for_long(tmp_path, monkeypatch):
    def left_after(seconds):
        monkeypatch.setattr(time, "monotonic", lambda: seconds)
        folder.remove_unused()
        return names(tmp_path)

    folder = Folder(tmp_path, "id")
    for partition in (0, 1):
        filled(folder, partition).close()
    filled(Folder(tmp_path, "old"), 0).close()
    with closing(filled(Folder(tmp_path, "id"), 2)):
        assert (
            left_after(0) == left_after(UNUSED_SECONDS_MAX - 1) == {"id.0.0", "id.1.0", "id.2.0", "old.0.0"}
        )
        folder.open(1).close()
        assert left_after(UNUSED_SECONDS_MAX) == {"id.1.0", "id.2.0"}
        assert left_after(2 * UNUSED_SECONDS_MAX) == {"id.2.0"}
    assert (tmp_path / "crash").exists()


def test_the_start_after_a_crash_and_no_other_drops_the_stores_that_nobody_holds(tmp_path):
    def start(ending):
        filled(Folder(tmp_path, "id"), 0).close()
        ended = subprocess.run([sys.executable, "-c", START, tmp_path, str(+ending)], capture_output=True)
        assert ended.returncode == -ending
        return names(tmp_path), ended.stderr.decode()

    with closing(filled(Folder(tmp_path, "id"), 1)):
        assert start(signal.SIGBUS) == ({"id.0.0", "id.1.0"}, "")
        left, log = start(signal.SIGKILL)
        assert left == {"id.1.0"} and "the last start crashed" in log and "Bus error" in log
        assert start(signal.SIGKILL) == ({"id.0.0", "id.1.0"}, "")


@pytest.mark.parametrize("temporary", ["", "missing"], ids=["temporary-file", "memory"])
def test_a_folder_that_cannot_be_written_is_done_without(temporary, tmp_path, monkeypatch, caplog):
    (file := tmp_path / "file").touch()
    with monkeypatch.context() as patch:  # pytest needs temporary files too.
        patch.setattr(tempfile, "tempdir", str(tmp_path / temporary))
        folder = Folder(file / "state", "id")
        folder.guard_against_crashes()
        with closing(filled(folder, 0)) as store, closing(filled(folder, 0, b"other")):
            folder.remove_unused(0)
            assert store.get([b"key"]) == [b"value"] and list(tmp_path.iterdir()) == [file]
    assert "cannot write to" in caplog.text and ("in memory" in caplog.text) == bool(temporary)
