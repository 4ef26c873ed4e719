"""When a comment was written, in milliseconds since 1970. Of equal tallies, the older stands first."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from numbers import Integral

from betarank.errors import BadInput

UNDATED = 2**63 - 1
"""The time of a comment that has none. It is later than any other, so it sorts last. SQL stores it."""

# The end of the year 9999. A larger number is in microseconds or nanoseconds.
CREATED_MAX = 253_402_300_799_999

CREATED_FORMS = "milliseconds since 1970, or an ISO time with a zone such as 2024-05-31T17:00:00Z"

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def milliseconds(time: datetime) -> int:
    """Milliseconds since 1970. The time must have a zone."""
    return (time - _EPOCH) // timedelta(milliseconds=1)


def checked_created(given: object) -> int:
    """From milliseconds, a `datetime` with a zone or its ISO text. None is `UNDATED`.

    >>> checked_created("1970-01-01T01:00:00.5+01:00")
    500
    """
    if given is None:
        return UNDATED
    time = given
    if isinstance(time, str):
        with suppress(ValueError):
            time = datetime.fromisoformat(time.upper())
    if isinstance(time, datetime) and time.utcoffset() is not None:
        time = milliseconds(time)
    if isinstance(time, int | Integral) and not isinstance(time, bool) and 0 <= int(time) <= CREATED_MAX:
        return int(time)
    raise BadInput(f"`created` must be {CREATED_FORMS}, not {given!r}")
