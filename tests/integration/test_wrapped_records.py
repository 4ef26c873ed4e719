"""A connector that writes straight to the votes topic is told what to do instead."""

from tests.events.bad_records import GOOD
from tests.integration.site import eventually


def test_the_rejects_name_the_bridge_and_the_first_of_each_reason_is_logged(site):
    site.partitions = 1
    worker = site.worker()
    site.send([b'{"schema":{},"payload":%b}' % GOOD, b"\0\0\0\0\1" + GOOD] * 2)
    eventually(lambda: len(site.rejected()) == 4)
    assert all("`betarank bridge`" in headers["betarank.message"] for _, headers in site.rejected())
    assert worker.stop() == 0
    logged = [line for line in worker.output().splitlines() if "WARNING rejected" in line]
    assert (
        len(logged) == 2 and "offset 0 as bad-field" in worker.output() and "1 as bad-json" in worker.output()
    )
