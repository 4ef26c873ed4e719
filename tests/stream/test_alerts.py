"""The alert rules, run by Prometheus' own tool."""

import re
import subprocess

import pytest

from tests.manual import ROOT

FOLDER = ROOT / "examples/prometheus"
# Each file of rules, with the page that lists them.
PAGES = {"alerts": "docs/monitoring.md", "bridge-alerts": "docs/bridge.md"}


@pytest.mark.parametrize("name", PAGES)
def test_the_rules_pass_their_unit_tests(name, program):
    subprocess.run([program("promtool"), "test", "rules", f"{name}.test.yml"], cwd=FOLDER, check=True)


@pytest.mark.parametrize("name", PAGES)
def test_every_alert_fires_in_a_test_and_is_in_the_manual(name):
    rules, tests, manual = (
        set(re.findall(r"Betarank[A-Z]\w+", path.read_text()))
        for path in (FOLDER / f"{name}.yml", FOLDER / f"{name}.test.yml", ROOT / PAGES[name])
    )
    assert rules == tests == manual
