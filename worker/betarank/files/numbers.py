"""Whole numbers and times as people write them. What can be read in two ways is refused."""

import re
from collections.abc import Callable
from datetime import datetime, tzinfo
from decimal import Context, Decimal

from betarank.columns.arrays import Ints
from betarank.events.batch import UNSET
from betarank.order.created import milliseconds

_WHOLE = re.compile(r"([-+]?[0-9]{1,30})([.,]0*)?")
_GROUPED = re.compile(r"[-+]?[1-9][0-9]{0,2}([.,'\u2019 \u00a0\u202f])[0-9]{3}(\1[0-9]{3})*")
_EXPONENT = re.compile(r"[-+]?[0-9](?:[.,]([0-9]*))?[eE][+]?([0-9]{1,3})")
DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_TIME = "a whole number or an ISO time such as 2024-05-31T17:00:00Z"
# As milliseconds these are times in early 1970, and as seconds in the years from 2001 to 2286.
_LIKE_SECONDS = range(10**9, 10**10)


def whole_number(text: str, expected: str = "a whole number") -> int:
    """
    >>> whole_number("24.0"), whole_number("12 345"), whole_number("1.200E+03")
    (24, 12345, 1200)
    >>> whole_number("1.000")
    Traceback (most recent call last):
    ValueError: may hold a thousands separator or a decimal mark: write it with neither
    """
    text = text.replace("\N{MINUS SIGN}", "-")
    if match := _GROUPED.fullmatch(text):
        if match[1] in ".," and not match[2]:
            raise ValueError("may hold a thousands separator or a decimal mark: write it with neither")
        text = text.replace(match[1], "")
    if match := _EXPONENT.fullmatch(text):
        if int(match[2]) > len(match[1] or ""):
            raise ValueError("has an exponent and may have lost digits: export the column again in full")
        text = f"{Decimal(text.replace(',', '.')).normalize(Context(len(text))):f}"
    if not (match := _WHOLE.fullmatch(text)):
        raise ValueError(f"is not {expected}")
    if not -(2**63) < int(match[1]) < 2**63:
        raise ValueError("is too large")
    return int(match[1])


class Versions:
    """Reads the versions of one file. A time is its milliseconds since 1970.

    Numbers, times with a zone and times without can't be set in one order, so a file has to keep to one form.
    """

    def __init__(self, zone: tzinfo | None) -> None:
        self._zone = zone
        self._form: str | None = None

    def __call__(self, text: str) -> int:
        if not DATE.match(text):
            number = UNSET if text == str(UNSET) else whole_number(text, _TIME)  # Only a version may be that.
            self._keep_to("a number")
            return number
        time = _iso_time(text)
        self._keep_to("a time with a zone" if time.tzinfo else "a time with no zone")
        return _milliseconds(time, self._zone)

    def saw_numbers(self, numbers: Ints) -> None:
        if (numbers != UNSET).any():
            self._keep_to("a number")

    @property
    def may_be_numbers(self) -> bool:
        return self._form in (None, "a number")

    def _keep_to(self, form: str) -> None:
        self._form = self._form or form
        if form != self._form:
            raise ValueError(f"is {form}, but an earlier version is {self._form}: use one form throughout")


class CreatedTimes:
    """Reads the `created` times of one file, as milliseconds since 1970."""

    def __init__(self, zone: tzinfo | None, warn: Callable[[str], None]) -> None:
        self._zone, self._warn, self._has_warned = zone, warn, False

    def __call__(self, text: str) -> int:
        try:
            if DATE.match(text):
                return _milliseconds(_iso_time(text), self._zone)
            number = whole_number(text, _TIME)
        except ValueError as error:
            raise ValueError(f"{error}. To ignore this field add --columns created=") from None
        self._saw_number(number)
        return number

    def saw_numbers(self, numbers: Ints) -> None:
        self._saw_number(int(numbers.max(initial=UNSET)))

    def _saw_number(self, number: int) -> None:
        if number in _LIKE_SECONDS and not self._has_warned:
            self._has_warned = True
            self._warn(
                f"`created` is in milliseconds, so {number} is a time in 1970. If these are seconds, "
                "multiply them by 1,000, or the method hot will give age too little weight"
            )


def _iso_time(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text.upper().replace(" UTC", "Z"))
    except ValueError:
        raise ValueError("is not an ISO time such as 2024-05-31T17:00:00Z") from None


def _milliseconds(time: datetime, zone: tzinfo | None) -> int:
    if not time.tzinfo and not zone:
        raise ValueError("has no time zone: give one, such as --zone UTC or --zone Europe/Berlin")
    return milliseconds(time if time.tzinfo else time.replace(tzinfo=zone))
