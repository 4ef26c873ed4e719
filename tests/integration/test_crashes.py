"""Each vote counts once, whatever strikes at each durable step. tests/chaos has the long form."""

import signal

import psycopg
import pytest

from tests.chaos.trial import Trial, assignment
from tests.integration.site import PATIENCE_S

SESSION_SECONDS = 1.5


@pytest.fixture
def trial(site, request):
    site.partitions = getattr(request, "param", 2)
    with Trial(site, SESSION_SECONDS) as trial:
        yield trial
    for worker in trial.started:
        print(f"--- {worker.log.name} ---\n{worker.output()}")


one_partition = pytest.mark.parametrize("trial", [1], indirect=True)


def strikes(worker):
    return [line.split()[1] for line in worker.output().splitlines() if line.startswith("struck: ")]


def zombie(trial, *faults):
    """A worker that has paused itself."""
    worker = trial.start(*faults)
    trial.wait(lambda: strikes(worker))
    return worker


def supersede(trial):
    """Let a new worker get well ahead. Then end it and the load, which could hide what a zombie writes."""
    heir = trial.start()
    trial.wait_for_rankings()
    reads = trial.sql.reads
    trial.wait(lambda: trial.sql.reads > reads + 5)
    trial.kill(heir)
    return trial.end_load()


def test_a_crash_before_or_after_each_step_loses_and_repeats_nothing(trial):
    steps = ("fence", "produce", "commit", "sql")
    faults = [f"kill-{moment}-{step}" for step in steps for moment in ("before", "after")]
    doomed = [trial.start(fault, data=trial.site.folder) for fault in faults]  # They inherit stores.
    trial.wait(lambda: all(worker.poll() is not None for worker in doomed))
    assert [strikes(worker) for worker in doomed] == [[fault] for fault in faults]
    trial.start(data=trial.site.folder)
    trial.wait_for_loads()
    trial.check()


def test_a_worker_outlives_a_failure_or_a_lost_reply_at_each_step(trial):
    steps = ("fence", "produce", "commit", "sql")
    faults = [f"fail-{moment}-{step}" for step in steps for moment in ("before", "after")]
    worker = trial.start(*faults)
    trial.wait(lambda: strikes(worker) == faults)
    trial.check()


@one_partition
@pytest.mark.parametrize(("harm", "error"), [("assert", "AssertionError"), ("oserror", "Error")])
def test_a_bug_in_a_lease_ends_the_worker_and_is_not_retried(trial, harm, error):
    worker = trial.start(f"{harm}-before-commit")
    assert worker.wait(PATIENCE_S) == 1
    assert worker.output().splitlines()[-1] == f"{error}: sabotage" and "starts again" not in worker.output()


@one_partition
def test_zombies_change_neither_the_topic_nor_sql(trial):
    zombies = [zombie(trial, "pause-before-produce"), zombie(trial, "pause-before-sql")]
    supersede(trial)
    for worker in zombies:
        worker.send_signal(signal.SIGCONT)
    trial.wait(lambda: all("assigned" in worker.output().split("struck")[1] for worker in zombies))
    trial.check()


@one_partition
@pytest.mark.parametrize(
    ("faults", "objection"),
    [
        (("without-fence", "pause-before-produce"), "the version of"),
        (("without-mark", "pause-before-sql", "pause-after-sql"), "SQL showed"),
    ],
    ids=["fence", "mark"],
)
def test_the_checker_objects_to_a_zombie_once_a_guard_is_removed(trial, faults, objection):
    worker, truth = zombie(trial, *faults), supersede(trial)
    assert not trial.objections(truth)
    trial.running.remove(worker)
    worker.send_signal(signal.SIGCONT)
    trial.wait(lambda: any(found.startswith(objection) for found in trial.objections(truth)))


def test_votes_stay_exact_as_standbys_take_over_and_through_a_start_from_nothing(trial):
    trial.start()
    for _ in range(2):
        trial.start()
        trial.wait(lambda: all(all(assignment(worker)) for worker in trial.running))
        trial.wait_for_rankings()
        trial.kill(trial.running[0])
        trial.wait_for_rankings()
    trial.kill(trial.running[0])
    misled = trial.start("deposed-leader")
    trial.wait(lambda: "goes on after offset" in misled.output())
    trial.check()


@pytest.mark.parametrize("trial", [8], indirect=True)
def test_rankings_flow_while_every_partition_waits_for_a_lock_in_sql(trial):
    worker = trial.start()
    trial.wait_for_rankings()
    with psycopg.connect(trial.site.database) as connection:
        connection.execute("lock betarank_marks")
        for _ in range(5):
            trial.wait_for_rankings()
    assert "SQL fails" not in worker.output()  # So no wait had to time out first.
