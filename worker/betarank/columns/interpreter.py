"""Running kernels as plain Python, which for a small input is quicker than importing numba.

The two differ in one rule. numba widens both operands of an operator to 64 bits, while numpy lets a byte plus
1 overflow and Python lets an integer grow without end. So a kernel's source is read again, and each operand
is wrapped in a call that widens it. tests/cli/test_start.py compares the results with the machine code's.
"""

import ast
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")

# CPU seconds after which `unless_slow` gives up. Loading numba and the machine code takes about half as long.
INTERPRETED_SECONDS_MAX = 1.0


class _TooSlow(Exception):
    """Ends a job that should be run again as machine code."""


class Interpreter:
    def __init__(self, bytes_max: float) -> None:
        self.bytes_left, self.deadline = bytes_max, math.inf
        self._depth = 0  # Kernels that have been entered and not left.

    def accepts(self, arguments: tuple[Any, ...]) -> bool:
        """Charge for a call's arrays. A call from another kernel has been paid for already."""
        if not self._depth and self.bytes_left >= 0:
            self.bytes_left -= _array_bytes(arguments)
        return self.bytes_left >= 0

    def run(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        if time.process_time() > self.deadline:
            raise _TooSlow
        self._depth += 1
        try:
            with np.errstate(all="ignore"):  # Hashes overflow on purpose.
                result = _widened(function)(*arguments)
        finally:
            self._depth -= 1
        return result if self._depth else _as_python(result)


current: Interpreter | None = None


@contextmanager
def interpreting(bytes_max: float = math.inf) -> Iterator[None]:
    """Run kernels as Python until they have been passed arrays of so many bytes, and then as machine code.

    It affects the whole process, and only one Python thread may call kernels meanwhile.
    """
    global current
    current = Interpreter(bytes_max)
    try:
        yield
    finally:
        current = None


def unless_slow(job: Callable[[], T]) -> T:
    """Run a job that has no side effects. If interpreting it takes too long, run it again as machine code."""
    if not current:
        return job()
    current.deadline = time.process_time() + INTERPRETED_SECONDS_MAX
    try:
        return job()
    except _TooSlow:
        current.bytes_left = -1
        return job()
    finally:
        current.deadline = math.inf


def _array_bytes(value: object) -> int:
    if isinstance(value, tuple):
        return sum(map(_array_bytes, value))
    return value.nbytes if isinstance(value, np.ndarray) else 0


def _as_python(result: Any) -> Any:
    """Machine code returns Python's numbers, not numpy's."""
    if type(result) is tuple:
        return tuple(map(_as_python, result))
    return result.item() if isinstance(result, np.number | np.bool_) else result


@cache
def _widened(function: Callable[..., Any]) -> Any:
    """A copy of a module-level function, with its operands widened."""
    file = function.__code__.co_filename
    definition = _WidenOperands().visit(_definitions(file)[function.__name__])
    definition.decorator_list = []
    names = function.__globals__ | {"_wide": _wide, "_wide_bits": _wide_bits}
    exec(compile(ast.fix_missing_locations(ast.Module([definition], [])), file, "exec"), names)
    return names[function.__name__]


@cache
def _definitions(file: str) -> dict[str, ast.FunctionDef]:
    module = ast.parse(Path(file).read_bytes())
    return {node.name: node for node in module.body if isinstance(node, ast.FunctionDef)}


class _WidenOperands(ast.NodeTransformer):
    def visit_BinOp(self, node: ast.BinOp) -> ast.BinOp:
        node.left, node.right = self._operand(node.left, node.op), self._operand(node.right, node.op)
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AugAssign:
        """numpy widens the target to match the value, even a constant one."""
        node.target, node.value = self.visit(node.target), _widening(self.visit(node.value), node.op)
        return node

    def _operand(self, node: ast.expr, operator: ast.operator) -> ast.expr:
        """Constants such as `2**63 - 1` stay as they are, since Python works them out before numba does."""
        is_constant = not any(isinstance(each, ast.Name) for each in ast.walk(node))
        return node if is_constant else _widening(self.visit(node), operator)


def _widening(operand: ast.expr, operator: ast.operator) -> ast.Call:
    name = "_wide_bits" if isinstance(operator, ast.BitAnd | ast.BitOr | ast.BitXor) else "_wide"
    return ast.Call(ast.Name(name, ast.Load()), [operand], [])


def _wide(value: Any) -> Any:
    if isinstance(value, (np.int64, np.uint64, np.float64)):
        return value
    if isinstance(value, (int, np.integer, np.bool_)):
        return np.int64(value)
    return np.float64(value) if isinstance(value, (float, np.floating)) else value


def _wide_bits(value: Any) -> Any:
    """Under `&`, `|` and `^`, two truth values give a truth value."""
    return value if isinstance(value, (bool, np.bool_)) else _wide(value)
