"""Write what this version stores into new folders: python -m tests.formats.record FOLDER BACKUP_FOLDER."""

import base64
import gzip
import json
import random
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests import servers
from tests.integration.operating import metrics
from tests.integration.site import Site, eventually
from tests.reference_threads import Model, random_events

PREFIX, PARTITIONS = "stored", 2


def history():
    """Every kind of event, in parts. Within a part, the order between partitions is moot."""
    events = list(random_events(random.Random(1), 1200, threads=12, ending=0, erasing=0, undoing=0.03))
    events += [  # Enough for a run of voters in several parts.
        {"thread": "t2", "comment": f"c{number % 12}", "vote": 1, "voter": f"u{number % 53}"}
        for number in range(600)
    ]
    statuses = {"t0": "closed", "t1": "deleted", "t2": "visible", "t3": "hidden"}
    ends = [{"type": "thread", "thread": thread, "status": status} for thread, status in statuses.items()]
    modes = {"u0": "anonymise", "u1": "retract"}
    erasures = [{"type": "erase", "voter": voter, "mode": mode} for voter, mode in modes.items()]
    return [[*events, {"type": "voter", "voter": "u2", "status": "banned"}], ends, erasures]


def record(folder, backup_folder, brokers, postgres):
    events = []
    with (
        tempfile.TemporaryDirectory() as scratch,
        Site(brokers, PREFIX, Path(scratch), None, PARTITIONS) as site,
    ):
        worker = site.worker()
        for part in history():
            site.send(part)
            events += part
            site.settles_on(Model(events).groups())
        eventually(lambda: metrics(worker)["betarank_erasures_unfinished"] == 0)
        worker.stop()
        with closing(sqlite3.connect(Path(scratch, "rankings.sqlite"))) as sqlite:
            write(folder / "sqlite.sql.gz", "\n".join(sqlite.iterdump()))
        site.database = postgres
        worker = site.worker()
        site.settles_on(Model(events).groups())
        worker.stop()
        dump = subprocess.check_output(["pg_dump", "--inserts", "--no-owner", postgres], text=True)
        lines = [line for line in dump.splitlines() if line and not line.startswith(("--", "\\", "SET "))]
        write(folder / "postgresql.sql.gz", "\n".join(lines))
        site.command("backup", backup_folder / "backup")
        changelog = [
            [partition, key.decode(), value and base64.b64encode(value).decode()]
            for (partition, key), value in site.changelog().items()
        ]
    kinds = {key.partition("/")[0] for _, key, value in changelog if value}
    assert kinds >= {"head", "thread", "roster", "voters", "filter", "tallies"}, kinds
    write(folder / "changelog.json.gz", json.dumps(changelog))
    write(folder / "events.json.gz", json.dumps(events))
    write(backup_folder / "sent.json.gz", json.dumps(events))


def write(path, text):
    path.write_bytes(gzip.compress(text.encode(), mtime=0))


if __name__ == "__main__":
    folders = [Path(name) for name in sys.argv[1:]]
    for each in folders:
        each.mkdir()
    with servers.kafka_cluster() as (kafka,), servers.Postgres() as server:
        record(*folders, kafka.address, f"{server.url}/postgres")
