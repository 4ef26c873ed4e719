"""`verify` names what differs, and nothing else."""

import base64
import gzip
import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from betarank.admin import verify as stream
from tests.cli.running import betarank
from tests.integration.operating import HOME, forge, metrics, open_transaction, upvotes
from tests.integration.site import eventually


def verify(site, *flags):
    usual = "--brokers", site.brokers, "--prefix", site.prefix, "--database", site.database
    return betarank("verify", *usual, *flags)


def differences(site):
    result = verify(site)
    assert result.exit_code == (0 if result.stdout.endswith("agree.\n") else 1), result.output
    return [
        line.removeprefix(f"partition {HOME}: ") for line in result.stdout.splitlines() if result.exit_code
    ]


def test_each_difference_is_named(site, monkeypatch):
    site.partitions = 2
    assert "does not exist: check --prefix" in verify(site).stderr
    worker = site.worker()
    site.send([*upvotes(3), *upvotes(1, comment="b"), *upvotes(2, "u")])
    site.send([{"type": "comment", "thread": "t", "comment": "r", "parent": "a"}])
    top, other = [("a", 3, 0), ("b", 1, 0)], [("a", 2, 0)]
    site.settles_on({("t", None): top, ("t", "a"): [("r", 0, 0)], ("u", None): other})
    assert differences(site) == []

    site.query("update betarank_comments set up = 9 where thread = 'u'")
    site.query("delete from betarank_comments where comment = 'r'")
    site.query("update betarank_comments set sort_key = sort_key + 2 ^ 61 where comment = 'b'")
    assert differences(site) == [
        "thread 't': SQL has 'b' (1,0) at position 1, where the changelog has 'a' (3,0)",
        "thread 't', replies to 'a': SQL has nothing at position 1, where the changelog has 'r' (0,0)",
        "thread 'u': SQL has 'a' (9,0) at position 1, where the changelog has 'a' (2,0)",
    ]
    site.query("delete from betarank_marks")  # The way out.
    assert differences(site) == []

    ranking = site.rankings()["t", None]
    forge(site, "rankings", "t", json.dumps(ranking | {"total": 7}))
    forge(site, "rankings", "t\x1fa", None)
    forge(site, "rankings", "u", "not JSON")
    forge(site, "rankings", "x", json.dumps(ranking | {"thread": "x", "version": 10**9}))
    assert [
        line.replace("the rankings topic has ", "").partition(", where")[0] for line in differences(site)
    ] == [
        "thread 't': a total of 7",
        "thread 't', replies to 'a': nothing at position 1",
        "thread 'u': a record that is no ranking",
        "thread 'x': 'a' (3,0) at position 1",
    ]

    with monkeypatch.context() as patch, open_transaction(site, "rankings"):
        patch.setattr("betarank.admin.kafka_access.TRANSACTION_SECONDS", 2)
        assert f"rankings[{HOME}] has a transaction hanging" in verify(site).stderr

    assert worker.stop() == 0
    monkeypatch.setattr(stream, "SQL_DELAY_SECONDS", 0.2)
    site.query("update betarank_marks set checkpoint = 0")
    assert differences(site)[0].startswith("SQL stays at checkpoint 0")
    site.query("update betarank_marks set checkpoint = 1000000")
    assert any(line.startswith("SQL is at checkpoint 1000000") for line in differences(site))
    site.query("update betarank_marks set identity = 'other'")
    assert "SQL was written from other topics of the same name" in differences(site)


def test_ids_too_long_for_a_local_store_are_compared_and_a_bad_changelog_is_named(site):
    site.partitions, parents = 1, [f"{n:0>256}" for n in range(30)]
    thread, worker = "t" * 256, site.worker()
    site.send(
        {"type": "comment", "thread": thread, "comment": f"r{n}", "parent": p} for n, p in enumerate(parents)
    )
    site.settles_on({(thread, parent): [(f"r{n}", 0, 0)] for n, parent in enumerate(parents)})
    assert worker.stop() == 0
    assert verify(site, "--memory=512MiB").stdout.endswith("agree.\n")

    def after(role, records):
        producer = site.producer()
        for key, value in records.items():
            producer.produce(site.topic(role), value, key, 0)
        assert not producer.flush(30)
        result = verify(site)
        assert result.exit_code == 1 and "Error: " in result.stderr
        return [line.removeprefix("partition 0: ") for line in result.stdout.splitlines()] or result.stderr

    [line] = after("rankings", {f"{thread}\x1f{parents[7]}": None})
    assert f"replies to '{parents[7]}': the rankings topic has nothing at position 1" in line
    junk = [b"\xff" * 2000, b"\0", b"\x1f", *(f"x{n}" for n in range(20))]
    assert after("rankings", dict.fromkeys(junk, b"\xff"))[20:] == ["and 4 more"]

    key = f"thread/{thread}"
    assert after("changelog", {key: b"not what was written"}) == [
        f"in the changelog, the record '{key}' is damaged"
    ]
    assert after("changelog", {key: None}) == [f"in the changelog, the record '{key}' is missing"]
    assert after("changelog", {"head": b"{}"}) == ["in the changelog, the record 'head' is damaged"]
    stored = json.loads(
        gzip.decompress((Path(__file__).parents[1] / "formats/1/changelog.json.gz").read_bytes())
    )
    old = {key: value and base64.b64decode(value) for partition, key, value in stored if partition == 0}
    assert "stored format 1: a worker of this release must run first" in after("changelog", old)


def flow(site, done):
    """Events of every kind, on threads that come and go, some on the wrong partition."""
    draw, producer = random.Random(1), site.producer({"partitioner": "consistent_random"})
    for step in range(20_000):
        if done.wait(0.005):
            break
        for _ in range(20):
            thread = {"thread": f"t{step // 10 + draw.randrange(6)}"}
            comment, voter = (
                thread | {"comment": f"c{draw.randrange(30)}"},
                f"v{step // 5 + draw.randrange(30)}",
            )
            kinds = [
                (80, comment | {"vote": draw.choice([1, -1])}),
                (80, comment | {"vote": draw.choice([1, 0, -1]), "voter": voter}),
                (20, comment | {"type": "comment", "parent": f"c{draw.randrange(40, 44)}"}),
                (20, comment | {"type": "comment", "parent": "c0", "pinned": draw.random() < 0.2}),
                (10, comment | {"type": "comment", "status": draw.choice(["hidden", "visible", "deleted"])}),
                (1, thread | {"type": "thread", "status": draw.choice(["closed", "deleted"])}),
                (2, {"type": "erase", "voter": voter, "mode": draw.choice(["retract", "anonymise"])}),
            ]
            weights, events = zip(*kinds, strict=True)
            [event] = draw.choices(events, weights)
            producer.produce(site.topic("votes"), json.dumps(event), thread["thread"])
    producer.flush()


def test_nothing_differs_while_events_flow(site):
    site.partitions, done = 2, threading.Event()
    worker = site.worker("--top=5")
    with ThreadPoolExecutor() as pool:
        flowing = pool.submit(flow, site, done)
        try:
            for _ in range(15):
                counted = metrics(worker)["betarank_votes_total"]
                eventually(lambda before=counted: metrics(worker)["betarank_votes_total"] > before)
                assert differences(site) == []
        finally:
            done.set()
        flowing.result()
    assert differences(site) == []
