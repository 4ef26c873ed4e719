"""Making text safe to print: control codes are escaped, and passwords are masked."""

import re
import sys

# C0 and C1 controls but the newline, line separators, bidirectional controls, and lone surrogates.
_CONTROLS = re.compile(
    "[\x00-\x09\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)

_PASSWORDS = (
    # In a URL, also one that has lost its scheme, or one of its slashes by being taken for a path.
    re.compile(r"""(?<![^\s'"=(])((?:[\w+]+://?)?+[^\s:'"=(]*:)\S+(?=@)"""),
    # In a URL's query or a libpq connection string.
    re.compile(r"(password=)(?:'[^']*'|[^\s&]+)", re.IGNORECASE),
)


def without_passwords(message: str) -> str:
    """A message may quote a wrong argument, which may be a database's URL in the wrong place.

    >>> without_passwords("can't read postgresql://me:p@ss/word@db:5432/votes?sslpassword=x&a=b")
    "can't read postgresql://me:***@db:5432/votes?sslpassword=***&a=b"
    >>> without_passwords("line 3: no role me@db at 'postgresql://me@db:5432/votes'")
    "line 3: no role me@db at 'postgresql://me@db:5432/votes'"
    """
    for password in _PASSWORDS:
        message = password.sub(r"\1***", message)
    return message


def printable(text: str) -> str:
    r"""The text with each control code spelt out, as JSON would.

    >>> print(printable("a\x1b[2J\u202e"))
    a\u001b[2J\u202e
    """
    return _CONTROLS.sub(lambda control: f"\\u{ord(control[0]):04x}", text)


def warn(message: str) -> None:
    print(f"Warning: {printable(without_passwords(message))}", file=sys.stderr)
