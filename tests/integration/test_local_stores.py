"""Whatever happens to a worker's disk, every vote counts once. A damaged changelog stops the worker."""

import json
import random
import re
import resource
import shutil
import signal
import time

import psutil
import pytest

from betarank.disk.local_store import Bookmark
from tests.disk.stores import REFILLED, all_records, damage, opened, store_files
from tests.integration.operating import (
    HOME,
    forge,
    metrics,
    refusal,
    says,
    side_by_side,
    stop_message,
    upvotes,
)
from tests.integration.site import PATIENCE_S, eventually
from tests.reference_threads import Model, random_events
from tests.state.driver import Driver, stored_entries
from tests.stream.complaints import complaints

# So that the group soon forgets a worker that has died, yet keeps one that is short of CPU.
SHORT_SESSION = "--session-timeout=4"


class Votes:
    """Sends events to a site, and holds its rankings to all that were sent."""

    def __init__(self, site):
        self._site, self._rng, self._model = site, random.Random(0), Model()

    def send(self, events=None):
        """By default enough for runs of both kinds, with voters who vote again and anonymous votes."""
        shape = {"threads": 6, "comments": 20, "voters": 30, "ending": 0, "erasing": 0}
        events = events or list(random_events(self._rng, 700, **shape))
        self._site.send(events)
        for event in events:
            self._model.apply(event)

    def count(self, events=None):
        self.send(events)
        self._site.settles_on(self._model.groups())


def stopped(site):
    """The votes so far, and the data folder of a worker that has counted them and left."""
    worker, votes = site.worker(), Votes(site)
    votes.count()
    assert worker.stop() == 0 and not complaints(worker)
    return votes, worker.data


def pair(site, *flags):
    """Two workers, each with one partition and a standby's copy of the other."""
    workers = [site.worker(SHORT_SESSION, *flags, ready=False) for _ in range(2)]
    eventually(lambda: [metrics(worker)["betarank_partition_active"] for worker in workers] == [1, 1])
    return workers


def wait_for_standbys(workers):
    def filled(worker):
        sizes = re.findall(r'betarank_store_bytes\{.*"standby"\} (.*)', worker.get("/metrics")[1])
        return sizes and float(sizes[0]) > 30_000 and not metrics(worker)["betarank_lag_records"]

    eventually(lambda: all(map(filled, workers)))


def first_record(site, prefix):
    """The key and value of a live record of the partition `HOME`."""
    records = ((key, value) for (at, key), value in site.changelog().items() if at == HOME and value)
    return min(record for record in records if record[0].startswith(prefix))


def a_restart_that_reads_only_the_tail(site):
    """An owner doesn't read its changelog, so a bad record that it passes stays behind its bookmark."""
    worker, votes = site.worker(), Votes(site)
    votes.count()
    forge(site, "changelog", "thread/behind", "never read")
    votes.count()
    assert worker.stop() == 0
    stale = shutil.copytree(worker.data, site.folder / "stale")
    for data in (worker.data, stale):
        again = site.worker(data=data)
        votes.count()
        assert again.stop() == 0 and not complaints(again)
    says(refusal(site), "'thread/behind' is damaged")


def a_standby_that_takes_over(site):
    (owner, heir), votes = pair(site), Votes(site)
    votes.count()
    wait_for_standbys([owner, heir])
    assert len(store_files(heir.data)) == 2
    votes.send()
    owner.crash()
    votes.count()
    assert REFILLED not in heir.output()


def a_standby_whose_store_was_damaged_meanwhile(site):
    """It filled that store itself, which must not make it blame the changelog."""
    owner, votes = site.worker(), Votes(site)
    votes.count()
    heir = site.worker()
    wait_for_standbys([heir])
    with heir.paused():
        for path in store_files(heir.data):
            damage(path)
    assert owner.stop() == 0
    votes.count()
    assert heir.output().count(REFILLED) == 2


