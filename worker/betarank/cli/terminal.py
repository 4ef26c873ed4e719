"""Users' text on its way to a terminal."""

import re
import sys

# C0 and C1 controls but the newline, line separators, the marks that reorder text, and lone surrogates.
_CONTROLS = re.compile(
    "[\x00-\x09\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)


def printable(text: str) -> str:
    r"""The text with each control code spelt out, as JSON would.

    >>> print(printable("a\x1b[2J\u202e"))
    a\u001b[2J\u202e
    """
    return _CONTROLS.sub(lambda control: f"\\u{ord(control[0]):04x}", text)


def warn(message: str) -> None:
    print(f"Warning: {printable(message)}", file=sys.stderr)
