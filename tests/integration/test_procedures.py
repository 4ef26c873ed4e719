"""The manual's procedures: backups, a lost changelog, a move, growth and an upgrade."""

import json
import random
from collections import defaultdict

import pytest

from betarank.admin.backup_file import Backup
from tests import servers
from tests.chaos.trial import Trial
from tests.integration.operating import HOME, counted, metrics, refusal, says, side_by_side, upvotes
from tests.integration.site import Site, eventually
from tests.integration.test_stored_formats import FORMATS, NEW_TOPICS, goes_on_from, read
from tests.integration.test_stored_formats import restore as load_stored
from tests.reference_threads import Model, random_events


def history(seed):
    """With no versions, so that the result depends on the order."""
    events = random_events(random.Random(seed), 800, threads=20, ending=0, erasing=0)
    return [event | {"version": None} if "version" in event else event for event in events]


def assert_keys_stayed_and_versions_rose(site):
    places = defaultdict(list)
    for record in site.records("rankings"):
        null = dict(record.headers() or ()).get("betarank.version")
        places[record.key()].append((record.partition(), int(null or json.loads(record.value())["version"])))
    for key, seen in places.items():
        assert seen == sorted(set(seen)) and len(dict(seen)) == 1, (key, seen)


def verified(site):
    says(site.command("verify", "--database", site.database), "agree")


def killed_again_and_again(site, *words):
    """Each try gets further. Returns what the last one printed."""
    for tries in range(20):
        moment = ("before", "after")[tries % 2]
        output = site.command(*words, status=None, sabotage=[f"kill-{moment}-commit-{3 + 7 * tries}"])
        if "struck" not in output:
            assert tries > 1, output
            return output
        if tries == 1:
            says(refusal(site), "has not finished", f"`betarank {words[0]}")
            says(site.command("backup", site.folder / "half", status=1), "has not finished")
    raise AssertionError("it never ends")


def partitions_added_to_every_topic(site):
    worker, events = site.worker(), history(1)
    site.send(events)
    for role in ("votes", "forwarded", "changelog", "rankings", "rejected"):
        site.set_partitions(role, 5)
    events += [*history(2), {"type": "erase", "voter": "u1", "mode": "retract"}]
    site.send(events[800:-1])
    site.send(events[-1:], partition=4)
    site.send([b"junk"], partition=3)
    site.settles_on(Model(events).groups())
    assert [headers["betarank.partition"] for _, headers in site.rejected()] == ["3"]
    assert worker.stop() == 0 and "WARNING" not in worker.output().replace("WARNING rejected", "")
    site.set_partitions("votes", 7)
    site.send(later := history(3))
    site.worker()
    site.settles_on(Model(events + later).groups())
    verified(site)
    assert_keys_stayed_and_versions_rose(site)


def a_resize(site):
    """Votes wait in the old partitions and in the new, and the workers keep their local stores."""
    worker, events = site.worker(), history(1)
    site.send(events)
    site.settles_on(Model(events).groups())
    says(site.command("resize", 5, status=1), "stop the workers")
    assert worker.stop() == 0
    says(site.command("resize", 1, status=2), "restore it with --partitions 1")
    site.send(before := history(2))
    says(killed_again_and_again(site, "resize", 5), "from 2 to 5")
    says(site.command("resize", 5), "5 partitions already")
    assert [site.partitions_of(role) for role in ("votes", "rankings")] == [5, 2]
    site.send(after := history(3))
    site.partitions = 5
    worker = site.worker(data=worker.data)
    site.settles_on(Model(events + before + after).groups())
    verified(site)
    assert_keys_stayed_and_versions_rose(site)
    assert "filled anew" not in worker.output()


def a_lost_changelog_under_load(site):
    """Its partitions are backed up at different moments, while they forward to each other."""
    backup = site.folder / "backup"
    with Trial(site, 1.5, events_a_second=400) as trial:
        worker = trial.start()
        trial.wait_for_rankings()
        site.command("backup", backup, sabotage=["slow-copies"])
        with backup.open("rb") as file:
            stored = Backup(file, lambda _: None)
            assert list(stored.parcels()) and stored.summary.cut.votes[0].applied
        trial.wait_for_rankings()
        trial.kill(worker)
        with trial.going_back():
            site.delete_topic("changelog")
            says(refusal(site), "tallies were deleted", "betarank restore")
            says(site.command("restore", backup, "--from=start", status=2), "leave --from out")
            site.command("restore", backup, "--partitions=3")
        trial.start()
        trial.wait_for_rankings()
        trial.check()


