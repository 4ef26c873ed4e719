"""What the tests of outages, mistakes and security share."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from confluent_kafka import Producer

from tests import servers
from tests.integration.site import PATIENCE_S, Site

HOME = 1
"""Of two partitions, that of the threads "t" and "u"."""
# Cases at once. They mostly wait, for a worker's next look at the topics or at SQL.
CASES_AT_ONCE = 6


def upvotes(count, thread="t", comment="a"):
    """Anonymous, so that a loss or a repeat shows."""
    return [{"thread": thread, "comment": comment, "vote": 1}] * count


def counted(count):
    """The rankings after that many of `upvotes`."""
    return {("t", None): [("a", count, 0)]}


def forge(site, role, key, value):
    producer = Producer(site.client)
    producer.produce(site.topic(role), key=key, value=value, partition=HOME)
    assert not producer.flush(PATIENCE_S)


@contextmanager
def open_transaction(site, role):
    """Aborted on leaving."""
    producer = Producer(site.client | {"transactional.id": f"{site.prefix}-stranger"})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce(site.topic(role), key="head", value="never committed", partition=HOME)
    assert not producer.flush(PATIENCE_S)
    yield
    producer.abort_transaction()


def stop_message(worker):
    """Wait for a worker to stop with a message, and return that."""
    status, output = worker.wait(PATIENCE_S), worker.output()
    assert status == 1 and "Traceback" not in output, output
    last = output.splitlines()[-1]
    assert last.startswith("Error: "), output
    return last


def refusal(site, *flags):
    return stop_message(site.worker(*flags, ready=False))


def says(message, *parts):
    assert all(part in message for part in parts), message


def metrics(worker):
    """Each metric's sum over its labels."""
    sums = Counter()
    for line in worker.get("/metrics")[1].splitlines():
        if not line.startswith("#"):
            name, value = line.rsplit(" ", 1)
            sums[name.partition("{")[0]] += float(value)
    return sums


def side_by_side(request, brokers, postgres, tmp_path_factory):
    """A fixture that starts the module's selected cases, each on its own site, and gives their futures."""

    def run(case, folder):
        with (
            servers.fresh_prefix(brokers) as prefix,
            servers.fresh_database(postgres) as database,
            Site(brokers, prefix, folder, database, partitions=2) as site,
        ):
            try:
                case(site)
            except Exception as error:
                error.add_note("\n".join(worker.output() for worker in site.workers))
                raise

    tests = [test for test in request.session.items if getattr(test, "module", None) is request.module]
    cases = [test.callspec.params["case"] for test in tests if "case" in test.fixturenames]
    with ThreadPoolExecutor(CASES_AT_ONCE) as pool:
        yield {case: pool.submit(run, case, tmp_path_factory.mktemp("site")) for case in cases}
