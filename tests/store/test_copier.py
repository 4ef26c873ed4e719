"""The copier on both databases, with no broker."""

import random
import threading

import pytest

from betarank.errors import Failure
from betarank.store.database import Unavailable
from betarank.stream import copier
from tests.integration.operating import upvotes
from tests.reference_threads import Model, random_events
from tests.store.copying import Copying, groups
from tests.store.rows import sql


@pytest.mark.parametrize("rows_max", [10, 10_000])
def test_sql_matches_the_model_through_failed_writes_lost_answers_and_lost_marks(url, rows_max, monkeypatch):
    monkeypatch.setattr(copier, "REST_SECONDS", 0)
    monkeypatch.setattr(copier, "RETRY_SECONDS_MIN", 0.01)
    rng, model, plan = random.Random(1), Model(), []
    with Copying(url, rows_max=rows_max) as copying:
        write = copying.database.write

        def faulty_write(*arguments):
            fault = plan.pop() if plan else None
            if fault in (None, "answer"):
                write(*arguments)
            if fault == "marks":
                sql(url, "delete from betarank_marks")
            if fault:
                raise Unavailable(fault)

        copying.database.write = faulty_write
        for step in range(12):
            plan += rng.choices(["write", "answer", "marks"], [3, 3, 1], k=2)
            for _ in range(4):
                events = list(random_events(rng, 30, threads=3 + step, voters=10 + step, erasing=0))
                copying.commit(events)
                for event in events:
                    model.apply(event)
            copying.catch_up()
            assert groups(url) == model.groups()


def test_a_hidden_comment_keeps_its_tally_in_the_table_but_not_in_the_view(url):
    def status(comment, word):
        return {"type": "comment", "thread": "t", "comment": comment, "status": word}

    with Copying(url) as copying:
        copying.commit([*upvotes(2), *upvotes(2, comment="b"), status("a", "hidden"), status("b", "deleted")])
        copying.catch_up()
        copying.commit(upvotes(1))
        copying.catch_up()
    stored = sql(url, "select comment, up, tier from betarank_comments order by 1")
    assert (stored, groups(url)) == ([("a", 3, 0), ("b", 0, 0)], {})


def test_a_fault_that_cannot_pass_is_not_retried(url):
    with Copying(url) as copying:
        sql(url, "alter table betarank_marks rename column method to renamed")
        copying.commit(upvotes(1))
        with pytest.raises(Failure, match=r"method.*drop them"):
            copying.catch_up()
    assert copying.written == [1]


def test_the_event_loop_goes_on_while_rows_are_built(tmp_path, monkeypatch):
    loop_went_on, waits = threading.Event(), []

    def slow_take(*arguments):
        copying.loop.call_soon_threadsafe(loop_went_on.set)
        waits.append(loop_went_on.wait(10))
        return take(*arguments)

    with Copying(f"sqlite:///{tmp_path}/a.sqlite") as copying:
        take = copying.driver.state.unsent.take
        monkeypatch.setattr(copying.driver.state.unsent, "take", slow_take)
        copying.commit(upvotes(1))
        copying.catch_up()
    assert waits == [True]


def test_a_checkpoint_that_kafka_did_not_commit_never_reaches_sql(url, monkeypatch):
    monkeypatch.setattr(copier, "LOOK_SECONDS", 0.01)
    with Copying(url) as copying:
        copying.commit(upvotes(2))
        copying.catch_up()
        with pytest.raises(TimeoutError):
            copying.commit(upvotes(1), fault=TimeoutError())
        copying.running.result(30)  # It ends by itself.
    assert groups(url) == {("t", None): [("a", 2, 0)]}
