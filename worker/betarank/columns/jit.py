"""Kernels: functions that numba compiles to machine code.

numba is slow to import, so that is left to the first kernel that needs machine code (see compiler.py).
A command with a small input can avoid numba altogether (see interpreter.py).
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from betarank.columns import interpreter
from betarank.columns.arrays import Bytes, Records

F = TypeVar("F", bound=Callable[..., Any])


class Kernel:
    """A function that is handed to numba when its machine code is first needed."""

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        functools.update_wrapper(self, function)
        self._function, self._options = function, options

    def __call__(self, *arguments: Any) -> Any:
        if interpreter.current and interpreter.current.accepts(arguments):
            return interpreter.current.run(self._function, arguments)
        return self.compiled(*arguments)

    @functools.cached_property
    def compiled(self) -> Any:
        """numba's dispatcher, which loads or compiles machine code for each new set of argument types."""
        from betarank.columns import compiler

        # If two Python threads get here at once, both must use the same one.
        return vars(self).setdefault("compiled", compiler.dispatcher(self._function, self._options))

    @property
    def _numba_type_(self) -> Any:
        """numba reads this while it compiles another kernel that calls this one."""
        return self.compiled._numba_type_


def kernel(function: F) -> F:
    """Compile on first use, keep the machine code on disk, and run without the GIL."""
    return cast(F, Kernel(function))


def lean_kernel(function: F) -> F:
    """A kernel that neither creates nor returns arrays.

    It is inlined and skips reference counting: otherwise passing many arrays to a small function costs
    more than its work.
    """
    return cast(F, Kernel(function, _nrt=False, forceinline=True))


def entry_point(function: F, *examples: object) -> F:
    """A kernel's machine code for arguments of exactly the examples' types, which it does not check.

    numba's check of every argument can take longer than a small kernel's work.
    """
    compiled = cast(Kernel, function).compiled
    return cast(F, compiled.compile(tuple(map(compiled.typeof_pyval, examples))))


def prefetch(array: Records, index: int) -> None:
    """In machine code, ask the CPU to start loading an element, and don't wait. In Python it does nothing."""


def load_word(data: Bytes, at: int) -> np.uint64:
    """The eight bytes from `data[at]` on, as one number. In machine code nothing checks that they exist."""
    return cast(np.uint64, data[at : at + 8].view(np.uint64)[0])
