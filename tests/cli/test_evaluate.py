import itertools
import json
import math
import random
import re
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from betarank import rank
from betarank.order.methods import METHODS
from tests.cli.running import betarank, rows_of
from tests.files.test_intervals import made_up_log


def tallies(votes):
    last = {(comment, voter): vote for _, comment, voter, vote, _ in votes}
    cast = {comment: [vote for (c, _), vote in last.items() if c == comment] for comment, _ in last}
    return {comment: (votes.count(1), votes.count(-1)) for comment, votes in cast.items()}


def score(log, method, early_share):
    agreed = pairs = 0
    for thread in {vote[0] for vote in log}:
        votes = sorted((vote for vote in log if vote[0] == thread), key=lambda vote: vote[4])
        cut = math.ceil(early_share * len(votes))
        early = tallies(votes[:cut])
        later = {c: Fraction(up, up + down) for c, (up, down) in tallies(votes[cut:]).items() if up + down}
        for a, b in itertools.combinations(rank(early, method=method, seed=0), 2):
            if a in later and b in later and early[a] != early[b] and later[a] != later[b]:
                agreed, pairs = agreed + (later[a] > later[b]), pairs + 1
    return [str(agreed), str(pairs)]


@pytest.mark.parametrize("early", [0.1, 0.5])
def test_scores_equal_a_count_over_every_pair(tmp_path, early):
    draw = random.Random(early)
    log = [
        (
            draw.choice("xxy"),
            f"c{draw.randrange(25)}",
            draw.randrange(30),
            draw.choice([1, 1, 0, -1]),
            version,
        )
        for version in draw.sample(range(10**6), 700)
    ]
    lines = ["thread,comment,voter,vote,version", *(",".join(map(str, vote)) for vote in log)]
    (tmp_path / "log.csv").write_text("\n".join(lines))
    rows = rows_of("evaluate", tmp_path / "log.csv", "--early", early)
    assert {row[0]: row[1:3] for row in rows} == {method: score(log, method, early) for method in METHODS}


def test_several_priors_are_each_scored_as_if_given_alone(tmp_path):
    draw, log = random.Random(1), tmp_path / "log.csv"
    log.write_text(
        "comment,vote\n" + "".join(f"c{draw.randrange(40)},{draw.choice([1, -1])}\n" for _ in range(300))
    )
    alone = {prior: rows_of("evaluate", log, "--prior", prior) for prior in ("1,1", "9,2")}
    assert sorted(alone["1,1"]) != sorted(alone["9,2"])
    together = rows_of("evaluate", log, "--prior=1,1", "--prior=9,2", "--prior=1,1")
    assert sorted(row[:7] for row in together) == sorted(
        [method, prior, *score[:5]] for prior, rows in alone.items() for method, *score in rows
    )
    assert "--prior must be two whole numbers" in betarank("evaluate", log, "--prior=1", "--prior=1,1").stderr


def test_by_default_a_table_also_compares_priors_and_programs_get_one_row_for_each_method(tmp_path):
    (log := tmp_path / "log.csv").write_text(made_up_log(np.random.default_rng(0), [5] * 1500))
    result = betarank("evaluate", log, "--format=json", BETARANK_PRIOR="2,1")
    rows = json.loads(result.stdout)
    assert sorted(row["method"] for row in rows) == sorted(METHODS)
    assert list(rows[0])[:4] == ["method", "agreed", "pairs", "percent"]
    assert rows == json.loads(betarank("evaluate", log, "--format=json", "--prior=2,1").stdout)

    summary, _, priors = betarank("evaluate", log, BETARANK_PRIOR="2,1").stdout.split("\n\n")
    assert summary + "\n" == result.stderr and re.search(r"resampling 1,4\d\d threads\.", summary)
    assert sorted(line.split()[1] for line in priors.splitlines()[1:]) == ["1,1", "1,4", "2,1", "4,1", "4,4"]
    verdicts = {row["method"]: row["verdict"] for row in rows}
    assert verdicts["net"] == "worse" and verdicts["pairwise"] != "worse"
    assert re.search("It is better than .*net", summary)


def test_it_says_when_the_votes_cannot_tell(tmp_path):
    (log := tmp_path / "log.csv").write_text(made_up_log(np.random.default_rng(0), [20]))
    said = betarank("evaluate", log).stdout
    assert "comments, as too few threads" in said and "can't tell any from" in said and "worse" not in said

    log.write_text("comment,vote\na,1\nb,-1\na,1\nb,-1\n")
    assert betarank("evaluate", log).stdout.startswith("These votes can't tell the methods apart: 1 pair ")
    assert rows_of("evaluate", log)[0][3:6] == ["100.0", "0.0", "100.0"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("comment,up,down\na,1,0", "needs a log of votes"),
        ("comment,vote\na,1\nb,1", "no two sibling comments"),
    ],
)
def test_a_file_with_nothing_to_score_is_refused(tmp_path, content, cause):
    (tmp_path / "log.csv").write_text(content)
    result = betarank("evaluate", tmp_path / "log.csv")
    assert result.exit_code == 2 and cause in result.stderr


def test_the_manual_has_todays_results_on_the_polis_logs(data):
    columns, table = "--columns=comment=comment-id,voter=voter-id,version=timestamp", ""
    for folder in sorted((data / "polis").iterdir()):
        rows = {row[0]: row for row in rows_of("evaluate", folder / "votes.csv", columns)}
        percents = " | ".join(f"{100 * int(rows[m][1]) / int(rows[m][2]):.1f}" for m in METHODS)
        table += f"| {folder.name} | {int(rows['net'][2]):,} | {percents} |\n"
    assert table in (Path(__file__).parents[2] / "docs/commands.md").read_text().replace("**", ""), table