def stores_that_are_deleted_or_damaged_while_the_worker_is_down(site):
    votes, data = stopped(site)
    cut, garbled = store_files(data)
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size // 2])
    damage(garbled)
    worker = site.worker(data=data)
    votes.count()
    assert worker.stop() == 0 and len(complaints(worker)) == 2
    says(worker.output(), f"{cut} {REFILLED}", "cut short", f"{garbled} {REFILLED}", "'thread/T")

    cut.unlink()
    garbled.write_bytes(random.Random(0).randbytes(100_000))
    worker = site.worker(data=data)
    votes.count()
    [complaint] = complaints(worker)
    says(complaint, f"{garbled} {REFILLED}")


def stores_that_are_ahead_of_a_changelog_that_was_cut_back(site):
    """No request cuts a topic's end off, so the stores get a checkpoint that Kafka lacks.

    One changelog ends before that checkpoint. The other has grown past it again.
    """
    votes, data = stopped(site)
    for path, further in zip(store_files(data), (5, 0), strict=True):
        with opened(path) as store:
            lost = Driver(upvotes(3, "lost"), changelog=all_records(store)).checkpoint().changelog
            store.write(lost, Bookmark(store.bookmark.offset + further, time.time(), audited=True))
    worker = site.worker(data=data)
    votes.count(upvotes(1, "lost"))
    votes.count()
    assert worker.output().count(REFILLED) == 2
    says(worker.output(), "ahead of the changelog", "'thread/lost' is one that the head does not know of")


def a_store_that_is_older_than_kafkas_tombstones(site):
    votes, data = stopped(site)
    old = shutil.copytree(data, site.folder / "old")
    worker = site.worker(data=data)
    votes.count()
    assert worker.stop() == 0
    for path in store_files(old):
        with opened(path) as store:
            store.write([], Bookmark(store.bookmark.offset, time.time() - 2 * 86_400, audited=True))
    worker = site.worker(data=old)
    votes.count()
    assert worker.output().count("Kafka may have dropped tombstones") == 2


def stores_that_are_damaged_deleted_and_cut_short_under_the_worker(site):
    worker, votes = site.worker(SHORT_SESSION), Votes(site)
    votes.count()
    with worker.paused():
        for path in store_files(worker.data):
            damage(path)
    votes.count()
    assert worker.output().count(REFILLED) == 2

    with worker.paused():
        for path in store_files(worker.data):
            path.write_bytes(b"")
    votes.send()
    assert worker.wait(PATIENCE_S) == -signal.SIGBUS
    worker = site.worker(data=worker.data)
    votes.count()
    says(worker.output(), "the last start crashed", "Bus error")

    shutil.rmtree(worker.data)
    votes.count()
    assert worker.stop() == 0


