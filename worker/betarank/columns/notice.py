"""Where a program can learn that a kernel has to be compiled. Importing this costs nothing."""

from collections.abc import Callable

before_compiling: Callable[[], object] = lambda: None  # noqa: E731
"""Called for each kernel that has no machine code on disk. The commands replace it; the library is quiet."""
