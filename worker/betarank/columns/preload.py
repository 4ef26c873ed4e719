"""Loading the kernels of a process that runs for long, without compiling any in that process.

A process that compiles keeps about 1 MiB of memory for each kernel, and numba has no way to give it back.
"""

import logging
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence

from betarank.columns import notice

log = logging.getLogger(__name__)

WarmUp = Callable[[], object]
"""A function that calls kernels with the types of arguments that they will get later.

It must be possible to pickle it, to interrupt it with an exception, and to run it again.
"""


class _NotCompiled(Exception):
    """A kernel has no machine code to load."""


def _refuse_to_compile() -> None:
    raise _NotCompiled


def preload(warm_ups: Sequence[WarmUp]) -> None:
    """Run these functions. If they need a kernel that is not compiled yet, a child runs them first."""
    from betarank.columns.compiler import unsaved  # It imports numba, which is slow.

    if _run_without_compiling(warm_ups):
        return
    if log.isEnabledFor(logging.INFO):
        log.info("compiling the kernels, which takes about a minute")
    else:
        notice.before_compiling()
    unsaved.update(_compile_in_a_child(warm_ups))
    _run(warm_ups)  # If the child has failed, this compiles what is left, or raises the same error here.
    unsaved.clear()


def _run_without_compiling(warm_ups: Sequence[WarmUp]) -> bool:
    """Returns False if they were cut short by a kernel that has no machine code yet."""
    usual, notice.before_compiling = notice.before_compiling, _refuse_to_compile
    try:
        _run(warm_ups)
    except _NotCompiled:
        return False
    finally:
        notice.before_compiling = usual
    return True


def _run(warm_ups: Sequence[WarmUp]) -> None:
    for warm_up in warm_ups:
        warm_up()


def _compile_in_a_child(warm_ups: Sequence[WarmUp]) -> dict[tuple[str, str], bytes]:
    """The child writes the machine code to the cache folder. If there is none, it is returned instead."""
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as child:
        assert child.stdin and child.stdout
        pickle.dump(warm_ups, child.stdin)
        child.stdin.flush()
        try:
            return dict(pickle.load(child.stdout))
        except (EOFError, pickle.UnpicklingError):
            return {}


def _be_the_child() -> None:
    from betarank.columns.compiler import unsaved

    def end_with_the_parent() -> None:
        os.read(sys.stdin.fileno(), 1)  # It returns when the parent's end of the pipe closes.
        os._exit(0)

    warm_ups = pickle.load(sys.stdin.buffer)
    threading.Thread(target=end_with_the_parent, daemon=True).start()
    answer, sys.stdout = sys.stdout.buffer, sys.stderr  # numba's debugging options print.
    _run(warm_ups)
    pickle.dump(unsaved, answer)
    answer.flush()


if __name__ == "__main__":
    _be_the_child()