def a_full_disk(site):
    worker, votes = site.worker(SHORT_SESSION), Votes(site)
    votes.count()
    size = max(path.stat().st_size for path in store_files(worker.data))
    psutil.Process(worker.pid).rlimit(resource.RLIMIT_FSIZE, (size, size))
    votes.send([upvotes(1)[0] | {"voter": f"new{number}"} for number in range(size // 16)])
    says(stop_message(worker), f"cannot use {worker.data}", "No vote is lost", "Make room", "--data")
    site.worker(data=worker.data)
    votes.count()


def workers_that_share_a_folder(site):
    workers, votes = pair(site, "--data", data := site.folder / "shared"), Votes(site)
    votes.count()
    wait_for_standbys(workers)
    assert [path.name[-3:] for path in store_files(data)] == ["0.0", "0.1", "1.0", "1.1"]
    assert workers[0].stop() == 0
    votes.count()
    assert not complaints(*workers)


def workers_that_can_write_nowhere(site):
    """A folder within a file can't be made, even by root."""
    (file := site.folder / "file").touch()
    votes = Votes(site)
    for sabotage in ([], ["no-temporary-folder"]):
        worker = site.worker(data=file / "data", sabotage=sabotage)
        votes.count()
        assert worker.stop() == 0
        says(worker.output(), f"cannot write to {file}")
        assert ("stays in memory" in worker.output()) == bool(sabotage)


def an_erased_voter(site):
    """Thread t has its entries in runs, and each other thread in its manifest."""

    def entries(worker):
        copy = site.folder / "copy"
        with worker.paused():
            shutil.copytree(worker.data, copy, dirs_exist_ok=True)
        for path in store_files(copy):
            with opened(path) as store:
                yield len(stored_entries(Driver(changelog=all_records(store))))
        shutil.rmtree(copy)

    workers, votes = pair(site), Votes(site)
    targets = [("t", f"c{number}") for number in range(300)] + [(f"t{number}", "c") for number in range(10)]
    for side in (1, -1):  # A changed vote has a second entry.
        cast = [upvotes(1, *target)[0] | {"vote": side, "voter": "gone"} for target in targets]
        votes.count(cast + [vote | {"vote": 1, "voter": f"stays{side}"} for vote in cast])
    eventually(lambda: all(sum(entries(worker)) >= 3 * len(targets) for worker in workers))
    votes.count([{"type": "erase", "voter": "gone", "mode": "retract"}])
    eventually(lambda: [sum(entries(worker)) for worker in workers] == [2 * len(targets)] * 2)


def a_thread_that_is_too_large_for_the_memory(site):
    small = {"sabotage": ["small-cache"], "ready": False}
    worker, votes = site.worker(SHORT_SESSION, "--memory=512MiB", **small), Votes(site)
    votes.send([upvotes(1, "t", f"c{number}")[0] for number in range(4000)])
    eventually(lambda: votes.send(upvotes(1)) or worker.poll() is not None)
    says(message := stop_message(worker), "--memory 512MiB is too little for thread 't', which has")
    votes.send(upvotes(1))
    assert re.search(r"start with --memory \w+ or more", message)
    site.worker("--memory=4GiB", data=worker.data, **small)
    votes.count(upvotes(1))


def records_that_are_missing_or_damaged_in_the_changelog(site):
    votes, _ = stopped(site)
    votes.send()

    def published():
        return sum(record.partition() == HOME for record in site.records("rankings"))

    before = published()
    for prefix, state in (
        *((b"thread/", "missing"), (b"voters/", "damaged"), (b"tallies/", "missing")),
        *((b"filter/", "missing"), (b"head", "damaged")),
    ):
        key, value = first_record(site, prefix)
        forge(site, "changelog", key, value[:30] + b"\7" + value[31:] if state == "damaged" else None)
        says(refusal(site), f"{site.topic('changelog')}[{HOME}]", f"{key.decode()!r} is {state}", "--prefix")
        forge(site, "changelog", key, value)
    assert published() == before
    site.worker()
    votes.count()


def partitions_that_start_on_different_workers(site):
    site.partitions = 6
    workers = [site.worker(ready=False) for _ in range(2)]
    eventually(lambda: sum(metrics(worker)["betarank_partition_active"] for worker in workers) == 6)
    heads = [json.loads(value) for (_, key), value in site.changelog().items() if key == b"head"]
    assert [head["secret"] for head in heads] == [heads[0]["secret"]] * 6


outcomes = pytest.fixture(side_by_side, scope="module", name="outcomes")


@pytest.mark.parametrize(
    "case",
    [
        records_that_are_missing_or_damaged_in_the_changelog,
        a_restart_that_reads_only_the_tail,
        stores_that_are_damaged_deleted_and_cut_short_under_the_worker,
        stores_that_are_deleted_or_damaged_while_the_worker_is_down,
        a_store_that_is_older_than_kafkas_tombstones,
        an_erased_voter,
        a_standby_that_takes_over,
        a_standby_whose_store_was_damaged_meanwhile,
        stores_that_are_ahead_of_a_changelog_that_was_cut_back,
        a_full_disk,
        a_thread_that_is_too_large_for_the_memory,
        workers_that_share_a_folder,
        workers_that_can_write_nowhere,
        partitions_that_start_on_different_workers,
    ],
)
def test_all_stays_exact_with(case, outcomes):
    outcomes[case].result()
