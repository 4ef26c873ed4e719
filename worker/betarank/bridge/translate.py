"""What a change to a row of each table means, as events."""

from typing import NamedTuple

from betarank.bridge.cells import BadRow, Row, id_in, is_any_set, is_blank, time_in, vote_in
from betarank.bridge.changes import Change
from betarank.bridge.tables import Comments, Table, Threads, Voters, Votes
from betarank.events.types import Comment, Thread, Vote, Voter

NO_THREAD = ""
"""The thread of an event whose row doesn't name one."""

Event = Vote | Comment | Thread


class Home(NamedTuple):
    """A row says that a comment is in a thread."""

    thread: str
    version: int
    may_move: bool
    """Whether another thread that had this id had this very comment."""


class Translation:
    """The events for some changes to one table. They don't depend on anything that came before."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.events: list[Event] = []
        self.homes: list[tuple[str, Home]] = []
        self.voters: list[tuple[Voter, bool]] = []
        """Each with whether it is from a snapshot."""

    def add(self, change: Change, version: int) -> None:
        """Raises `BadRow`, having added nothing."""
        table = self.table
        if isinstance(table, Votes):
            self._vote(table, change, version)
        elif isinstance(table, Comments):
            self._comment(table, change, version)
        elif isinstance(table, Threads):
            self._thread(table, change, version)
        elif not change.deleted:  # A person's votes go only if their own rows do.
            self._voter(table, change, version)

    def _vote(self, table: Votes, change: Change, version: int) -> None:
        if change.deleted:
            self.events.append(_no_vote(table, _deleted_row(change, table.comment, table.voter), version))
            return
        row, before = change.row, change.before
        comment, voter = id_in(row, table.comment), id_in(row, table.voter)
        thread = id_in(row, table.thread) if table.thread else NO_THREAD
        vote = Vote(thread, comment, vote_in(row, table.vote, table.values), voter, version)
        if before and _names_a_row(before, {}, (table.comment, table.voter)):
            earlier = _no_vote(table, before, version)
            if (earlier.comment, earlier.voter) != (comment, voter):  # As when two accounts are merged.
                self.events.append(earlier)
        if thread:
            self.homes.append((comment, Home(thread, version, may_move=False)))
        self.events.append(vote)

    def _comment(self, table: Comments, change: Change, version: int) -> None:
        if change.deleted:
            row = _deleted_row(change, table.comment)
            thread, comment = _real_thread(row, table.thread), id_in(row, table.comment)
            self.events.append(Comment(thread, comment, status="hidden", version=version))
            return
        row = change.row
        thread, comment = id_in(row, table.thread), id_in(row, table.comment)
        event = Comment(thread, comment, version=version)
        event.status = "hidden" if is_any_set(row, table.hidden) else "visible"
        if table.parent:
            event.parent = None if is_blank(row[table.parent]) else id_in(row, table.parent)
        if table.pinned:
            event.pinned = is_any_set(row, table.pinned)
        if table.created:
            event.created = time_in(row, table.created)
        self.homes.append((comment, Home(thread, version, may_move=table.thread not in change.key)))
        self.events.append(event)

    def _thread(self, table: Threads, change: Change, version: int) -> None:
        row = _deleted_row(change, table.thread) if change.deleted else change.row
        is_hidden = change.deleted or is_any_set(row, table.hidden)
        self.events.append(Thread(id_in(row, table.thread), "hidden" if is_hidden else "visible", version))

    def _voter(self, table: Voters, change: Change, version: int) -> None:
        voter, is_banned = id_in(change.row, table.voter), is_any_set(change.row, table.banned)
        self.voters.append((Voter(voter, "banned" if is_banned else "active", version), bool(change.source)))


def _no_vote(table: Votes, row: Row, version: int) -> Vote:
    thread = _real_thread(row, table.thread)
    return Vote(thread, id_in(row, table.comment), 0, id_in(row, table.voter), version)


def _real_thread(old_row: Row, column: str | None) -> str:
    return id_in(old_row, column) if column and not is_blank(old_row.get(column)) else NO_THREAD


def _deleted_row(change: Change, *ids: str) -> Row:
    """Unless a table has REPLICA IDENTITY FULL, only the key's columns are real."""
    row = change.row | change.key
    if not _names_a_row(row, change.key, ids):
        names = " and ".join(f"`{column}`" for column in ids)
        raise BadRow(
            f"a row was deleted, and the record doesn't give its {names}. The table needs REPLICA IDENTITY "
            "FULL, and flattened rows need delete.tombstone.handling.mode=rewrite"
        )
    return row


def _names_a_row(row: Row, key: Row, ids: tuple[str, ...]) -> bool:
    """One id may really be 0. If all those outside the key are, they are taken to be made up."""
    others = [row.get(column) for column in ids if column not in key]
    return not others or (None not in others and not all(map(is_blank, others)))
