"""The machine code on disk, tried on a copy of the package."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import betarank

LIMIT = "MOST = {}\n"
RELAY = "from betarank.limit import (\n    MOST,\n)\n\nTWICE = 2 * MOST\n"
KERNEL = """
from betarank import relay
from betarank.columns.jit import kernel

@kernel
def twice():
    return relay.TWICE

print(twice(), "loaded" if twice.compiled.stats.cache_hits else "compiled")
"""


@pytest.fixture
def package(tmp_path):
    source, package = Path(betarank.__file__).parent, tmp_path / "betarank"
    shutil.copytree(source, package, ignore=shutil.ignore_patterns("__pycache__"))
    for name, text in {"limit": LIMIT.format(1), "relay": RELAY, "example": KERNEL}.items():
        (package / f"{name}.py").write_text(text)
    return package


def run_kernel(package, **variables):
    command = [sys.executable, "-c", "import betarank.example"]
    variables |= {"PYTHONPATH": str(package.parent), "PYTHONDONTWRITEBYTECODE": "1"}
    run = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")
    return run.stdout.strip()


def test_a_kernel_is_compiled_again_only_when_a_module_that_it_imports_changes(package):
    assert run_kernel(package) == "2 compiled"
    (package / "settings.py").write_text("")
    (package / "example.py").touch()
    assert run_kernel(package) == "2 loaded"
    (package / "limit.py").write_text(LIMIT.format(3))
    assert run_kernel(package) == "6 compiled"


def test_with_no_folder_to_write_to_kernels_run_and_leave_nothing_behind(package, tmp_path):
    (package / "__pycache__").touch()  # Unlike a folder's permissions, a file in the way stops root too.
    before = set(tmp_path.rglob("*"))
    assert run_kernel(package, HOME=os.devnull, TMPDIR=str(tmp_path)) == "2 compiled"
    assert set(tmp_path.rglob("*")) == before


def test_machine_code_never_takes_the_file_of_another_version(package):
    """A process that reads the index just as it changes would otherwise load the other version's."""
    run_kernel(package)
    [old] = (package / "__pycache__").glob("example*.nbc")
    code = old.read_bytes()
    (package / "limit.py").write_text(LIMIT.format(3))
    assert (run_kernel(package), run_kernel(package), old.read_bytes()) == ("6 compiled", "6 loaded", code)


PRELOADED = """
import os
from betarank.columns.jit import kernel

@kernel
def three():
    return 3

def warm_up():
    three()
    if os.getppid() == int(os.environ["TEST_PID"]):
        print(three(), "loaded" if three.compiled.stats.cache_hits else "compiled")
    elif "CHILD_FAILS" in os.environ:
        raise MemoryError
"""


@pytest.mark.parametrize(
    ("writable", "variables", "outcome"),
    [(True, {}, "3 loaded"), (False, {}, "3 loaded"), (False, {"CHILD_FAILS": "1"}, "3 compiled")],
)
def test_preloading_leaves_the_compiling_to_a_child_if_it_can(package, writable, variables, outcome):
    (package / "preloaded.py").write_text(PRELOADED)
    (package / "example.py").write_text(
        "from betarank.columns.preload import preload\n"
        "from betarank.preloaded import warm_up\n"
        "preload([warm_up])"
    )
    if not writable:
        (package / "__pycache__").touch()
    assert run_kernel(package, HOME=os.devnull, TEST_PID=str(os.getpid()), **variables) == outcome
