"""Finding a CSV file's header, and checking that it has what events need."""

import csv
import shlex

from betarank.files.layout import Layout
from betarank.files.lines import LINE_CHARACTERS_MAX, BadLine, Lines
from betarank.files.rows import Header, next_row

# Lines. A title and a few notes fit above the header.
HEADER_LINES_MAX = 100
# Names listed in a message. More would bury the cause.
_NAMES_SHOWN = 20


def read_header(lines: Lines, layout: Layout) -> Header:
    """Take the line and the delimiter that name the most fields, and leave `lines` just after that line."""
    csv.field_size_limit(LINE_CHARACTERS_MAX)
    first = lines.number
    head = [lines.line() for _ in range(HEADER_LINES_MAX)]
    candidates = [
        (at, delimiter, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []))
        for at, line in enumerate(head)
        for delimiter in ",;\t|"
    ]
    at, delimiter, _ = max(candidates, key=lambda each: (len(layout.places(each[2])), len(set(each[2]))))
    lines.put_back("".join(head[at:]))
    names = next_row(lines, delimiter)
    if fault := _fault(names, layout):
        raise BadLine(first + at, fault)
    layout.warn_of_unused(names)
    return Header(delimiter, names, {name: places[0] for name, places in layout.places(names).items()})


def _fault(names: list[str], layout: Layout) -> str | None:
    found = layout.places(names)
    shown = ", ".join(repr(name.strip()[:40]) for name in names[:_NAMES_SHOWN])
    for name, column in layout.columns.items():
        if column and name not in found:
            return f"--columns names {column!r}, but the header has {shown}"
    for name, places in found.items():
        if len(places) > 1:
            numbers = " and ".join(str(place + 1) for place in places)
            return f"columns {numbers} are both named {names[places[0]].strip()!r}. Which is the {name}?"
    if "type" in found:
        return None
    counts = "up" in found or "down" in found or ("vote" not in found and layout.likely(["up"], names))
    missing = [
        name for name in (("comment", "up", "down") if counts else ("comment", "vote")) if name not in found
    ]
    if "vote" in found and counts:
        return "it has columns for both votes and counts. Add --columns vote= or up=,down="
    if missing:
        return (
            f"the header has no column {' and no '.join(missing)}: it has {shown}. "
            "Votes need comment and vote; counts need comment, up and down. "
            f"{_advice(missing, names, layout)}"
        )
    if "vote" in found and "version" in found and "voter" not in found:
        return (
            "a vote's version needs a voter, and the header has no such column. "
            f"{_advice(['voter'], names, layout)}, or count every row with --columns version="
        )
    return None


def _advice(missing: list[str], names: list[str], layout: Layout) -> str:
    found = layout.places(names)
    optional = ["thread", "voter"] if "vote" in {*missing, *found} else ["thread"]
    likely = layout.likely([*missing, *(name for name in optional if name not in {*missing, *found})], names)
    if "voter" in likely and "version" not in found:
        likely |= layout.likely(["version"], names)
    columns = {**layout.columns, **dict.fromkeys(missing, "NAME"), **likely}
    return "Try --columns " + shlex.quote(",".join(f"{name}={column}" for name, column in columns.items()))
