"""What any released version stored opens whole: tallies, voters, versions, statuses and erasures."""

import base64
import gzip
import json
import random
import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from tests.integration.site import Site
from tests.reference_threads import Model, random_events

FOLDERS = sorted(path.parent for path in (Path(__file__).parents[1] / "formats").glob("*/events.json.gz"))


def read(path):
    return gzip.decompress(path.read_bytes()).decode()


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_a_stored_changelog_and_database_open_whole(folder, kind, brokers, prefix, database, tmp_path):
    dump = read(folder / f"{kind}.sql.gz").replace("'stored'", f"'{prefix}'")
    if kind == "sqlite":
        with closing(sqlite3.connect(tmp_path / "rankings.sqlite")) as connection:
            connection.executescript(dump)
    else:
        with psycopg.connect(database) as connection:
            connection.execute(dump)
    events = json.loads(read(folder / "events.json.gz"))
    with Site(brokers, prefix, tmp_path, None if kind == "sqlite" else database, partitions=2) as site:
        site.create_topic("changelog", {"cleanup.policy": "compact"})
        producer = site.producer()
        for partition, key, value in json.loads(read(folder / "changelog.json.gz")):
            producer.produce(site.topic("changelog"), value and base64.b64decode(value), key, partition)
        assert producer.flush(30) == 0

        site.worker("--accept-gap")  # These are new topics.
        site.settles_on(Model(events).groups())

        later = list(random_events(random.Random(2), 600, threads=12, ending=0, erasing=0))
        site.send(later)
        site.settles_on(Model(events + later).groups())
