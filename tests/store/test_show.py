"""`betarank show` on stored rows."""

import pytest

from tests.cli.running import betarank
from tests.store.rows import Row, put


@pytest.mark.parametrize("options", [["--format=table"], ["--format=csv", "--parent="], ["--format=json"]])
def test_a_closed_thread_is_said_to_be_beside_the_same_rows(store, url, options):
    rows = [Row("1000", created=2), Row("998", created=1)]
    put(store, rows)
    before = betarank("show", "t", "--database", url, *options)
    put(store, rows, closed=["t"])
    after = betarank("show", "t", "--database", url, *options)
    assert (before.stderr, after.exit_code, after.stdout) == ("", 0, before.stdout)
    assert "closed" in after.stderr and after.stdout.index("998") < after.stdout.index("1000")
