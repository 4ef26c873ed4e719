import signal
import subprocess
import sys

import psutil

from betarank.local.child import Child
from tests.integration.site import eventually

PARENT = """
import pathlib, sys, time
from betarank.local.child import Child
child = Child(["sleep", "60"], pathlib.Path(sys.argv[1]))
print(child.pid, flush=True)
time.sleep(60)
"""


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_child_ends_with_a_parent_that_was_killed(tmp_path):
    with subprocess.Popen([sys.executable, "-c", PARENT, tmp_path / "log"], stdout=subprocess.PIPE) as parent:
        child = psutil.Process(int(parent.stdout.readline()))
        assert not has_ended(child)
        parent.kill()
    eventually(lambda: has_ended(child), patience_s=20)


def test_a_child_that_ignores_the_signal_is_killed(tmp_path):
    log = tmp_path / "log"
    log.write_text("from an earlier child\n")
    child = Child(["sh", "-c", "trap '' TERM; echo deaf; exec sleep 60"], log)
    eventually(lambda: child.output() == "deaf\n")
    assert child.end(signal.SIGTERM, timeout_seconds=0.1) == -signal.SIGKILL
