"""`rank` runs the kernels of a small input as plain Python. That must give what the machine code gives."""

import contextlib
import json
import math
import os
import pty
import random
import subprocess
import sys

import pytest

from betarank.cli import rank
from betarank.columns import interpreter
from betarank.order.methods import ALL_METHODS
from tests.cli.running import betarank
from tests.files.reading import as_csv
from tests.order import crowds
from tests.reference_threads import random_events


@pytest.fixture
def ranks_alike(tmp_path, monkeypatch):
    """Checks that `rank` prints the same with machine code and without, and returns its exit code."""

    def check(text, *flags, seconds=math.inf):
        path, results = tmp_path / "input", []
        path.write_text(text, "utf-8")
        monkeypatch.setattr(interpreter, "INTERPRETED_SECONDS_MAX", seconds)
        for most in (-1, math.inf):
            monkeypatch.setattr(rank, "INTERPRETED_EVENTS_MAX", most)
            monkeypatch.setattr(rank, "_READING_BYTES_MAX", most)
            result = betarank("rank", path, "--format=json", "--seed=5", *flags)
            results.append((result.exit_code, result.stdout, result.stderr))
        assert results[1] == results[0]
        return results[0][0]

    return check


def json_lines(events):
    return "".join(json.dumps(event) + "\n" for event in events)


def counts(tallies):
    return "comment,up,down\n" + "".join(f"c{n},{up},{down}\n" for n, (up, down) in enumerate(tallies))


@pytest.mark.parametrize("seed", range(20))
def test_events_of_every_kind(ranks_alike, seed):
    draw = random.Random(seed)
    events = list(random_events(draw, 120, threads=3, comments=5, voters=6, erasing=0.02, undoing=0.1))
    for event in events:
        if event.get("version") and draw.random() < 0.2:
            event["version"] = draw.choice([2**63 - 1, 2**31, -(2**31) - 1, 2**53 + 1])
    method, prior = ALL_METHODS[seed % len(ALL_METHODS)], draw.choice(["1,1", "3,2", "1000000,7"])
    flags = f"--method={method}", f"--prior={prior}", "--against=pairwise", "--top-level=c0"
    assert ranks_alike(json_lines(events), *flags) == 0


@pytest.mark.parametrize("method", ALL_METHODS)
def test_counts_of_every_size(ranks_alike, method):
    draw = random.Random(method)
    for rows in (3, 12, 40):  # Expected rank integrates in a large group, and goes by pairs in a small one.
        tallies = [[int(10 ** draw.uniform(0, 12)) - 1 for _ in "ud"] for _ in range(rows)]
        tallies += [(10**12, 10**12), (10**12, 0), (0, 10**12), (0, 0), (2**31, 2**32), (10**12 - 1, 10**12)]
        assert ranks_alike(counts(tallies), f"--method={method}") == 0


@pytest.mark.parametrize("seed", range(4))
def test_ties_and_cycles(ranks_alike, seed):
    assert ranks_alike(counts(crowds.pool(seed))) == 0


@pytest.mark.parametrize("name", crowds.CRAFTED)
def test_crafted_near_ties(ranks_alike, name):
    assert ranks_alike(counts(crowds.CRAFTED[name](110 if name == "ray from 10^5" else 30))) == 0


def test_a_ranking_that_would_take_minutes_in_python_is_left_to_machine_code(ranks_alike, monkeypatch):
    interpreted, run = [], interpreter.Interpreter.run

    def counting(self, function, arguments):
        interpreted.append(function.__name__)
        return run(self, function, arguments)

    monkeypatch.setattr(interpreter.Interpreter, "run", counting)
    assert ranks_alike(counts(crowds.CRAFTED["few downvotes"](200)), seconds=0.2) == 0
    assert "apply_batch" in interpreted and "deal_queued" not in interpreted


def test_one_comment_with_many_voters(ranks_alike):
    """Enough to overflow any count that was kept in a byte, and with an erasure, to be stored in runs."""
    draw = random.Random(1)
    votes = [
        {
            "thread": "t",
            "comment": "c" * 20,
            "voter": draw.randrange(400),
            "vote": draw.choice([1, 1, -1, 0]),
        }
        for _ in range(600)
    ]
    assert ranks_alike(as_csv(votes)) == 0
    assert ranks_alike(json_lines([*votes, {"type": "erase", "voter": 7, "mode": "retract"}])) == 0


@pytest.mark.parametrize(
    "fault",
    [
        {"comment": "a\x85"},
        {"comment": "\x7f"},
        {"comment": "é" * 200},
        {"comment": ""},
        {"vote": 2**40},
        {"version": 1},
        {"voter": 10**300},
    ],
)
def test_refusals(ranks_alike, fault):
    good = {"thread": "t", "comment": "a", "vote": 1}
    assert ranks_alike(json_lines([good, good | fault])) == 2


def test_a_small_file_needs_no_numba(tmp_path):
    code = "import sys; sys.modules['numba'] = None; from betarank.cli import main; main()"
    command = [sys.executable, "-c", code, "rank", "-", "--format=csv"]
    run = subprocess.run(command, input=counts(crowds.CYCLE), capture_output=True, text=True)
    assert (run.stderr, [row.split(",")[3] for row in run.stdout.split()[1:]]) == ("", ["c1", "c2", "c0"])


def on_a_terminal(*arguments):
    """What Python writes to standard error."""
    screen, terminal = pty.openpty()
    subprocess.run([sys.executable, *arguments], stdout=subprocess.DEVNULL, stderr=terminal, check=True)
    os.close(terminal)
    shown = b""
    with contextlib.suppress(OSError), open(screen, "rb", buffering=0) as file:
        while part := file.read(4096):
            shown += part
    return shown.decode()


def test_a_command_says_once_that_it_compiles_and_the_library_never(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    assert on_a_terminal("-c", "from betarank.beta.median import reach; reach(1, 2)") == ""
    command = "-m", "betarank", "cycles", "--max-votes=3"
    [line] = on_a_terminal(*command).splitlines()
    assert line.startswith("Compiling")
    assert on_a_terminal(*command) == ""
