"""The `[bridge]` part of the settings file: the site's tables, and which of their columns mean what."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from betarank.errors import BadInput

Column = Annotated[str, Meta(min_length=1)]
Flags = Column | tuple[Column, ...]
"""One column or several. Together they are set while any of them is true or holds a time."""


class _Table(Struct, forbid_unknown_fields=True, kw_only=True):
    topic: Annotated[str, Meta(pattern=r"^[A-Za-z0-9._-]{1,249}\Z")]

    def __post_init__(self) -> None:
        for name in ("hidden", "pinned", "banned"):
            if isinstance(column := getattr(self, name, None), str):
                setattr(self, name, (column,))

    @property
    def section(self) -> str:
        return f"[bridge.{type(self).__name__.lower()}]"

    @property
    def columns(self) -> list[str]:
        """All that the settings name."""
        named = [getattr(self, name) for name in self.__struct_fields__ if name not in ("topic", "values")]
        groups = [(each,) if isinstance(each, str) else each for each in named if each]
        return sorted({column for group in groups for column in group})


class Votes(_Table):
    comment: Column
    voter: Column
    vote: Column
    thread: Column | None = None
    values: dict[str, Literal[1, -1, 0]] = msgspec.field(default_factory=lambda: {"1": 1, "-1": -1, "0": 0})


class Comments(_Table):
    comment: Column
    thread: Column
    parent: Column | None = None
    created: Column | None = None
    hidden: Flags = ()
    pinned: Flags = ()


class Threads(_Table):
    thread: Column
    hidden: Flags = ()


class Voters(_Table):
    voter: Column
    banned: Flags


Table = Votes | Comments | Threads | Voters


class Site(Struct, forbid_unknown_fields=True):
    votes: Votes
    comments: Comments | None = None
    threads: Threads | None = None
    voters: Voters | None = None
    registry: Annotated[str, Meta(pattern=r"^https?://")] | None = None
    registry_ca: str | None = None

    @property
    def tables(self) -> list[Table]:
        """The votes come last, as they are cheaper to count once their comments and bans are known."""
        return [table for table in (self.voters, self.threads, self.comments, self.votes) if table]


def parse_site(section: Any, file: str) -> Site:
    """From the file's table `bridge`, as tomllib gives it."""
    if section is None:
        raise BadInput(f"{file} has no [bridge.votes]: see docs/bridge.md")
    try:
        site = msgspec.convert(section, Site)
    except msgspec.ValidationError as error:
        fault, _, path = str(error).partition(" - at `$")
        place = f"bridge{path.removesuffix('`')}"
        raise BadInput(f"{file}, in {place}: {fault}.{_known_keys(fault, place)}") from None
    if not (site.votes.thread or site.comments):
        raise BadInput(
            f"{file}: a vote needs a thread. Name its column as `thread` under [bridge.votes], or add "
            "[bridge.comments]"
        )
    topics = [table.topic for table in site.tables]
    if repeated := [topic for topic in topics if topics.count(topic) > 1]:
        raise BadInput(f"{file}: two tables have the topic {repeated[0]}")
    return site


def _known_keys(fault: str, place: str) -> str:
    tables = {f"bridge.{kind.__name__.lower()}": kind for kind in (Votes, Comments, Threads, Voters)}
    keys = tables.get(place, Site).__struct_fields__
    return f" The keys are {', '.join(keys)}" if "unknown field" in fault else ""
