"""Loading the kernels of a process that runs for long, without compiling any in that process.

Whoever compiles keeps about 1 MiB for each kernel, and numba has no way to give it back.
"""

import logging
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress

from numba.core import event

from betarank.columns import jit

log = logging.getLogger(__name__)

WarmUp = Callable[[], object]
"""Calls kernels with the types of arguments that they will get. It can be pickled, cut short and repeated."""


class _NotCompiled(Exception):
    """A kernel has no machine code to load."""


class _RefuseToCompile(event.Listener):
    def on_start(self, _: object) -> None:
        raise _NotCompiled

    def on_end(self, _: object) -> None:
        pass


def preload(warm_ups: Sequence[WarmUp]) -> None:
    """Run these functions. If they need a kernel that is not compiled yet, a child runs them first."""
    try:
        with event.install_listener("numba:compile", _RefuseToCompile()):
            _run(warm_ups)
    except _NotCompiled:
        log.info("compiling the kernels, which takes about a minute")
        _compile_in_a_child(warm_ups)
    else:
        return
    _run(warm_ups)  # If the child has failed, this compiles what is left, or raises the same error here.
    jit.unsaved.clear()


def _run(warm_ups: Sequence[WarmUp]) -> None:
    for warm_up in warm_ups:
        warm_up()


def _compile_in_a_child(warm_ups: Sequence[WarmUp]) -> None:
    """The machine code comes back through the cache folder, or through a pipe if there is no such folder."""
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
        with suppress(EOFError, pickle.UnpicklingError):
            jit.unsaved.update(pickle.load(child.stdout))


def _be_the_child() -> None:
    def end_with_the_parent() -> None:
        os.read(sys.stdin.fileno(), 1)  # It returns when the parent's end of the pipe closes.
        os._exit(0)

    warm_ups = pickle.load(sys.stdin.buffer)
    threading.Thread(target=end_with_the_parent, daemon=True).start()
    answer, sys.stdout = sys.stdout.buffer, sys.stderr  # numba's debugging options print.
    _run(warm_ups)
    pickle.dump(jit.unsaved, answer)
    answer.flush()


if __name__ == "__main__":
    _be_the_child()
