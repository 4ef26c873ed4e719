"""What a table's columns lack, and which `--columns` would mend that. A likely name is only suggested."""

import re
import shlex
from collections.abc import Sequence

from betarank.errors import BadInput
from betarank.files.layout import Layout, fold

# Names listed in a message. More would bury the cause.
_NAMES_SHOWN = 20

# What other systems call each field, the likeliest first, in lower case and with only letters and digits.
_LIKELY = {
    "thread": ["thread(id)?", "(post|story|article|topic|link|question|conversation)(id)?"],
    "comment": ["commentid", "(answer|item|app)id", "id", "postid"],
    "voter": ["voter(id|name)?", "(user|person|participant|member|account)(id|name)?"],
    "vote": ["votes?(value|type(id)?)?", "value|direction|dir|rating"],
    "version": ["timestamp|time|(voted|created|updated)(at|utc)?|(creation)?date(time)?"],
    "up": ["(ups|upvotes?|likes?|agrees)(count)?|positive.*"],
    "down": ["(downs|downvotes?|dislikes?|disagrees)(count)?|negative.*"],
    "total": ["total(votes)?|votes?(total|count)|numvotes"],
    "parent": ["parent(comment)?id|(in)?replyto(id)?"],
}
_WHAT_IS_NEEDED = "Votes need comment and vote; counts need comment, up and down."


def places_in_header(names: Sequence[str], layout: Layout) -> dict[str, int]:
    """The column of each field that the table has."""
    if fault := _fault_of_header(names, layout):
        raise BadInput(fault)
    return {name: places[0] for name, places in layout.places(names).items()}


def _fault_of_header(names: Sequence[str], layout: Layout) -> str | None:
    """Why no row under these names could be read."""
    found = layout.places(names)
    for name, column in layout.columns.items():
        if column and name not in found:
            return f"--columns names {column!r}, but the header has {_shown(names)}"
    for name, places in found.items():
        if len(places) > 1:
            numbers = " and ".join(str(place + 1) for place in places)
            return f"columns {numbers} are both named {names[places[0]].strip()!r}. Which is the {name}?"
    if "type" not in found and "vote" in found:
        if found.keys() & {"up", "down", "total"}:
            return "it has columns for both votes and counts. Add --columns vote= or up=,down="
        if "comment" in found and "version" in found and "voter" not in found:
            return (
                "a vote's version needs a voter, and the header has no such column. "
                f"{_advice(['voter'], names, layout)}, or count every row with --columns version="
            )
    return missing_columns("the header", names, layout)


def missing_columns(subject: str, names: Sequence[str], layout: Layout) -> str | None:
    found = {*layout.places(names)}
    if "type" in found:
        return None
    if "total" in found or layout.has_no_downvotes:
        found.add("down")
    is_counts = "vote" not in found and (found & {"up", "down"} or _likely(["up"], names, layout))
    needed = ("comment", "up", "down") if is_counts else ("comment", "vote")
    if not (missing := [name for name in needed if name not in found]):
        return None
    return (
        f"{subject} has no column {' and no '.join(missing)}: it has {_shown(names)}. "
        f"{_WHAT_IS_NEEDED} {_advice(missing, names, layout)}"
    )


def warn_of_unused(names: Sequence[str], layout: Layout) -> None:
    """Without these fields a file still reads, but may well count wrongly."""
    found = layout.places(names)
    effects = {"thread": "all comments are in one thread"} if layout.thread is None else {}
    effects["parent"] = "replies stand at the top level"
    if "vote" in found:
        effects["voter"] = "every row counts, also a repeated vote"
    if "vote" in found and "voter" in found:
        effects["version"] = "a voter's last row wins"
    for name, column in _likely([name for name in effects if name not in found], names, layout).items():
        layout.warn(
            f"there is no {name} column, so {effects[name]}. If {column!r} is the {name}, "
            f"add {name}={column} to --columns; if not, add {name}="
        )


def _advice(missing: list[str], names: Sequence[str], layout: Layout) -> str:
    found = layout.places(names)
    is_votes = "vote" in {*missing, *found}
    optional = ["thread", "voter", "parent"] if is_votes else ["thread", "parent"]
    likely = _likely(
        [*missing, *(name for name in optional if name not in {*missing, *found})], names, layout
    )
    if "voter" in likely and "version" not in found:
        likely |= _likely(["version"], names, layout)
    columns = {**layout.columns, **dict.fromkeys(missing, "NAME"), **likely}
    if "down" in missing and "down" not in likely:
        del columns["down"]
        columns |= _likely(["total"], names, layout) or {"down": ""}
    advice = "Try --columns " + shlex.quote(",".join(f"{name}={column}" for name, column in columns.items()))
    return advice + (", if there are no downvotes" if columns.get("down") == "" and not is_votes else "")


def _likely(missing: Sequence[str], names: Sequence[str], layout: Layout) -> dict[str, str]:
    """For the missing fields that the user left open, an unused column whose name suggests the field."""
    found = layout.places(names)
    if "created" not in layout.columns:  # Among votes, a column of that name may be the vote's own time.
        found.pop("created", None)
    used = {place for places in found.values() for place in places}
    free = {re.sub(r"[\W_]", "", fold(name)): name for at, name in enumerate(names) if at not in used}

    def has(field: str) -> bool:
        return field in found or any(re.fullmatch("|".join(_LIKELY[field]), key) for key in free)

    patterns = dict(_LIKELY)
    if "vote" in {*missing, *found} and not has(
        "parent"
    ):  # Then `id` is the vote's own, if there is another.
        patterns["comment"] = [*(pattern for pattern in _LIKELY["comment"] if pattern != "id"), "id"]
    if has("voter"):  # With no voter beside it, a score is a net score.
        patterns["vote"] = [*_LIKELY["vote"], "score"]
    likely = {}
    for name in missing:
        fitting = [key for pattern in patterns[name] for key in free if re.fullmatch(pattern, key)]
        if fitting and name not in layout.columns:
            likely[name] = free.pop(fitting[0]).strip()
    return likely


def _shown(names: Sequence[str]) -> str:
    return ", ".join(repr(name.strip()[:40]) for name in names[:_NAMES_SHOWN]) or "none"
