"""What any released version stored opens whole: tallies, voters, versions, statuses and erasures."""

import base64
import gzip
import json
import random
import signal
import sqlite3
from contextlib import closing
from functools import partial
from itertools import cycle
from pathlib import Path

import psycopg
import pytest

from betarank.state.record_keys import FORMAT_1
from tests.integration.operating import HOME, refusal, says, side_by_side
from tests.integration.site import eventually
from tests.reference_threads import Model, random_events

FORMATS = Path(__file__).parents[1] / "formats"
FOLDERS = sorted(path.parent for path in FORMATS.glob("*/events.json.gz"))
NEW_TOPICS = "--accept-gap"


def read(path):
    return gzip.decompress(path.read_bytes()).decode()


def restore(site, folder, kind="postgresql", without=None):
    """Fill the site's database and changelog. Returns the events that they stand for."""
    dump = read(folder / f"{kind}.sql.gz").replace("'stored'", f"'{site.prefix}'")
    if kind == "sqlite":
        site.database = f"sqlite:///{site.folder / 'rankings.sqlite'}"
        with closing(sqlite3.connect(site.folder / "rankings.sqlite")) as connection:
            connection.executescript(dump)
    else:
        with psycopg.connect(site.database) as connection:
            connection.execute(dump)
    site.create_topic("changelog", {"cleanup.policy": "compact"})
    producer = site.producer()
    for partition, key, value in json.loads(read(folder / "changelog.json.gz")):
        if (partition, key) != without:
            producer.produce(site.topic("changelog"), value and base64.b64decode(value), key, partition)
    assert producer.flush(30) == 0
    return json.loads(read(folder / "events.json.gz"))


def goes_on_from(site, events):
    """The later events have the same voters, and among them those who were erased."""
    site.settles_on(Model(events).groups())
    later = list(random_events(random.Random(2), 600, threads=12, ending=0, erasing=0, undoing=0.03))
    assert Model(events).erased <= {event.get("voter") for event in later}
    site.send(later)
    site.settles_on(Model(events + later).groups())
    return events + later


def opens_whole(folder, kind, site):
    events = restore(site, folder, kind)
    site.worker(NEW_TOPICS)
    goes_on_from(site, events)


def a_conversion_that_is_killed_again_and_again(site):
    def progress():
        heads = (json.loads(value) for (_, key), value in site.changelog().items() if key == b"head")
        return [head.get("migration", {"converted": 0}) for head in heads]

    events, stages = restore(site, FORMATS / "1"), []
    for fault in cycle(["kill-after-commit", "kill-before-commit"]):
        options = {"data": site.folder / "data", "sabotage": ["small-steps", fault], "ready": False}
        worker = site.worker(NEW_TOPICS, "--session-timeout=1.5", **options)
        eventually(lambda worker=worker: worker.poll() is not None or not any(progress()))
        if not any(found := progress()):
            break
        assert worker.returncode == -signal.SIGKILL
        stages += [each["converted"] for each in found if each]
    assert None in stages and len(set(stages)) > 3, stages  # Among the rows, and among the deletions.
    worker.crash()
    site.worker()
    goes_on_from(site, events)
    assert not [key for (_, key), value in site.changelog().items() if value and FORMAT_1.fullmatch(key)]


def a_missing_record_of_format_1(key, site):
    """The partition stays as it was, so the record can be put back."""
    restore(site, FORMATS / "1", without=(HOME, key))
    before = site.changelog()
    says(refusal(site, NEW_TOPICS), f"{site.topic('changelog')}[{HOME}]", f"{key!r} is missing")
    assert all(before.get(at) == value for at, value in site.changelog().items() if at[0] == HOME)
    assert HOME not in {record.partition() for record in site.records("rankings")}


CASES = {"killed-conversion": a_conversion_that_is_killed_again_and_again}
CASES |= {
    f"{kind}-{folder.name}": partial(opens_whole, folder, kind)
    for folder in FOLDERS
    for kind in ("sqlite", "postgresql")
}
CASES |= {
    f"without-{key}": partial(a_missing_record_of_format_1, key)
    for key in ("votes/2", "comments/1", "threads/0", "erased/0", "position", "head")
}

outcomes = pytest.fixture(side_by_side, scope="module", name="outcomes")


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_what_was_stored_opens_whole_or_not_at_all(case, outcomes):
    outcomes[case].result()
