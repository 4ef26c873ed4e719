"""Install the locked versions into .venv, then run the demo or every check.

python3 run.py demo [FLAGS OF betarank demo]
python3 run.py test [ARGUMENTS OF pytest]
"""

import hashlib
import os
import subprocess
import sys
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


def test(arguments: "list[str]") -> None:
    steps: list[tuple[dict[str, str], list[str]]] = [({}, step) for step in (*CHECKS, ["pytest", *arguments])]
    if not arguments:
        steps.append((BOUNDS_CHECKS, ["pytest", *KERNEL_TESTS]))
    failed = []
    for variables, (program, *flags) in steps:
        command = " ".join([*map("=".join, variables.items()), program, *flags])
        print("$", command, flush=True)
        if subprocess.run([PROGRAMS / program, *flags], cwd=ROOT, env=os.environ | variables).returncode:
            failed.append(command)
    if failed:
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
