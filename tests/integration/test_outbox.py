"""The recipes of examples/outbox, checked against a count of the site's own table."""

import os
import random
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest

from betarank.local.child import Child
from tests.integration.site import BETARANK, eventually

OUTBOX = Path(__file__).parents[2] / "examples" / "outbox"
VOTES = """create table votes (thread text, comment text, voter text, vote smallint not null,
                               primary key (thread, comment, voter))"""
VOTE = """insert into votes values (%(thread)s, %(comment)s, %(voter)s, %(vote)s)
          on conflict (thread, comment, voter) do update set vote = excluded.vote"""
WITHDRAW = "delete from votes where (thread, comment, voter) = (%(thread)s, %(comment)s, %(voter)s)"
RENAME = """update votes set voter = gen_random_uuid()
            where (thread, comment, voter) = (%(thread)s, %(comment)s, %(voter)s)"""
COUNT = """select thread, comment, count(*) filter (where vote = 1), count(*) filter (where vote = -1)
           from votes group by thread, comment"""


def click(database, seed, times):
    """Visitors vote, change their minds and withdraw; one transaction in ten is rolled back."""
    rng = random.Random(seed)
    with psycopg.connect(database, autocommit=True, options="-c synchronous_commit=off") as connection:
        for _ in range(times):
            ids = {"thread": f"t{rng.randrange(3)}", "comment": f"c{rng.randrange(4)}"}
            values = ids | {"voter": f"u{rng.randrange(20)}", "vote": rng.choice([1, 1, -1])}
            with connection.transaction(force_rollback=rng.random() < 0.1):
                connection.execute(rng.choices([VOTE, WITHDRAW, RENAME], [15, 4, 1])[0], values)


def relay(site):
    settings = {"BETARANK_BROKERS": site.brokers, "BETARANK_PREFIX": site.prefix}
    command = [sys.executable, OUTBOX / "relay.py", site.database]
    child = Child(command, site.folder / "relay.log", env=os.environ | settings)
    site.callback(lambda: print(child.output()))
    site.callback(child.end, signal.SIGKILL)
    return child


def rankings_match_the_table(site):
    assert site.query("select * from vote_outbox") == []
    ranked = {(thread, *row) for (thread, _), rows in site.in_sql().items() for row in rows if any(row[1:])}
    assert ranked == set(site.query(COUNT))


@pytest.fixture
def voting_site(site):
    site.query(VOTES)
    site.worker()
    return site


def test_the_outbox_counts_each_committed_change_once_though_a_relay_fails(voting_site):
    site = voting_site
    site.query((OUTBOX / "outbox.sql").read_text())
    click(site.database, seed=0, times=300)
    # A check at commit stops the first relay just after Kafka has taken its batch.
    site.query("""create function refuse() returns trigger language plpgsql as $$ begin raise 'no'; end $$;
                  create constraint trigger refuse after delete on vote_outbox initially deferred
                  for each row execute function refuse()""")
    assert relay(site).wait(60) == 1
    assert len(site.records("votes")) == len(site.query("select * from vote_outbox")) > 0
    site.query("drop trigger refuse on vote_outbox")

    relay(site)
    relay(site)
    with ThreadPoolExecutor() as visitors:
        list(visitors.map(lambda seed: click(site.database, seed, times=500), range(1, 4)))
    eventually(lambda: rankings_match_the_table(site))


def test_history_that_arrives_after_live_votes_does_not_undo_them(voting_site):
    site = voting_site
    click(site.database, seed=0, times=1000)
    site.query((OUTBOX / "outbox.sql").read_text())
    relay(site)
    history = site.folder / "history.csv"
    export = (OUTBOX / "history.sql").read_text()
    with psycopg.connect(site.database) as connection, connection.cursor().copy(export) as rows:
        history.write_bytes(b"".join(rows))

    click(site.database, seed=1, times=150)
    eventually(lambda: site.query("select * from vote_outbox") == [] and bool(site.in_sql()))
    with pytest.raises(AssertionError):
        rankings_match_the_table(site)
    with ThreadPoolExecutor() as visitors:
        live = visitors.submit(click, site.database, seed=2, times=150)
        send = [BETARANK, "send", history, "--brokers", site.brokers, "--prefix", site.prefix]
        subprocess.run(send, check=True)
        live.result()
    eventually(lambda: rankings_match_the_table(site))