def a_restore_takes_back_what_the_votes_never_show_again(site):
    worker, backup = site.worker(), site.folder / "backup"
    site.send(upvotes(3))
    site.settles_on(counted(3))
    site.command("backup", backup)
    says(site.command("restore", backup, status=1), "holds state", "nothing was restored")
    site.send(upvotes(1, "late"))
    site.settles_on(counted(3) | {("late", None): [("a", 1, 0)]})
    assert worker.stop() == 0
    site.send([{"type": "comment", "thread": "late", "comment": "a", "status": "hidden"}, *upvotes(1)])
    site.delete_topic("changelog")
    says(killed_again_and_again(site, "restore", backup, "--partitions=3"), "Restored 1 comments")
    site.partitions = 3
    site.worker()
    site.settles_on(counted(4))
    assert_keys_stayed_and_versions_rose(site)


def a_move_to_another_cluster(site):
    """The producers go first. A vote that was on its way between two partitions comes along."""
    worker, backup = site.worker(sabotage=["deaf-to-forwarded"]), site.folder / "backup"
    site.send(upvotes(2), partition=HOME)
    site.send(upvotes(1), partition=1 - HOME)
    eventually(lambda: metrics(worker)["betarank_forwards_total"] == 1)
    site.settles_on(counted(2))
    assert worker.stop() == 0
    site.command("backup", backup)
    site.command("resize", 3)  # It carries that vote along too.
    worker = site.worker("--partitions=3")
    site.settles_on(counted(3))
    assert worker.stop() == 0

    (folder := site.folder / "new").mkdir()
    with servers.kafka_cluster() as (node,), Site(node.address, site.prefix, folder, site.database, 1) as new:
        new.send(upvotes(4))
        (cut := folder / "cut").write_bytes(backup.read_bytes()[:-1])
        says(new.command("restore", cut, "--from=start", status=2), "cut short or damaged")
        says(new.command("restore", backup, status=2), "--from start, end or a time")
        assert new.topic("changelog") not in new.admin.list_topics(timeout=30).topics
        new.command("restore", backup, "--from=start", "--partitions=1")
        new.worker()
        new.settles_on(counted(7))
        assert new.rankings()["t", None]["version"] > site.rankings()["t", None]["version"]


def an_upgrade_and_all_three(site):
    """Format 1 gave each partition its own key, so voters and erasures must travel with their threads."""
    events, backup = load_stored(site, FORMATS / "1"), site.folder / "backup"
    for role in ("votes", "changelog"):  # This stopped release 0.1.0 for good.
        site.set_partitions(role, 4)
    worker = site.worker(NEW_TOPICS)
    site.settles_on(Model(events).groups())
    assert worker.stop() == 0
    site.command("resize", 3)
    site.command("backup", backup)
    site.delete_topic("changelog")
    site.command("restore", backup, "--partitions=2")
    site.worker()
    events = goes_on_from(site, events)
    site.send(erasure := [{"type": "erase", "voter": "u5", "mode": "retract"}])
    site.settles_on(Model(events + erasure).groups())
    verified(site)


def a_backup_before_an_upgrade(site):
    events, backup = load_stored(site, FORMATS / "1"), site.folder / "backup"
    site.create_topic("forwarded")
    before = site.changelog()
    site.command("backup", backup, NEW_TOPICS)
    assert site.changelog() == before
    site.delete_topic("changelog")
    site.command("restore", backup)
    site.worker()
    goes_on_from(site, events)


def a_stored_backup(site):
    folder = FORMATS / "backup-1"
    site.command("restore", folder / "backup", "--partitions=3")
    site.worker("--partitions=3")
    goes_on_from(site, json.loads(read(folder / "sent.json.gz")))


outcomes = pytest.fixture(side_by_side, scope="module", name="outcomes")


@pytest.mark.parametrize(
    "case",
    [
        a_resize,
        a_restore_takes_back_what_the_votes_never_show_again,
        a_lost_changelog_under_load,
        a_move_to_another_cluster,
        an_upgrade_and_all_three,
        a_backup_before_an_upgrade,
        partitions_added_to_every_topic,
        a_stored_backup,
    ],
)
def test_every_vote_counts_once_after(case, outcomes):
    outcomes[case].result()
