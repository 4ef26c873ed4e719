"""Whether a voter was banned at some time.

A thread keeps the totals that it had when it closed, and an erased voter's votes stay as they were then.
Those events may arrive after later bans, so the present status is not enough. Each of a voter's rows in the
roster has their status from its time until that of the next. A row that is no longer needed is used again.
"""

from betarank.columns.jit import lean_kernel
from betarank.events.batch import Word
from betarank.state.hot import LOWEST_VERSION, NONE
from betarank.state.roster import DONE, WAITING, Roster, add_row, changing, find_statuses
from betarank.state.stamps import Stamp, version_after, wins
from betarank.state.votes import CHANGES_MAX, Voter

_NEVER = 2**63 - 1


@lean_kernel
def is_banned(roster: Roster, voter: Voter, time: int) -> bool:
    row = _row_at(roster, voter, time)
    return bool(row != NONE and roster.rows[row]["word"] == Word.BANNED)


@lean_kernel
def set_status(roster: Roster, voter: Voter, status: int, stamp: Stamp, horizon: int) -> None:
    """There must be room for a row. Nothing will ask about a time before `horizon`."""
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
    if _correct_later_rows(roster, voter, row) or status != held_status:
        own["stage"] = WAITING


@lean_kernel
def _row_at(roster: Roster, voter: Voter, time: int) -> int:
    """The last up to that time, or `NONE`."""
    last = NONE
    for row in roster.found[: find_statuses(roster, voter)]:
        own_time = roster.rows[row]["time"]
        if own_time <= time and (last == NONE or own_time > roster.rows[last]["time"]):
            last = row
    return last


@lean_kernel
def _spare_row(roster: Roster, voter: Voter, status: int, horizon: int) -> int:
    """The voter's oldest if it can go, or else a new one. The oldest passes its stage on."""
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
    """Later events may have arrived first, and would have lost to this one. Returns whether there are any."""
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
