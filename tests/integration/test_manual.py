"""The manual's commands run as typed, but against the test's own servers."""

import subprocess

from tests.integration.site import BETARANK, eventually
from tests.manual import ROOT, blocks, commands


def test_the_readme_walk_through_and_the_examples_of_each_command(sqlite_site, tmp_path):
    site, readme = sqlite_site, [ROOT / "README.md"]
    (tmp_path / "votes.csv").write_text(blocks("csv", readme)[0])
    kafka, sql = ["--brokers", site.brokers, "--prefix", site.prefix], ["--database", site.database]
    ours = {"send": kafka, "erase": kafka, "show": sql, "verify": kafka + sql, "rank": []}

    def run(*arguments):
        command = [BETARANK, *arguments, *ours[arguments[0]]]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    refused = run("erase", "u7", "--mode", "retract")
    assert (refused.returncode, "does not exist" in refused.stderr) == (1, True)
    site.worker()
    for arguments in commands([*readme, ROOT / "docs/commands.md"]):
        if arguments[0] in ours and "--query" not in arguments:  # test_debezium.py has a site to ask.
            done = run(*arguments)
            assert done.returncode == 0, done.stderr
        if arguments[0] == "send":
            eventually(site.in_sql)

    site.settles_on({("t1", None): [("c2", 2, 0), ("c1", 1, 1)]})
