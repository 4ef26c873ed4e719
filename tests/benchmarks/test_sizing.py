from benchmarks import sizing


def test_a_small_run_gives_figures_that_fit_together(monkeypatch):
    monkeypatch.setattr(sizing, "BATCH_VOTES", 3000)
    figures = sizing.measure("aged", votes=10_000, seed=1)
    assert 9000 < figures["votes"] <= 10_000 and 0 < figures["comments"] < figures["votes"]
    assert 0 < figures["compacted_changelog_per_vote"] < figures["changelog_per_steady_vote"]
    assert 0 < figures["wal_per_vote_of_backlog"] < figures["wal_per_steady_vote"]
    assert 0 < figures["compacted_changelog_per_comment"] < figures["sql_per_comment"]
