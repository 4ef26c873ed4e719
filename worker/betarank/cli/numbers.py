"""Tallies, priors and chances as they are typed and printed."""

import re
from fractions import Fraction

import click

from betarank.errors import BadInput

_COUNT = r"[0-9]{1,30}"
_POSITIVE = rf"{_COUNT}/[1-9][0-9]{{0,29}}|(?:{_COUNT})?\.?{_COUNT}(?:e-?[0-9]{{1,3}})?"

any_prior_option = click.option(
    "--prior",
    metavar="A,B",
    default="1,1",
    show_default=True,
    callback=lambda _, __, text: _pair(text, _POSITIVE, "a prior is two positive numbers, such as 1/2,1/2"),
    help="The Beta prior: any two positive numbers. Jeffreys' is 1/2,1/2.",
)


def parse_tally(text: str) -> tuple[int, int]:
    """
    >>> parse_tally("24,3"), parse_tally("(24, 3)")
    ((24, 3), (24, 3))
    """
    up, down = _pair(text, _COUNT, "a tally is upvotes,downvotes in whole numbers, such as 24,3")
    return int(up), int(down)


def tally_text(tally: tuple[int, int]) -> str:
    return f"({tally[0]},{tally[1]})"


def _pair(text: str, number: str, rule: str) -> tuple[Fraction, Fraction]:
    match = re.fullmatch(rf"\(?({number}) *, *({number})\)?", text.strip())
    if not match:
        raise BadInput(f"{rule}, not {text!r}")
    return Fraction(match[1]), Fraction(match[2])
