import json
import os
import re
import signal
import subprocess
import sys
from importlib.metadata import version

import pytest

from betarank.cli import COMMANDS, extras
from betarank.errors import Failure
from tests.cli.running import betarank

COMMAND = [sys.executable, "-m", "betarank"]


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help(name):
    assert f"Usage: betarank {name}" in betarank(name, "--help").stdout


def test_version():
    assert betarank("--version").stdout == f"betarank {version('betarank')}\n"


@pytest.mark.parametrize("command", [[], ["rank"], ["run"]])
def test_help_loads_nothing_heavy(command):
    run = subprocess.run(
        [sys.executable, "-Ximporttime", *COMMAND[1:], *command, "--help"], capture_output=True
    )
    loaded = {line.split(b"|")[-1].strip() for line in run.stderr.splitlines()}
    assert run.returncode == 0 and b"click" in loaded
    assert not loaded & {b"numpy", b"pyarrow", b"faust", b"sqlalchemy", b"rich"}


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("r", ["rank", "run", "rejected", "restore", "resize"]),
        ("run --acc", ["--accept-gap"]),
        ("run --method w", ["wilson"]),
    ],
)
def test_shell_completion(typed, offered):
    result = betarank(
        _BETARANK_COMPLETE="bash_complete", COMP_WORDS=f"betarank {typed}", COMP_CWORD=str(len(typed.split()))
    )
    assert result.stdout.split() == [f"plain,{word}" for word in offered]


@pytest.mark.parametrize(
    "arguments", [["rank", "no\x1b[2J\u202e"], ["erase", "a", "b\x1b\x9b", "--mode=retract"]]
)
def test_control_codes_in_an_error_are_spelt_out(arguments):
    result = betarank(*arguments)
    assert result.exit_code == 2 and "\\u001b" in result.stderr
    assert result.stderr.replace("\n", "").isprintable()


def test_ctrl_c_ends_quietly():
    # A shell's background jobs, these tests perhaps among them, inherit an ignored SIGINT.
    code = "import signal, betarank.cli as c; signal.signal(2, signal.default_int_handler); c.main()"
    command = [sys.executable, "-c", code, "send", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        child.stdin.write(b"x" * 1_000_000)  # More than a pipe holds, so the command is reading by now.
        child.send_signal(signal.SIGINT)
        assert (child.communicate()[1], child.returncode) == (b"", 130)


INTERRUPTED_KERNEL = """
import signal
from betarank.cli import main, run
from betarank.columns.texts import Texts
def split_for_ever(**_):
    lines = bytes(20_000_000)
    Texts.split(lines)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.1)
    while True:
        Texts.split(lines)
run.run.callback = split_for_ever
main(["run"])
"""


def test_ctrl_c_in_a_kernel_ends_quietly():
    run = subprocess.run([sys.executable, "-c", INTERRUPTED_KERNEL], capture_output=True)
    assert (run.stderr, run.returncode) == (b"", 130)


def test_a_closed_pipe_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    run = subprocess.run(
        [*COMMAND, "rank", "-"], input=b"comment,vote\na,1", stdout=writer, stderr=subprocess.PIPE
    )
    os.close(writer)
    assert (run.stderr, run.returncode) == (b"", 1)


@pytest.mark.parametrize(
    ("redirection", "status", "message"),
    [
        (">&-", 1, "Error: standard output is closed\n"),
        (">/dev/full", 1, "Error: [Errno 28] No space left on device\n"),
        ("<&-", 2, "Error: can't read -: Bad file descriptor\n"),
        ("2>&-", 0, ""),
    ],
)
def test_a_closed_or_full_stream_gives_no_traceback(redirection, status, message):
    command = ["sh", "-c", f'PYTHONUNBUFFERED= "$@" {redirection}', "sh", *COMMAND, "rank", "-"]
    run = subprocess.run(command, input="comment,vote\na,1", capture_output=True, text=True)
    assert (run.stderr, run.returncode) == (message, status)


SHORT_OF_MEMORY = """
import asyncio, mmap, resource, sys, threading, numpy, psutil
from betarank.cli import main, run
from betarank.columns.arrays import with_room
async def in_a_task():
    async def fail():
        bytearray(2**30)
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(fail())
threading.stack_size(2**30)
def short_of_memory(**_):
    room = psutil.Process().memory_info().vms + 2**24
    resource.setrlimit(resource.RLIMIT_AS, (room, room))
    exec(sys.argv[1])
run.run.callback = short_of_memory
main(["run"])
"""


@pytest.mark.parametrize(
    "greed",
    [
        "with_room(numpy.zeros(1), 2**30)",
        "mmap.mmap(-1, 2**30)",
        "asyncio.run(in_a_task())",
        "threading.Thread().start()",
        "import pyarrow",
    ],
)
def test_a_lack_of_memory_ends_a_command_with_one_message(greed):
    run = subprocess.run([sys.executable, "-c", SHORT_OF_MEMORY, greed], capture_output=True, text=True)
    assert re.fullmatch(r"Error: out of memory.*: raise `ulimit -v`, which allows .*\n", run.stderr)
    assert run.returncode == 1


def test_too_little_address_space_for_the_libraries_is_refused_before_they_load():
    command = ["sh", "-c", 'ulimit -v 400000; "$@"', "sh", *COMMAND, "rank", "-"]
    run = subprocess.run(command, input="", capture_output=True, text=True)
    assert run.returncode == 1 and run.stderr.startswith("Error: out of memory (the libraries alone need")


def test_a_missing_extra_gets_the_command_that_installs_it_from_where_we_came(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(Failure, match=r"pip install 'betarank\[plot\] @ file:///"):
        extras.require("plot")


LOGGING = """
import logging, sys
from betarank.cli.logs import start_logging
from betarank.settings import Settings
start_logging(Settings(log_format=sys.argv[1], log_level=sys.argv[2]))
logging.getLogger("betarank.stream").info("ours \\x1b")
logging.getLogger("faust.app").warning("chatter")
logging.getLogger("aiokafka.conn").debug("a request with a password")
logging.getLogger("aiokafka.conn").error("their error")
"""


def log(*settings):
    return subprocess.run([sys.executable, "-c", LOGGING, *settings], capture_output=True, text=True).stderr


def test_the_log_has_only_the_errors_of_libraries():
    assert [line.split(maxsplit=2)[2] for line in log("text", "info").splitlines()] == [
        "INFO    ours \\u001b",
        "ERROR   their error",
    ]


def test_the_debug_log_has_no_requests_and_can_be_json():
    entries = map(json.loads, log("json", "debug").splitlines())
    assert [entry["message"] for entry in entries] == ["ours \x1b", "chatter", "their error"]
