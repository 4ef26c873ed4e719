"""A site under load and under watch, with workers to be harmed."""

import re
import signal
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

from tests.chaos.checker import Truth, fallen_versions
from tests.chaos.load import LASTING_THREADS, Load
from tests.chaos.readers import SqlReader, TopicReader
from tests.integration.operating import metrics
from tests.integration.site import BETARANK, Worker, eventually


class Trial(ExitStack):
    def __init__(self, site, session_timeout, seed=0, events_a_second=1000, database=None):
        """`database` is the workers' way to the site's database, if they have another."""
        super().__init__()
        self.site, self.session_timeout = site, session_timeout
        self._flags = ["--brokers", site.brokers, "--prefix", site.prefix]
        self._flags += ["--database", database or site.database]
        self.bombs = []
        """The partition and the first and last offset of each batch that is too large."""
        self.restores = 0
        self.started, self.running = [], []
        """Every worker so far, and those that have no reason to exit."""
        site.create_topic("rankings", {"cleanup.policy": "compact"})
        self.load, self.topic, self.sql = (
            Load(site, seed, events_a_second),
            TopicReader(site),
            SqlReader(site),
        )
        self._threads, self._tasks = self.enter_context(ThreadPoolExecutor(3)), []
        self._load_over, self._over = threading.Event(), threading.Event()
        for job, stop in (
            (self.load, self._load_over),
            (self.topic, self._over),
            (self.sql, self._over),
        ):
            self._tasks.append(self._threads.submit(job.run, stop))
            self.callback(stop.set)

    def start(self, *sabotage, data=None):
        """A worker, by default with an empty data folder. See sabotage.py for what can be done to it."""
        name = self.site.folder / f"worker{len(self.started)}"
        flags = [*self._flags, "--session-timeout", self.session_timeout]
        worker = Worker(flags, data or name, name.with_suffix(".log"), ["squeezed-cache", *sabotage])
        self.callback(worker.end, signal.SIGKILL)
        self.started.append(worker)
        if not any(fault.startswith("kill") for fault in sabotage):
            self.running.append(worker)
        return worker

    def kill(self, worker):
        self._end(worker, signal.SIGKILL, -signal.SIGKILL)

    def stop(self, worker):
        self._end(worker, signal.SIGTERM, 0)

    @contextmanager
    def going_back(self):
        """Around a restore. Afterwards readers see tallies go back, and bad records are rejected again."""
        yield
        self.restores += 1
        for reader in (self.topic, self.sql):
            for comment, states in list(reader.seen.items()):
                reader.restores[comment].append(len(states))

    def wait(self, check):
        """As `eventually`, but a worker that exits by itself ends the wait."""

        def watched():
            for task in self._tasks:
                if task.done():
                    task.result()
            for worker in self.running:
                if worker.poll() is not None:
                    raise RuntimeError(f"{worker.log} exited by itself:\n{worker.output()[-3000:]}")
            return check()

        return eventually(watched)

    def wait_for_rankings(self):
        """Until every partition has committed a ranking from now on. Returns the seconds that it took."""
        start = time.time()
        self.wait(lambda: min(self.topic.published_at) > start)
        return time.time() - start

    def wait_for_loads(self):
        """Until threads have left memory and returned, about ten times each."""

        def loads():
            return sum(metrics(worker)["betarank_loads_total"] for worker in self.running)

        before = loads()
        self.wait(lambda: loads() > before + 10 * LASTING_THREADS)

    def end_load(self):
        """Returns the truth about all that was sent."""
        self._load_over.set()
        self._tasks[0].result()
        return Truth(self.site.records("votes"), self.bombs)

    def objections(self, truth):
        return [*fallen_versions(self.topic), *truth.objections(self.topic), *truth.objections(self.sql)]

    def check(self):
        """End the load and hold everything to the votes topic."""
        site, truth = self.site, self.end_load()
        groups = truth.model.groups()
        states = {
            (thread, row[0]): (parent, *row[1:]) for (thread, parent), rows in groups.items() for row in rows
        }

        def converged():
            for reader in (self.topic, self.sql):
                stale = [key for key, state in states.items() if reader.seen[key][-1:] != [state]]
                assert not stale, f"{reader.name} stays wrong on {len(stale)} comments, such as {stale[0]}"
            assert site.in_sql() == groups, "SQL differs from the votes topic"
            assert site.in_topic() == groups, "the rankings topic differs from the votes topic"
            places = Counter(_place(dict(record.headers())) for record in site.records("rejected"))
            assert sorted(places) == sorted(truth.rejected), "other records were rejected than the bad ones"
            assert max(places.values(), default=0) <= 1 + self.restores, "a record was rejected too often"

        try:
            self.wait(converged)
        finally:
            assert not (objections := self.objections(truth)), "\n".join(objections[:20])
        subprocess.run([BETARANK, "verify", *self._flags], check=True, stdout=subprocess.DEVNULL)
        for worker in self.started:
            assert "Traceback" not in worker.output(), f"{worker.log} has a traceback"
        return truth

    def _end(self, worker, how, status):
        self.running.remove(worker)
        assert worker.end(how) == status, f"{worker.log} ended with status {worker.returncode}"


def _place(headers):
    """The partition and the first and last offset that a rejected record stands for."""
    last = "last-offset" if headers["betarank.reason"] == b"batch-too-large" else "offset"
    return tuple(int(headers[f"betarank.{name}"]) for name in ("partition", "offset", last))


def assignment(worker):
    """The partitions that it was last told to lead, and to be a standby for."""
    told = re.findall(r"assigned partitions \[(.*)\], and \[(.*)\]", worker.output()) or [("", "")]
    return [set(re.findall(r"\d+", numbers)) for numbers in told[-1]]
