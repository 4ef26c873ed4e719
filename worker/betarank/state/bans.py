"""Whether a voter was banned at a given time.

The present status is not enough. A closed thread keeps the totals that it had when it closed, and an erased
voter's votes stay as they were at the erasure, but either event may arrive after a later ban. So the roster
keeps a short history: each of a voter's rows has their status from its own time until the time of the next.
Rows that are too old to be asked about are used again.
"""

from betarank.columns.jit import lean_kernel
from betarank.events.batch import Word
from betarank.state.entries import CHANGES_MAX, Voter
from betarank.state.hot import LOWEST_VERSION, NONE
from betarank.state.roster import DONE, WAITING, Roster, add_row, changing, find_statuses
from betarank.state.stamps import Stamp, version_after, wins

_NEVER = 2**63 - 1


@lean_kernel
def is_banned(roster: Roster, voter: Voter, time: int) -> bool:
    row = _row_at(roster, voter, time)
    return bool(row != NONE and roster.rows[row]["word"] == Word.BANNED)


@lean_kernel
def set_status(roster: Roster, voter: Voter, status: int, stamp: Stamp, horizon: int) -> None:
    """Note a ban or its end, unless it loses to the status that held at its time.

    There must be room for one more row. Nothing will ask about a time before `horizon` any more.
    """
    row, version, held_status = _row_at(roster, voter, stamp.time), LOWEST_VERSION, Word.ACTIVE.value
    if row != NONE:
        version, held_status = roster.rows[row]["version"], roster.rows[row]["word"]
        if not wins(stamp, version, roster.rows[row]["time"]):
            return
    version = version_after(stamp, version)
    if row == NONE or roster.rows[row]["time"] != stamp.time:
        row = _spare_row(roster, voter, status, horizon)
    own = changing(roster, row)
    own["time"], own["word"], own["version"] = stamp.time, status, version
    own["firm"] = stamp.forced or not stamp.versioned
    # Stored votes need a walk only if the status has changed, or the history after it may have.
    if _correct_later_rows(roster, voter, row) or status != held_status:
        own["stage"] = WAITING


@lean_kernel
def _row_at(roster: Roster, voter: Voter, time: int) -> int:
    """The row with the voter's status at this time, or `NONE` if they had none yet."""
    last = NONE
    for row in roster.found[: find_statuses(roster, voter)]:
        own_time = roster.rows[row]["time"]
        if own_time <= time and (last == NONE or own_time > roster.rows[last]["time"]):
            last = row
    return last


@lean_kernel
def _spare_row(roster: Roster, voter: Voter, status: int, horizon: int) -> int:
    """A row for a new status: the voter's oldest if that is no longer needed, and otherwise a new one.

    If the oldest row's walk has not finished, the row goes back to waiting, so that the walk is not lost.
    """
    oldest, count, past = NONE, 0, 0
    for row in roster.found[: find_statuses(roster, voter)]:
        if oldest == NONE or roster.rows[row]["time"] < roster.rows[oldest]["time"]:
            oldest = row
        count, past = count + 1, past + (roster.rows[row]["time"] <= horizon)
    if past > 1 or count >= CHANGES_MAX:
        roster.rows[oldest]["stage"] = DONE if roster.rows[oldest]["stage"] == DONE else WAITING
        return oldest
    row = add_row(roster, voter, status)
    roster.rows[row]["stage"] = DONE
    return row


@lean_kernel
def _correct_later_rows(roster: Roster, voter: Voter, new_row: int) -> bool:
    """Correct the rows of events that were sent after this one but arrived before it.

    Those with a lower version would have lost to it, so they take its status, up to the first `firm` row.
    Returns whether the voter has any later rows.
    """
    new, firm_from, found = roster.rows[new_row], _NEVER, False
    rows = roster.found[: find_statuses(roster, voter)]
    for row in rows:
        if roster.rows[row]["time"] > new["time"] and roster.rows[row]["firm"]:
            firm_from = min(firm_from, roster.rows[row]["time"])
    for row in rows:
        if roster.rows[row]["time"] > new["time"]:
            later, found = changing(roster, row), True
            later["stage"] = WAITING
            if later["time"] < firm_from and later["version"] < new["version"]:
                later["word"], later["version"] = new["word"], new["version"]
    return found
