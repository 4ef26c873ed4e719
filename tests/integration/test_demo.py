"""`betarank demo`, as its user sees it."""

import json
import os
import re
import signal
import urllib.request

import psutil

from betarank.local.child import Child
from tests.integration.site import BETARANK, eventually


def test_the_demo_ranks_live_votes_and_leaves_nothing_after_ctrl_c(tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    variables = os.environ | {"TMPDIR": str(scratch), "BETARANK_DATABASE": f"sqlite:///{scratch}/real.sqlite"}
    demo = Child([BETARANK, "demo", "--no-open", "--seed", "1"], tmp_path / "demo.log", env=variables)

    def printed(pattern):
        if demo.poll() is not None:
            raise RuntimeError(demo.output())
        return re.findall(pattern, demo.output())

    def page(target="threads/best-first-language?depth=1"):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"{address}{target}", timeout=30) as answer:
            return json.load(answer)

    try:
        (address,) = eventually(lambda: printed(r"http://127\.0\.0\.1:\d+/"), 240)
        eventually(lambda: printed("rose|fell"))
        first = page()
        assert any(entry["replies"]["comments"] for entry in first["comments"])
        eventually(lambda: page()["comments"] != first["comments"])
        eventually(lambda: "name-the-office-cat" in str(page("threads")))
        newest = page("threads/name-the-office-cat?method=new")
        times = [entry["created"] for entry in newest["comments"]]
        assert (newest["total"], len(times), times) == (300, 100, sorted(times, reverse=True))
        family = psutil.Process(demo.pid).children(recursive=True)
    finally:
        status = demo.end(signal.SIGINT)
    assert (status, "Traceback" in demo.output(), len(family) >= 2) == (0, False, True), demo.output()
    eventually(lambda: not any(map(is_running, family)), 10)
    assert not list(scratch.iterdir())


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
