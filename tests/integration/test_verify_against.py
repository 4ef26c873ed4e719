"""`verify --against` names what differs from a site's own tables, and not what is on its way."""

import json
import random
import re
import threading
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from betarank.admin.bridge_lag import unread_by_bridge
from tests.bridge import records
from tests.cli.running import betarank
from tests.integration.bridging import Bridge, publish
from tests.integration.site import eventually
from tests.integration.test_verify import verify
from tests.manual import ROOT, blocks

TALLIES, *REPAIRS = blocks("sql", [ROOT / "docs/procedures.md"])
TABLES = """
    create table posts (id int primary key, deleted bool default false);
    create table people (id int primary key, banned bool default false);
    create table comments (id int primary key, post_id int, parent_id int, deleted bool default false);
    create table comment_votes (comment_id int, person_id int, score int, unique (comment_id, person_id));
    insert into posts values (1), (2), (3);
    insert into people select generate_series(1, 9)"""


@pytest.fixture
def forum(site):
    """Comments 1 to 300 on three posts, with one upvote each. We have been told of it all."""
    site.partitions = 2
    site.worker()
    site.query(TABLES)
    site.query("insert into comments select n, n % 3 + 1 from generate_series(1, 300) n")
    site.query("insert into comment_votes select id, 1, 1 from comments")
    site.send(vote(comment, 1, 1) for comment in range(1, 301))
    return site


def vote(comment, voter, score, version=10**6):
    return {"thread": comment % 3 + 1, "comment": comment, "voter": voter, "vote": score, "version": version}


def against(site, *flags, query=TALLIES, wait=1):
    """The result, and the differences that it names."""
    result = verify(site, "--against", site.database, "--query", query, "--wait", wait, *flags)
    return result, re.findall(r"^thread '\d', comment (.*)", result.stdout, re.M)


def have_settled(site, comments):
    eventually(lambda: sum(map(len, site.in_sql().values())) == comments)


def test_each_difference_is_named_and_the_manual_repairs_it(forum, monkeypatch):
    forum.query("""
        update comment_votes set score = -1 where comment_id = 12;
        delete from comment_votes where comment_id = 15;
        update comments set parent_id = 3 where id = 18;
        update comments set deleted = true where id = 21;
        insert into comments values (303, 1), (306, 1);
        insert into comment_votes values (303, 2, 1), (6, 9, 1);
        update people set banned = true where id = 9;
        update comments set deleted = true where id = 9""")
    hide = {"type": "comment", "thread": 1, "comment": 9, "status": "hidden"}
    reply = {"type": "comment", "thread": 1, "comment": 24, "parent": 3, "version": 10**6}
    forum.send([reply, vote(6, 9, 1), {"type": "voter", "voter": 9, "status": "banned"}, hide])
    have_settled(forum, 299)
    eventually(lambda: ("6", 1, 0) in forum.in_sql()["1", None])

    result, named = against(forum)
    assert named == [
        "'12': the site has (0,1), we show (1,0)",
        "'15': the site has (0,0), we show (1,0)",
        "'18': the site has (1,0) under '3', we show (1,0) at the top level",
        "'21': the site has nothing, we show (1,0)",
        "'24': the site has (1,0) at the top level, we show (1,0) under '3'",
        "'303': the site has (1,0), we show nothing",
        "'306': the site has (0,0), we show nothing",
    ]
    assert (
        result.exit_code == 1
        and "we differ from the site in 7 comments: 2 with another tally" in result.stderr
    )

    one_post = f"select thread, comment, up, down from ({TALLIES}) t where thread = 1"
    result, named = against(forum, "--partial", query=one_post)
    assert [line.split("'")[1] for line in named] == ["12", "15", "21", "303"]
    assert "we lack 1 comment with no votes" in result.stderr
    with monkeypatch.context() as patch:
        patch.setattr("click.testing._NamedTextIOWrapper.isatty", lambda _: True, raising=False)
        patch.setattr("betarank.admin.against.watch._NARROWED_MAX", 10)
        result, named = against(forum, query=one_post)
    assert len(named) == 20 and "and 184 more" in result.stdout
    assert "whole thread of 200 comments" in result.stderr and "--partial" in result.stderr

    for repair in REPAIRS:
        usual = "--brokers", forum.brokers, "--prefix", forum.prefix
        sent = betarank("send", forum.database, *usual, "--query", repair)
        assert sent.exit_code == 0, sent.output
    forum.query("update comment_votes set score = 1 where comment_id = 12")
    forum.send([vote(12, 1, 1, version=1)])  # The site's next change wins, however low its version.
    result, _ = against(forum, wait=3)
    assert result.exit_code == 0, result.output
    assert result.stdout.endswith("The site's tallies and parents agree with ours, in 300 comments.\n")

    assert forum.workers[0].stop() == 0
    forum.query("insert into comment_votes values (1, 2, 1)")
    forum.send([vote(1, 2, 1)])
    result, named = against(forum)
    assert (result.exit_code, named) == (1, []) and "as no worker is running" in result.stderr


