"""Partitions that share --memory, and jobs that run alone."""

import asyncio
import threading
from contextlib import ExitStack

import pytest

from betarank.errors import Failure
from betarank.settings import SETTINGS, Size
from betarank.state.cache import Largest
from betarank.stream import store_jobs
from betarank.stream.memory import Memory
from betarank.stream.status import PartitionStatus, Status

SMALL = Largest(1000, b"t", 3)


@pytest.fixture
def worker():
    """Its memory, three partitions' shares, and the partitions that have been woken."""
    memory, woken = Memory(Size(2**30), Status()), []
    with ExitStack() as stack:
        yield (
            memory,
            [stack.enter_context(memory.limit(lambda n=n: woken.append(n))) for n in range(3)],
            woken,
        )


def test_the_oldest_cache_goes_first_and_only_as_many_as_must(worker):
    memory, shares, woken = worker
    third = int(memory.cache_bytes / 3)
    for number in (1, 0, 2):
        shares[number].reserve(third, SMALL)
    assert not woken
    assert shares[2].room(third + 1000) > 0 > shares[1].room(third) and woken == [1]
    shares[1].dropped()
    shares[1].reserve(third, SMALL)
    assert woken == [1, 0]


def test_a_large_thread_waits_until_others_have_made_room(worker):
    memory, (idle, large, _), woken = worker
    size = int(memory.cache_bytes * 0.6)
    idle.reserve(size, SMALL)
    loading = threading.Thread(target=large.reserve, args=(size, Largest(size, b"big", 10**6)))
    loading.start()
    loading.join(0.2)
    assert loading.is_alive() and woken == [0]
    idle.dropped()
    loading.join()
    assert large.room(size) > 0


@pytest.mark.parametrize(
    ("thread", "erased", "cause"), [(4, 0, "'big', which has 2,000,000"), (0, 4, "erased")]
)
def test_what_cannot_fit_is_refused_with_a_setting_that_is_enough(worker, thread, erased, cause):
    largest, share = Largest(thread * 10**8, b"big", 2 * 10**6), worker[1][0]
    share.fixed = erased * 10**8
    with pytest.raises(Failure, match=f"--memory 1GiB is too little for .*{cause}") as refusal:
        share.reserve(largest.nbytes, largest)
    enough = SETTINGS["memory"].metadata["form"].parse(str(refusal.value).split()[-3])
    with Memory(enough, Status()).limit(list) as larger:
        larger.fixed = share.fixed
        larger.reserve(largest.nbytes, largest)


def test_too_many_partitions_are_refused():
    status = Status(partitions={number: PartitionStatus() for number in range(200)})
    with (
        pytest.raises(Failure, match="too little for 200 partitions"),
        Memory(Size(2**29), status).limit(list),
    ):
        pass


@pytest.mark.parametrize(
    ("records", "patience", "order"), [(5000, 60, "ab"), (1, 60, "ba"), (5000, 0.01, "ba")]
)
def test_others_wait_for_a_job_with_many_records_but_not_for_ever(records, patience, order, monkeypatch):
    monkeypatch.setattr(store_jobs, "ALONE_SECONDS_MAX", patience)
    done, went_on = [], threading.Event()

    def job():
        went_on.wait(0.2 if order == "ab" else 60)
        done.append("a")

    async def both():
        turn = store_jobs.StoreJobs()
        running = asyncio.create_task(turn.run(records, job))
        await asyncio.sleep(0)
        await turn.wait()
        done.append("b")
        went_on.set()
        await running

    asyncio.run(both())
    assert "".join(done) == order
