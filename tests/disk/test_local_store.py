"""The local store against a dict."""

import os
import random
from contextlib import closing

import pytest

from betarank.disk.folder import Folder, temporary_store
from betarank.disk.local_store import KEY_BYTES_MAX, Bookmark
from betarank.state.checksums import Damaged
from betarank.state.record_keys import MANIFEST
from tests.disk.stores import damage


def random_key(rng):
    number = rng.randrange(1500)
    return (b"%b%x" % ([b"", MANIFEST, b"voters/"][number % 3], number)).ljust(
        rng.choice([0, 0, 0, KEY_BYTES_MAX]), b"~"
    )


def random_value(rng):
    """A tombstone, or from no bytes to several of LMDB's pages."""
    return rng.choice(
        [None, None, b"", rng.randbytes(rng.randrange(200)), rng.randbytes(rng.randrange(20_000))]
    )


def neighbours(model, keys):
    before = (max((each for each in model if each < key), default=None) for key in keys)
    after = (min((each for each in model if each > key), default=None) for key in keys)
    return {key: model[key] for key in (*before, *after) if key}


@pytest.mark.parametrize("seed", range(4))
def test_a_store_answers_as_a_dict_does_through_reopening_and_clearing(seed, tmp_path):
    rng, folder, model, bookmark = random.Random(seed), Folder(tmp_path, "id"), {}, None
    store = folder.open(0)
    for step in range(150):
        if (roll := rng.random()) < 0.02:
            store.clear()
            model, bookmark = {}, None
        elif roll < 0.3:
            store.close()
            store = folder.open(0)
        else:
            count = rng.choice([0, 1, 5, 40, 256, 600])
            records = {random_key(rng): random_value(rng) for _ in range(count)}
            if roll < 0.4:
                records = dict.fromkeys(rng.sample(sorted(model), len(model) * 9 // 10))
            store.write(list(records.items()), bookmark := Bookmark(step, rng.random(), roll < 0.5))
            model = {key: value for key, value in (model | records).items() if value is not None}

        keys = [random_key(rng) for _ in range(rng.randrange(8))]
        assert store.bookmark == bookmark
        assert store.get(keys) == [model.get(key) for key in keys]
        missing = [key for key in [*keys, b"!", b"z"] if key not in model]
        assert store.neighbours(missing) == neighbours(model, missing)
        start, end, count = rng.choice([b"", random_key(rng)]), random_key(rng), rng.randrange(1, 300)
        expected = sorted(record for record in model.items() if start <= record[0] < end)
        assert store.scan(start, end, count) == expected[:count]
    store.close()


def test_the_map_grows_within_one_write():
    rng = random.Random(0)
    records = [(b"%04d" % number, rng.randbytes(60_000)) for number in range(600)]
    with closing(temporary_store()) as store:
        store.write(records, Bookmark(1, 0))
        assert store.scan(b"", b"\xff", 1000) == records
        assert store.bookmark.offset == 1 and 36e6 < store.nbytes < 40e6


def test_a_file_that_is_rewritten_does_not_grow():
    with closing(temporary_store()) as store:
        sizes = []
        for step in range(100):
            store.write([(b"%04d" % number, b"%500d" % step) for number in range(300)], Bookmark(step, 0))
            sizes.append(store.nbytes)
    assert sizes[-1] == sizes[20]


def test_a_damaged_bookmark_is_not_followed(tmp_path):
    folder = Folder(tmp_path, "id")
    with closing(folder.open(0)) as store:
        store.write([], Bookmark(1234, 0))
    store.path.write_bytes(store.path.read_bytes().replace(b'"offset":1234', b'"offset":1235'))
    with closing(folder.open(0)) as store, pytest.raises(Damaged, match="'bookmark' is damaged"):
        _ = store.bookmark


def test_an_earlier_copy_that_is_put_back_under_an_open_store_is_not_read(tmp_path):
    with closing(Folder(tmp_path, "id").open(0)) as store:
        store.write([(b"key", b"old")], Bookmark(1, 0))
        earlier = store.path.read_bytes()
        store.write([(b"key", b"new")], Bookmark(2, 0))
        store.path.write_bytes(earlier)
        with pytest.raises(Damaged, match="overwritten"):
            store.get([b"key"])


def test_a_thread_whose_key_is_damaged_is_not_new_whatever_is_written_beside_it(tmp_path):
    with closing(Folder(tmp_path, "id").open(0)) as store:
        store.write([(b"thread/t", b"old")], Bookmark(1, 0))
        damage(store.path)
        store.write([(b"thread/s", b"new"), (b"thread/u", b"new")], Bookmark(2, 0))
        with pytest.raises(Damaged, match="'thread/t' is out of reach"):
            store.check_new([b"thread/t"])
        with pytest.raises(Damaged, match="out of reach"):
            store.write([(b"thread/t", b"new")], Bookmark(3, 0))


def test_a_store_outlives_its_name_and_leaves_no_descriptor(tmp_path):
    folder, before = Folder(tmp_path, "id"), os.listdir("/dev/fd")
    with closing(folder.open(0)) as store:
        store.path.unlink()
        store.write([(b"key", b"value")], Bookmark(1, 0))
        assert store.get([b"key"]) == [b"value"] and not store.path.exists()
    assert len(os.listdir("/dev/fd")) <= len(before)
