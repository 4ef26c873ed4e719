"""One partition of a change topic: its records in order, each with its version.

Debezium keeps the changes to a row in order within a partition. After a crash it repeats the last ones, again
in order, so the last record of a row is always right. No position in the database's log has that order: a
slow transaction comes after a snapshot with a lower LSN. So a change's version is the time at which the
connector handled it, raised if need be to follow the change before. The time orders the rows of different
partitions, such as a vote that was deleted and its successor under a new key.
"""

from collections.abc import Callable
from typing import NamedTuple

import msgspec
from xxhash import xxh3_64_intdigest

from betarank.bridge.cells import BadRow, Row
from betarank.bridge.changes import Change, Decoder, Misfit
from betarank.bridge.head import Place, Progress, Snapshot
from betarank.bridge.tables import Table
from betarank.bridge.translate import Translation
from betarank.errors import BadInput
from betarank.events.rejects import Reason, Reject
from betarank.kafka.reader import Reader
from betarank.kafka.records import Records, as_bytes

# Consecutive records that don't fit the settings, after which the table is taken to have changed.
MISFITS_MAX = 10

# Snapshots of a table that are remembered. One is only compared with the few before it.
_SNAPSHOTS_MAX = 16

Rewrite = Callable[[Change, int], tuple[Change, int] | None]
"""Gives the change and version to use in place of these, or None to leave the change out."""


class Step(NamedTuple):
    """The result of reading some records."""

    translation: Translation
    rejects: list[Reject]
    place: Place
    """Where the reading has come to after them."""
    misfits: int
    """How many consecutive records, up to the last, have not fitted the settings."""
    fitted: bool
    """Whether any row had all the columns."""
    snapshots: dict[int, Snapshot]
    """The rows that they had of each snapshot, by its position in the database's log."""


class Feed:
    def __init__(
        self, table: Table, decoder: Decoder, reader: Reader, progress: Progress, place: Place
    ) -> None:
        self.table, self.reader, self.progress, self.place = table, reader, progress, place
        self._decoder, self._misfits = decoder, 0

    def step(self, records: Records, rewrite: Rewrite | None = None) -> Step:
        """It changes nothing, so it can be tried again. Raises `Absent`, or `BadInput` for bad settings."""
        translation, rejects, snapshots = Translation(self.table), list[Reject](), dict[int, Snapshot]()
        version, deleted_key, misfits = self.place.version, self.place.deleted_key, self._misfits
        fitted, misfit = False, None
        columns = as_bytes(records.key), as_bytes(records.value), records.timestamp.tolist()
        for row, (key, value, timestamp) in enumerate(zip(*columns, strict=True)):
            if not value and deleted_key == xxh3_64_intdigest(key or b""):
                continue  # The tombstone of the row that was just deleted.
            try:
                deleted_key = 0
                change = self._decoder.change(key, value, timestamp)
                version = change.time if change.time > version else version + 1
                if change.deleted:
                    deleted_key = xxh3_64_intdigest(key or b"")
                else:
                    fitted, misfits = True, 0
                    if change.source:
                        _count_row(snapshots, change.source, change.time)
                if not rewrite:
                    translation.add(change, version)
                elif rewritten := rewrite(change, version):
                    translation.add(*rewritten)
            except BadRow as error:
                rejects.append(Reject(row, Reason.BAD_CHANGE, f"{self.table.topic}: {error}"))
                if isinstance(error, Misfit):
                    misfit = f"{self.reader.name} at offset {records.offset[row]}: {error}"
                    misfits += 1
                    if misfits >= MISFITS_MAX and not rewrite:
                        raise BadInput(misfit) from None
        if misfit and not (fitted or self.progress.columns == self.table.columns or rewrite):
            raise BadInput(misfit)  # No row has ever fitted these settings.
        place = Place(self.reader.position, self.reader.fetched.epoch, version, deleted_key)
        return Step(translation, rejects, place, misfits, fitted, snapshots)

    def advance(self, step: Step) -> None:
        """Count a step as read.

        While the last records don't fit, the stored place stays before them. If the settings then turn out to
        be wrong, the mended ones get to read those records again.
        """
        self.place, self._misfits = step.place, step.misfits
        if step.fitted:
            self.progress.columns = self.table.columns
        known = self.progress.snapshots
        for position, seen in step.snapshots.items():
            if known.setdefault(position, seen) is not seen:
                known[position].add(seen)
        if step.snapshots:
            self.progress.snapshots = dict(sorted(known.items())[-_SNAPSHOTS_MAX:])
        if not step.misfits:
            self.progress.places[self.reader.partition] = msgspec.structs.replace(step.place)


def _count_row(snapshots: dict[int, Snapshot], source: Row, time: int) -> None:
    """All rows of a snapshot of PostgreSQL have one `lsn`. Those of an incremental one have none."""
    if type(position := source.get("lsn")) is not int:
        return
    if position not in snapshots:
        # A sequence starts with the last commit that was streamed, and a new connector has seen none.
        snapshots[position] = Snapshot(time, is_whole=str(source.get("sequence")).startswith("[null"))
    snapshot, place = snapshots[position], source.get("snapshot")
    snapshot.rows += 1
    if place in ("first", "first_in_data_collection"):
        snapshot.has_first_row = True
    elif place in ("last", "last_in_data_collection"):
        snapshot.end = time
