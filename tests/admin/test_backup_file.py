"""A backup's file is whole or refused, and a backup that fails leaves the last one."""

import gzip

import pytest

from betarank.admin.backup_file import PARCELS, Backup, Summary, replacing
from betarank.admin.cut import Cut
from betarank.errors import BadInput, Failure
from betarank.stream.position import Position

SUMMARY = Summary("site", 5, Cut([Position(1, 1)], [7]))


@pytest.fixture
def path(tmp_path):
    with replacing(tmp_path / "backup") as file:
        file.add(0, [(b"key", b"value")])
        file.add(PARCELS, [(b"parcel", 3)])
        file.finish(SUMMARY)
    return tmp_path / "backup"


def check(path, data):
    path.write_bytes(data)
    with path.open("rb") as file:
        Backup(file, lambda _: None)


def test_it_reads_as_it_was_written_and_only_its_owner_may_read_it(path):
    with path.open("rb") as file:
        backup = Backup(file, lambda _: None)
        assert list(backup.records(0)) == [[(b"key", b"value")]]
        assert (list(backup.parcels()), backup.summary) == ([(b"parcel", 3)], SUMMARY)
    assert path.stat().st_mode & 0o777 == 0o600


def test_any_cut_any_changed_bit_and_any_addition_is_refused(path):
    whole = path.read_bytes()
    harmed = [whole[:size] for size in range(len(whole))] + [whole + b"\n", gzip.compress(whole)]
    harmed += [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(len(whole))]
    for data in harmed:
        with pytest.raises(BadInput, match="damaged"):
            check(path, data)


def test_a_newer_format_is_named(path):
    with pytest.raises(Failure, match=r"stored format 99.*upgrade betarank"):
        check(path, b"betarank backup 99\nanything")


def test_a_file_that_changes_after_its_check_is_noticed(path):
    with path.open("rb", buffering=0) as file:
        backup = Backup(file, lambda _: None)
        path.write_bytes(path.read_bytes().replace(b"value", b"other"))
        with pytest.raises(Failure, match="has changed"):
            list(backup.records(0))


def test_a_backup_that_fails_leaves_the_last_one_and_nothing_else(path):
    before = path.read_bytes()
    with pytest.raises(KeyboardInterrupt), replacing(path):
        raise KeyboardInterrupt
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


def test_it_replaces_no_other_kind_of_file(tmp_path):
    (votes := tmp_path / "votes.csv").write_text("thread,comment,vote\n")
    with pytest.raises(BadInput, match="is no backup"), replacing(votes):
        pass
    with pytest.raises(Failure, match="No such file"), replacing(tmp_path / "missing" / "backup"):
        pass
