"""Each vote counts once, whatever strikes at each durable step. tests/chaos has the long form."""

import signal
import time

import pytest

from tests.chaos.trial import Trial, assignment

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


def supersede(trial, zombie, pauses=1):
    """Wait for a worker to pause itself, and for another to get well ahead in the topic and in SQL."""
    trial.wait(lambda: len(strikes(zombie)) == pauses)
    heir = trial.start()
    trial.wait_for_rankings()
    time.sleep(0.5)
    return heir


def test_a_crash_before_or_after_each_step_loses_and_repeats_nothing(trial):
    steps = ("fence", "produce", "commit", "sql")
    faults = [f"kill-{moment}-{step}" for step in steps for moment in ("before", "after")]
    doomed = [trial.start(fault) for fault in faults]
    trial.wait(lambda: all(worker.poll() is not None for worker in doomed))
    assert [strikes(worker) for worker in doomed] == [[fault] for fault in faults]
    trial.start()
    trial.check()


def test_a_worker_outlives_a_failure_or_a_lost_reply_at_each_step(trial):
    steps = ("fence", "produce", "commit", "sql")
    faults = [f"fail-{moment}-{step}" for step in steps for moment in ("before", "after")]
    worker = trial.start(*faults)
    trial.wait(lambda: strikes(worker) == faults)
    trial.check()


@one_partition
def test_a_zombie_changes_neither_the_topic_nor_sql(trial):
    zombie = trial.start("pause-before-commit", "pause-before-sql")
    heir = supersede(trial, zombie)
    zombie.send_signal(signal.SIGCONT)
    trial.wait(lambda: "starts again" in zombie.output() or assignment(zombie) == [set(), {"0"}])
    trial.stop(heir)
    supersede(trial, zombie, pauses=2)
    truth = trial.end_load()
    zombie.send_signal(signal.SIGCONT)
    trial.check()
    assert truth.records


@one_partition
@pytest.mark.parametrize(
    ("faults", "objection"),
    [
        (("without-fence", "pause-before-commit"), "the version of"),
        (("without-mark", "pause-before-sql"), "SQL showed"),
    ],
    ids=["fence", "mark"],
)
def test_the_checker_objects_to_a_zombie_once_a_guard_is_removed(trial, faults, objection):
    zombie = trial.start(*faults)
    supersede(trial, zombie)
    truth = trial.end_load()
    assert not trial.objections(truth)
    trial.running.remove(zombie)
    zombie.send_signal(signal.SIGCONT)
    trial.wait(lambda: any(found.startswith(objection) for found in trial.objections(truth)))


def test_votes_stay_exact_as_standbys_take_over_and_through_a_start_from_nothing(trial):
    workers = [trial.start(), trial.start()]
    for _ in range(2):
        trial.wait(lambda: all(all(assignment(worker)) for worker in workers))
        trial.wait_for_rankings()
        trial.kill(workers.pop(0))
        trial.wait(lambda: assignment(workers[0])[0] == {"0", "1"})
        trial.wait_for_rankings()
        workers.append(trial.start())
    trial.kill(workers[0])
    trial.check()
