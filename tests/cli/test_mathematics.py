"""`compare`, `cycles` and `coin`."""

import pytest
from click.testing import CliRunner

from betarank.cli import main


def run(line, *more):
    return CliRunner().invoke(main, [*line.split(), *more], catch_exceptions=False)


def test_compare_gives_the_chance_the_verdict_and_each_method():
    headline, verdict, _, _, *table = run("compare 4,0 (24,3)").stdout.splitlines()
    assert headline == "P((4,0) beats (24,3)) = 0.499633431085 = 1363/2728"
    assert verdict == "(24,3) beats (4,0)."
    assert dict(row.split(maxsplit=1) for row in table) == {
        "pairwise": "(24,3)",
        "wilson": "(24,3)",
        "average": "(4,0)",
        "net": "(24,3)",
        "thompson": "(4,0) in 50.0% of views",
        "expected-rank": "(24,3)",
    }


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("compare 5,0 13,1", "= 0.5 = 1/2\n(5,0) and (13,1) tie."),
        ("compare 2,1 2,1", "the lower id"),
        ("compare 1,0 70,30", "\n(1,0) beats (70,30)."),
        ("compare 1,0 70,30 --prior 3,3", "\n(70,30) beats (1,0)."),
        ("compare 1,0 0,1 --prior .5,1/2", "= 0.9052847345694\n(1,0) beats (0,1)."),  # 1/2 + 4 / pi^2
        ("compare 1000000000000,1 999999999999,1", "\n(1000000000000,1) beats"),
        ("cycles --max-votes 80", "No cycles"),
        ("cycles --max-votes 81", "(4,0) > (71,10) > (24,3) > (4,0)   0.500002395138"),
        ("coin --heads 5 --flips 7", "25/49 = 0.5102, bet on (strategy f_5)"),
        ("coin --heads 5 --flips 7", "7/15 = 0.4667, bet against (strategy f_6)"),
        ("coin --heads 17 --flips 24 --prior 0.5,0.5", "259/520 = 0.4981, bet against"),
        ("coin --heads 1 --flips 1", "1/2 = 0.5000, an even bet"),
    ],
)
def test_answers(line, said):
    result = run(line)
    assert result.exit_code == 0
    assert said in result.stdout


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("compare -1,0 1,1", "a tally is"),
        ("compare 5 1,1", "a tally is"),
        ("compare 1.5,0 1,1", "a tally is"),
        ("compare 1000000000001,0 1,1", "from 0 to 1,000,000,000,000"),
        ("compare 1,0 1,1 --prior 0,1", "two positive numbers"),
        ("compare 1,0 1,1 --prior 1/0,1", "two positive numbers"),
        ("compare 1,0 1,1 --prior 1e999,1", "two positive numbers"),
        ("compare 1,0 1,1 --plot chart.txt", ".png"),
        ("cycles --max-votes 100000", "0 to 500"),
        ("cycles --max-votes -1", "0 to 500"),
        ("coin --heads 8 --flips 7", "can't give 8 heads"),
        ("coin --heads 0 --flips 0", "at least once"),
        ("coin --flips 1000000 --plot chart.png", "at most 200 flips"),
    ],
)
def test_bad_input_exits_with_status_2_and_the_cause(line, cause):
    result = run(line)
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    ("line", "label"),
    [
        ("compare 5,0 13,1", "(13,1), median 0.8906"),
        ("compare 0,0 1000000000000,0 --prior 1e-9,1e-9", "(0,0), median"),
        ("coin", "$f_{6}$: Bayesian"),
        ("coin --heads 1 --flips 1", "$f_{1}$: Maximum likelihood"),
    ],
)
def test_plots_are_written_with_their_labels(line, label, tmp_path):
    assert run(line, "--plot", str(tmp_path / "chart.svg")).exit_code == 0
    assert label in (tmp_path / "chart.svg").read_text()
