"""The comments that differed at the first look, and what each look saw of them.

They are in an unnamed SQLite file in the system's temporary folder, which sorts on disk. So memory stays
the same even if every comment differs.
"""

import sqlite3
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from betarank.admin.against.verdicts import History, Shown
from betarank.errors import BadInput, Failure

Row = tuple[str, str, int, int, str]
"""A thread and a comment, and then the fields of `Shown`."""

Rows = Iterable[list[Row]]

# KiB for SQLite's cache, and as much again for a sort.
_CACHE_KIB = 32 * 1024

_TABLES = f"""
    PRAGMA journal_mode = OFF;
    PRAGMA temp_store = FILE;
    PRAGMA cache_size = -{_CACHE_KIB};
    CREATE TABLE first_look (thread, comment, up, down, parent, is_site);
    CREATE TABLE site_threads (thread PRIMARY KEY) WITHOUT ROWID;
    CREATE TABLE readings (
        thread, comment, look, is_site, up, down, parent, PRIMARY KEY (thread, comment, look, is_site)
    ) WITHOUT ROWID"""
# One sort brings the two sides together. It gives each comment that they don't show alike.
_UNLIKE = """
    SELECT thread, comment, sum(is_site), thread IN site_threads,
           max(up) FILTER (WHERE NOT is_site), max(down) FILTER (WHERE NOT is_site),
           max(parent) FILTER (WHERE NOT is_site),
           max(up) FILTER (WHERE is_site), max(down) FILTER (WHERE is_site),
           max(parent) FILTER (WHERE is_site)
    FROM first_look GROUP BY thread, comment
    HAVING count(*) != 2 OR sum(is_site) != 1
           OR min(up) != max(up) OR min(down) != max(down) OR min(parent) != max(parent)"""
_IF_SUSPECT = """
    INSERT OR REPLACE INTO readings SELECT ?1, ?2, {look}, {is_site}, ?3, ?4, ?5
    WHERE EXISTS (SELECT 1 FROM readings WHERE thread = ?1 AND comment = ?2)"""


class FirstLook(NamedTuple):
    site_comments: int
    suspects: int
    unvoted: int
    """The site's comments that have no votes and that we lack. With `votes_only` they are no suspects."""


class Suspects:
    def __init__(self, file: sqlite3.Connection) -> None:
        self._file, self._looks = file, 0
        file.executescript(_TABLES)

    def find(self, ours: Rows, site: Rows, *, votes_only: bool, partial: bool) -> FirstLook:
        """The first look. With `partial`, our threads that the site doesn't name are left out."""
        file, site_comments, suspects, unvoted = self._file, 0, 0, 0
        for rows in ours:
            file.executemany("INSERT INTO first_look VALUES (?, ?, ?, ?, ?, 0)", rows)
        for rows in site:
            file.executemany("INSERT INTO first_look VALUES (?, ?, ?, ?, ?, 1)", rows)
            file.executemany("INSERT OR IGNORE INTO site_threads VALUES (?)", {row[:1] for row in rows})
            site_comments += len(rows)
        for thread, comment, site_rows, site_has_thread, *cells in file.execute(_UNLIKE):
            sides = [
                (is_site, *side) for is_site, side in enumerate((cells[:3], cells[3:])) if side[0] is not None
            ]
            if site_rows > 1:
                raise BadInput(
                    f"the query gives comment {comment!r} of thread {thread!r} in {site_rows:,} rows: "
                    "it must give one row for each comment"
                )
            if votes_only and sides == [(1, 0, 0, "")]:
                unvoted += 1
            elif site_has_thread or not partial:
                suspects += 1
                readings = [(thread, comment, *side) for side in sides]
                file.executemany("INSERT INTO readings VALUES (?, ?, 0, ?, ?, ?, ?)", readings)
        file.execute("DROP TABLE first_look")
        self._looks = 1
        return FirstLook(site_comments, suspects, unvoted)

    def look_again(self, ours: Rows, site: Rows) -> None:
        """Record another look. Each side's rows must include all suspects that it has; others are ignored."""
        for is_site, side in enumerate((ours, site)):
            for rows in side:
                self._file.executemany(_IF_SUSPECT.format(look=self._looks, is_site=is_site), rows)
        self._looks += 1

    def site_has_thread(self, thread: str) -> bool:
        return bool(self._file.execute("SELECT ? IN site_threads", (thread,)).fetchone()[0])

    def __iter__(self) -> Iterator[History]:
        """By thread and comment."""
        with closing(self._file.execute("SELECT * FROM readings ORDER BY thread, comment")) as readings:
            for (thread, comment), own in groupby(readings, itemgetter(0, 1)):
                history = History(thread, comment, [None] * self._looks, [None] * self._looks)
                for _, _, look, is_site, *shown in own:
                    (history.site if is_site else history.ours)[look] = Shown(*shown)
                yield history


@contextmanager
def temporary_suspects() -> Iterator[Suspects]:
    try:
        with closing(sqlite3.connect("")) as file:
            yield Suspects(file)
    except sqlite3.OperationalError as error:
        raise Failure(
            f"cannot write to {tempfile.gettempdir()} ({error}): set TMPDIR to a disk with room"
        ) from None
