"""Whole numbers and times as people write them. What can be read in two ways is refused."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from decimal import Context, Decimal

_WHOLE = re.compile(r"([-+]?[0-9]{1,30})([.,]0*)?")
_GROUPED = re.compile(r"[-+]?[1-9][0-9]{0,2}([.,'\u2019 \u00a0\u202f])[0-9]{3}(\1[0-9]{3})*")
_EXPONENT = re.compile(r"[-+]?[0-9](?:[.,]([0-9]*))?[eE][+]?([0-9]{1,3})")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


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
        if not _DATE.match(text):
            number = whole_number(text, "a whole number or an ISO time such as 2024-05-31T17:00:00Z")
            self.saw_number()
            return number
        try:
            time = datetime.fromisoformat(text.upper().replace(" UTC", "Z"))
        except ValueError:
            raise ValueError("is not an ISO time such as 2024-05-31T17:00:00Z") from None
        self._keep_to("a time with a zone" if time.tzinfo else "a time with no zone")
        if not time.tzinfo and not self._zone:
            raise ValueError("has no time zone: give one, such as --zone UTC or --zone Europe/Berlin")
        return ((time if time.tzinfo else time.replace(tzinfo=self._zone)) - _EPOCH) // timedelta(
            milliseconds=1
        )

    @property
    def may_be_numbers(self) -> bool:
        return self._form in (None, "a number")

    def saw_number(self) -> None:
        self._keep_to("a number")

    def _keep_to(self, form: str) -> None:
        self._form = self._form or form
        if form != self._form:
            raise ValueError(f"is {form}, but an earlier version is {self._form}: use one form throughout")
