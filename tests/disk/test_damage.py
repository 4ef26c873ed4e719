"""Whatever happens to a store's file, no read gives a wrong value, and no missing record passes the audit."""

import json
import subprocess
import sys

import pytest

from tests.disk.damage import HARMS
from tests.manual import ROOT

TRIALS = 25
# No checksum covers LMDB's own headers. After a crash, the crash note has the next start drop the store. A
# header can also hide whole records, which only the audit at each recovery finds.
IF_A_HEADER_IS_HIT = {"SIGSEGV", "SIGBUS", "SIGABRT", "SIGFPE", "missed until the audit"}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    command = [sys.executable, "-m", "tests.disk.damage", tmp_path_factory.mktemp("state"), str(TRIALS)]
    return json.loads(subprocess.check_output(command, cwd=ROOT))


@pytest.mark.parametrize("harm", [harm.__name__ for harm in HARMS])
def test_every_read_is_right_or_refused_in_a_file_that_is(harm, outcomes):
    others = IF_A_HEADER_IS_HIT if harm not in ("cut_short", "flipped_in_a_key") else set()
    assert {"damaged"} <= outcomes[harm].keys() <= {"right", "damaged", *others}
