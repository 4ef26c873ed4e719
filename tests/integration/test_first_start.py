"""A worker that has to compile its kernels stays within the least --memory.

BETARANK_TEST_NEW_KERNELS names an empty folder in which to leave the kernels, for other tests to use.
"""

import os
import sys

import psutil
import pytest

from betarank.order.methods import METHODS
from betarank.settings import MEMORY_MIN
from tests.integration.floods import status_bytes
from tests.integration.site import PATIENCE_S, eventually

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")

EVENTS = [
    *({"type": "counts", "thread": "t", "comment": f"c{n}", "up": n * n, "down": n} for n in range(40)),
    {"type": "comment", "thread": "t", "comment": "reply", "parent": "c1"},
    {"thread": "t", "comment": "reply", "vote": 1, "voter": "v"},
    b"junk",
]


def test_a_first_start_fits_and_leaves_no_kernel_for_later(site):
    def ready():
        family = [worker, *psutil.Process(worker.pid).children()]
        held.append(sum(status_bytes(each.pid, "RssAnon") for each in family))
        return worker.get("/readyz")[0] == 200

    kernels = os.environ.get("BETARANK_TEST_NEW_KERNELS", str(site.folder / "kernels"))
    variables = {"NUMBA_CACHE_DIR": kernels, "NUMBA_DEBUG_CACHE": "1"}
    worker, held = site.worker(ready=False, env=os.environ | variables | {"PYTHONUNBUFFERED": "1"}), []
    eventually(ready, 2 * PATIENCE_S)
    assert "compiling the kernels" in worker.output()
    assert max(held) < 0.85 * MEMORY_MIN
    assert held[-1] < 160 * 2**20  # It would be 100 MiB more if this process had compiled.

    site.send(EVENTS)
    eventually(lambda: len(site.in_sql()) == 2 and len(site.rejected()) == 1)
    for method in METHODS:
        assert worker.get(f"/threads/t?method={method}&depth=1&explain=true")[0] == 200
    warming_up, _, serving = worker.output().partition("serving http")
    assert "[cache] data loaded" in warming_up and "[cache]" not in serving
