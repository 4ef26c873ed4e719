"""Install the locked versions into .venv, then run the demo or every check.

python3 run.py demo [FLAGS OF betarank demo]
python3 run.py test [ARGUMENTS OF pytest]
"""

import hashlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parent
LOCK, PROJECT, VENV = ROOT / "requirements.lock", ROOT / "pyproject.toml", ROOT / ".venv"
PROGRAMS = VENV / "bin"
PYTHON = PROGRAMS / "python"
CHECKS = (["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"])
# Compiled kernels don't check their indices, so the tests that reach them run again with numba's checks on.
# numba's cache can't tell checked code from unchecked, hence the separate folder.
BOUNDS_CHECKS = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(VENV / "bounds-checked-kernels")}
KERNEL_TESTS = [
    "tests/bounds_checked.py",
    "tests/state",
    "tests/order",
    "tests/columns",
    "tests/events",
    "tests/kafka/test_records.py",
    "tests/cli/test_evaluate.py",
]
FIRST_START_TEST = "tests/integration/test_first_start.py"
# Tests that mostly wait for Kafka leave room for others. Each process has its own servers, and takes whole
# files, because a file's cases may all start at once. The files go in order, so short ones come last.
# A third process would keep two cores so busy that workers could miss their session timeouts.
IN_PARALLEL = ["--numprocesses=2", "--dist=loadfile", "--no-loadscope-reorder"]
# Seconds for one test in the background, where it may get a tenth of a core.
BACKGROUND_TIMEOUT = "--timeout=900"


def succeeds(*command: "str | Path") -> bool:
    return subprocess.run(command, capture_output=True).returncode == 0


def make_venv() -> None:
    if (PROGRAMS / "pip").exists():
        return
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", VENV], check=True)
    # Debian and Ubuntu ship Python without ensurepip; their own pip can stand in for it.
    if not (
        succeeds(PYTHON, "-m", "ensurepip", "--default-pip")
        or succeeds(sys.executable, "-m", "pip", "--python", PYTHON, "install", "pip")
    ):
        sys.exit("This Python cannot put pip into .venv. On Debian or Ubuntu: sudo apt install python3-venv")


def install(job: str) -> None:
    """Install what this job needs, unless that was done for the same lock and project."""
    import tomllib

    done = VENV / f"installed-for-{job}"
    wanted = hashlib.sha256(LOCK.read_bytes() + PROJECT.read_bytes()).hexdigest()
    if done.exists() and done.read_text() == wanted:
        return
    print(f"Installing into {VENV}; the first time takes a minute or two.", file=sys.stderr)
    make_venv()
    tools = tomllib.loads(PROJECT.read_text())["dependency-groups"]["dev"] if job == "test" else []
    pip = [str(PYTHON), "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    if subprocess.run([*pip, "--constraint", LOCK.name, "--editable", ".[all]", *tools], cwd=ROOT).returncode:
        sys.exit("The installation failed; pip's message is above.")
    done.write_text(wanted)


class Step:
    """A program of .venv, with its flags and its additions to the environment."""

    def __init__(self, program: str, *flags: str, **variables: str) -> None:
        self.command, self.environment = [str(PROGRAMS / program), *flags], os.environ | variables
        self.name = " ".join([*map("=".join, variables.items()), program, *flags])
        self.passed = False

    def run(self) -> None:
        print("$", self.name, flush=True)
        self.passed = subprocess.run(self.command, cwd=ROOT, env=self.environment).returncode == 0

    @contextmanager
    def in_background(self) -> "Iterator[None]":
        """Run at a low priority beside the block. The output follows the block's, so the two don't mix."""
        with tempfile.TemporaryFile() as output:
            with subprocess.Popen(
                ["nice", *self.command], cwd=ROOT, env=self.environment, stdout=output, stderr=output
            ) as process:
                yield
            self.passed = process.returncode == 0
            output.seek(0)
            print("$", self.name)
            print(output.read().decode(errors="replace"), end="", flush=True)


def test(arguments: "list[str]") -> None:
    steps = [Step(*check) for check in CHECKS]
    with ExitStack() as stack:
        background = []
        if arguments:
            steps.append(Step("pytest", *arguments))
        else:
            # Compiling takes a minute, so the other tests use the kernels that this one has to compile.
            kernels = stack.enter_context(tempfile.TemporaryDirectory(prefix="betarank-kernels-"))
            steps.append(Step("pytest", FIRST_START_TEST, BETARANK_TEST_NEW_KERNELS=kernels))
            steps.append(
                Step("pytest", *IN_PARALLEL, f"--ignore={FIRST_START_TEST}", NUMBA_CACHE_DIR=kernels)
            )
            background.append(Step("pytest", BACKGROUND_TIMEOUT, *KERNEL_TESTS, **BOUNDS_CHECKS))
        for step in background:
            stack.enter_context(step.in_background())
        for step in steps:
            step.run()
    if failed := [step.name for step in steps + background if not step.passed]:
        sys.exit(f"Failed: {', '.join(failed)}")


def main() -> None:
    job, *arguments = sys.argv[1:] or [""]
    if job not in ("demo", "test"):
        print(__doc__, file=sys.stderr)
        sys.exit(0 if job in ("-h", "--help") else 2)
    if sys.version_info < (3, 11):  # noqa: UP036 (any Python may start this script)
        sys.exit(f"betarank needs Python 3.11 or later; this is {sys.version.split()[0]}.")
    install(job)
    os.environ["PATH"] = f"{PROGRAMS}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
    if job == "demo":
        os.execv(PROGRAMS / "betarank", ["betarank", "demo", *arguments])
    test(arguments)


if __name__ == "__main__":
    main()
