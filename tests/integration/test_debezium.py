"""A busy forum's tables reach the rankings through Debezium and the bridge, although both are killed."""

import json
import os
import shutil
import signal
import subprocess

import psycopg
import pytest

from tests.integration.forum import ACTIONS, EXAMPLE, Forum
from tests.integration.pipeline import pipeline_to
from tests.integration.site import BETARANK
from tests.manual import ROOT, blocks

CHANGED_VOTES = "site.public.comment_votes"


@pytest.fixture
def pipeline(site, data):
    with pipeline_to(site, data) as pipeline:
        yield pipeline


def changes(site, table):
    """Debezium's records for a table, in order and without tombstones."""
    return [json.loads(record.value()) for record in site.records(f"site.public.{table}") if record.value()]


def ids(changes, op):
    return {(change["after"] or change["before"])["id"] for change in changes if change["op"] == op}


def has_whole_snapshot(site):
    return any(change["source"]["snapshot"] == "last" for change in changes(site, "comment_votes"))


def stop_between_offsets(connect, site):
    """Leave Connect stopped if it has stored an offset in the stream, and has sent changes after that one."""
    if not connect.streamed_to():
        return False
    connect.send_signal(signal.SIGSTOP)
    sent, stored = changes(site, "comment_votes")[-1]["source"]["lsn"], connect.streamed_to()
    if stored and sent > stored:
        return True
    connect.send_signal(signal.SIGCONT)
    return False


def test_rankings_end_as_the_tables_say_after_kills_of_connect_and_the_bridge(pipeline, site):
    forum = pipeline.forum
    (rows,) = forum.query("select count(*) from comment_votes")[0]
    with forum.in_use(seed=1):
        pipeline.connect()
        pipeline.bridge()
        worker = site.worker(ready=False)

        # Connect dies in its snapshot. The next attempt will say nothing of the rows deleted until then.
        pipeline.wait_until(lambda: pipeline.written(CHANGED_VOTES) >= 1000)
        pipeline.kill("Connect")
        assert not has_whole_snapshot(site)
        first_attempt = pipeline.written(CHANGED_VOTES)
        forum.query("delete from comment_votes where id between 1 and 500 and id % 10 = 0")
        forum.query("delete from comments where id between 1 and 500 and id % 50 = 0")

        # One transaction begins before the second attempt and ends after it.
        with psycopg.connect(forum.url) as slow:
            slow.execute("update comment_votes set score = -1 where id = 0")
            connect = pipeline.connect()
            pipeline.wait_until(lambda: pipeline.written(CHANGED_VOTES) > first_attempt + rows // 4)
            pipeline.wait_until(lambda: pipeline.written("votes") > 0)
            pipeline.kill("the bridge")
            bridge = pipeline.bridge()
            pipeline.wait_until(lambda: has_whole_snapshot(site))
        before_streaming = forum.done.copy()

        # Connect dies in the stream.
        pipeline.wait_until(lambda: stop_between_offsets(connect, site))
        pipeline.kill("Connect")
        pipeline.connect()

        # The bridge dies and loses its disk.
        pipeline.wait_for_more(CHANGED_VOTES, 20)
        pipeline.wait_for_more("votes", 20)
        pipeline.kill("the bridge")
        assert any(bridge.data.iterdir())
        shutil.rmtree(bridge.data)
        pipeline.bridge()
        pipeline.wait_for_more("votes", 20)
        pipeline.wait_until(lambda: (forum.done - before_streaming).keys() == ACTIONS.keys())

    pipeline.settles()
    status, page = worker.get("/threads/0")
    assert (status, [(row["up"], row["down"]) for row in json.loads(page)["comments"]]) == (200, [(0, 1)])

    # Each fault has left its mark in Debezium's topics.
    votes = changes(site, "comment_votes")
    assert len({change["source"]["lsn"] for change in votes if change["op"] == "r"}) == 2
    for table in ("comment_votes", "comments"):
        told = changes(site, table)
        assert ids(told, "r") - ids(told, "d") - {key for (key,) in forum.query(f"select id from {table}")}
    slow_row = {change["op"]: change for change in votes if change["after"] and change["after"]["id"] == 0}
    in_snapshot, late = slow_row["r"], slow_row["u"]
    assert votes.index(in_snapshot) < votes.index(late)
    assert late["source"]["lsn"] < in_snapshot["source"]["lsn"]
    streamed = [change["source"]["lsn"] for change in votes if change["op"] != "r"]
    assert len(set(streamed)) < len(streamed), "Connect repeated nothing"

    # Connect loses its offsets, as if it had died before it stored any, and takes a whole snapshot again.
    pipeline.kill("Connect")
    (site.folder / "connect" / "offsets").unlink()
    forum.query("delete from comment_votes where id > 0 and id % 100 = 1")
    pipeline.connect()
    pipeline.settles()

    # `verify` does notice a vote that never arrives.
    pipeline.kill("Connect")
    forum.query("delete from comment_votes where id = 0")
    said = pipeline.verify("--wait", 1, status=1)
    assert "thread '0', comment '0': the site has (0,0), we show (0,1)" in said


def test_the_manuals_first_step_needs_only_the_database(database, data):
    forum = Forum(database, data)
    script = blocks("sh", [ROOT / "docs/site.md"])[0].replace("postgresql://reader@db/site", forum.url)
    variables = os.environ | {"PATH": f"{BETARANK.parent}{os.pathsep}{os.environ['PATH']}"}
    said = subprocess.check_output(["sh", "-ec", script], cwd=EXAMPLE, env=variables, text=True)
    assert "A new first comment" in said and "pairs of comments" in said