def test_a_bridge_that_is_behind_is_named_or_waited_for_and_is_no_difference(site, monkeypatch):
    def bridge_lag():
        usual = "--brokers", site.brokers, "--prefix", site.prefix
        return json.loads(betarank("status", *usual, "--format=json").stdout)["bridge"]

    def tallies(up):
        return f"select 1 as thread, 10 as comment, {up} as up, 0 as down"

    site.partitions, connector = 2, records.Connector()
    comments, votes = site.topic("site.comments"), site.topic("site.comment_votes")
    site.worker()
    assert bridge_lag() is None
    publish(site, connector.write(records.comment(10, 1), records.vote(0, 10)))
    bridge = Bridge(site)
    site.settles_on({("1", None): [("10", 1, 0)]})
    assert bridge.stop() == 0
    assert bridge_lag() == {comments: 0, votes: 0}
    assert against(site, query=tallies(2))[1] == ["'10': the site has (2,0), we show (1,0)"]

    # Some of these go to the partition in which the bridge has committed nothing.
    publish(site, connector.write(*(records.vote(voter, 10) for voter in range(1, 21))))
    result, named = against(site, query=tallies(21))
    assert (result.exit_code, named) == (1, []), result.output
    assert f"cannot tell about 1 comment, as the bridge is stopped or behind in {votes}" in result.stderr
    assert bridge_lag() == {comments: 0, votes: 20}
    assert f"Bridge      20 unread in {votes}\n" in site.command("status")
    with monkeypatch.context() as patch:  # There, older records may have been read before an offset expired.
        patch.setattr("betarank.admin.bridge_lag._OFFSETS_KEPT_MS", 0)
        assert 0 < bridge_lag()[votes] < 20

    async def start_the_bridge(cluster):
        unread = await unread_by_bridge(cluster)
        monkeypatch.undo()
        Bridge(site)
        return unread

    # The bridge starts only when `verify` has found it behind, and a second is all that the site is given.
    monkeypatch.setattr("betarank.admin.against.workers.unread_by_bridge", start_the_bridge)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("betarank.admin.against.watch.FEED_SHARE", 1 / 120)
        patch.setattr("betarank.admin.against.watch._LOOKS", 120)
        result, _ = against(site, query=tallies(21), wait=120)
    assert result.exit_code == 0 and "agree with ours" in result.stdout, result.output
    assert "Bridge      none unread\n" in site.command("status")


def flow(site, started, done):
    """The site commits each change, and we are sent it 0.3 s later, often on the wrong partition.

    Comments 1 to 3 gain votes all the time, on 4 to 9 a few voters keep changing theirs, and the rest are
    touched now and then.
    """
    draw, producer, waiting = random.Random(1), site.producer({"partitioner": "random"}), deque()
    upsert = """insert into comment_votes values (%s, %s, %s)
        on conflict (comment_id, person_id) do update set score = excluded.score"""
    with psycopg.connect(site.database, autocommit=True) as connection:
        for step in range(10, 20_000):
            if done.wait(0.005):
                break
            comment = draw.choice([draw.randint(1, 3), draw.randint(4, 9), draw.randint(20, 300)])
            voter, score = (step, 1) if comment <= 3 else (draw.randint(2, 4), draw.choice([1, 0, -1]))
            if comment > 9 and draw.random() < 0.1:
                toggle = "update comments set deleted = not deleted where id = %s returning deleted"
                [status] = [
                    "hidden" if row[0] else "visible" for row in connection.execute(toggle, [comment])
                ]
                event = {"type": "comment", "thread": comment % 3 + 1, "comment": comment, "status": status}
            else:
                connection.execute(upsert, [comment, voter, score])
                event = vote(comment, voter, score)
            waiting.append((time.monotonic() + 0.3, event | {"version": step}))
            while waiting and waiting[0][0] < time.monotonic():
                producer.produce(site.topic("votes"), json.dumps(waiting.popleft()[1]))
                started.set()
    producer.flush()


def test_while_votes_flow_only_standing_differences_are_named(forum):
    have_settled(forum, 300)
    started, done = threading.Event(), threading.Event()
    with ThreadPoolExecutor() as pool:
        flowing = pool.submit(flow, forum, started, done)
        try:
            assert started.wait(60)
            result, named = against(forum, wait=3)
            assert (result.exit_code, named) == (0, []), result.output
            assert "changed too often to decide" in result.stderr

            forum.query("insert into comment_votes select 1, -n, 1 from generate_series(1, 2000) n")
            forum.query("insert into comment_votes values (10, 5, 1)")
            result, named = against(forum, wait=4)
        finally:
            done.set()
        flowing.result()
    assert result.exit_code == 1 and named[-1] == "'10': the site has (2,0), we show (1,0)", result.output
    # The busy comment needs five looks, for which a slow machine may have no time.
    assert [line[:3] for line in named[:-1]] == [
        "'1'"
    ] or "Undecided: thread '2', comment '1'" in result.stderr
    assert len(named) <= 2
