"""The rules on an event's values, whether it came as JSON or from a CSV file."""

import numpy as np

from betarank.columns.arrays import Ints
from betarank.columns.jit import kernel, lean_kernel
from betarank.columns.texts import ABSENT, Texts
from betarank.events.batch import UNSET, Batch, Kind, Word
from betarank.events.limits import COUNT_MAX, ID_BYTES_MAX
from betarank.events.rejects import Reason, Reject
from betarank.order.created import CREATED_FORMS, CREATED_MAX

ID_FIELDS = ("thread", "comment", "voter", "parent")
_ID_FAULTS = ("is missing", "is empty", f"is longer than {ID_BYTES_MAX} bytes", "holds a control character")
_MISSING, _EMPTY, _LONG, _CONTROL = range(1, 5)
_FAULTS = (
    None,
    *((Reason.BAD_ID, f"`{field}` {fault}") for field in ID_FIELDS for fault in _ID_FAULTS),
    (Reason.BAD_FIELD, "`vote` must be 1, -1 or 0"),
    (Reason.BAD_FIELD, "`previous` must be 1, -1 or 0"),
    (Reason.VERSION_WITHOUT_VOTER, "a vote with a `version` needs a `voter`: is that name misspelt?"),
    (Reason.BAD_FIELD, f"`up` and `down` must be whole numbers from 0 to {COUNT_MAX:,}"),
    (Reason.BAD_FIELD, "a comment's `status` must be visible, hidden or deleted"),
    (Reason.BAD_FIELD, "a thread's `status` must be visible, hidden, closed or deleted"),
    (Reason.BAD_FIELD, "`mode` must be retract or anonymise"),
    (Reason.BAD_FIELD, "a voter's `status` must be banned or active"),
    (Reason.BAD_FIELD, f"`created` must be {CREATED_FORMS}"),
    (Reason.VERSION_WITHOUT_VOTER, "a vote with `force` needs a `voter`: is that name misspelt?"),
)
# The indices in `_FAULTS` of the faults after the sixteen of ids.
_VOTE, _PREVIOUS, _VERSION, _COUNT, _COMMENT_STATUS, _THREAD_STATUS, _MODE = range(17, 24)
_VOTER_STATUS, _CREATED, _FORCE = range(24, 27)


def check(batch: Batch) -> list[Reject]:
    """Turn the rows that break a rule into `Kind.SKIP`, and return a reject for each."""
    faults = _faults(batch)
    (rows,) = faults.nonzero()
    batch.kind[rows] = Kind.SKIP.value
    return [Reject(row, *_FAULTS[faults[row]]) for row in rows.tolist()]


@kernel
def _faults(batch: Batch) -> Ints:
    """For each row, the index of its fault in `_FAULTS`, or 0 if it has none."""
    faults = np.zeros(len(batch.kind), np.int64)
    _check_values(batch, faults)
    for field, texts in enumerate((batch.thread, batch.comment, batch.voter, batch.parent)):
        _check_ids(batch.kind, field, texts, faults)
    return faults


@lean_kernel
def _check_values(batch: Batch, faults: Ints) -> None:
    for i, kind in enumerate(batch.kind):
        if kind == Kind.VOTE:
            if not -1 <= batch.vote[i] <= 1:
                faults[i] = _VOTE
            elif batch.previous[i] != UNSET and not -1 <= batch.previous[i] <= 1:
                faults[i] = _PREVIOUS
            elif batch.versioned[i] and batch.voter.size[i] == ABSENT:
                faults[i] = _VERSION
            elif batch.force[i] == 1 and batch.voter.size[i] == ABSENT:
                faults[i] = _FORCE
        elif kind == Kind.COUNTS and not (0 <= batch.up[i] <= COUNT_MAX and 0 <= batch.down[i] <= COUNT_MAX):
            faults[i] = _COUNT
        elif kind == Kind.COMMENT and batch.status[i] > Word.DELETED:
            faults[i] = _COMMENT_STATUS
        elif kind == Kind.COMMENT and batch.created[i] != UNSET and not 0 <= batch.created[i] <= CREATED_MAX:
            faults[i] = _CREATED
        elif kind == Kind.VOTER and batch.status[i] < Word.BANNED:
            faults[i] = _VOTER_STATUS
        elif kind == Kind.THREAD and not Word.VISIBLE <= batch.status[i] <= Word.CLOSED:
            faults[i] = _THREAD_STATUS
        elif kind == Kind.ERASE and batch.mode[i] != Word.RETRACT and batch.mode[i] != Word.ANONYMISE:
            faults[i] = _MODE


_UNUSED, _OPTIONAL, _REQUIRED = range(3)
# One of those three for each of `ID_FIELDS` (the rows) and each `Kind` of event (the columns).
_NEEDS = np.array(
    [[2, 2, 2, 2, 0, 0, 0], [2, 2, 2, 0, 0, 0, 0], [1, 0, 0, 0, 2, 2, 0], [0, 0, 1, 0, 0, 0, 0]]
)


@lean_kernel
def _check_ids(kinds: Ints, field: int, texts: Texts, faults: Ints) -> None:
    for i, kind in enumerate(kinds):
        need = _NEEDS[field, kind]
        if need == _REQUIRED or (need == _OPTIONAL and texts.size[i] >= 0):
            fault = _id_fault(texts, i)
            if fault:
                faults[i] = len(_ID_FAULTS) * field + fault


@lean_kernel
def _id_fault(texts: Texts, i: int) -> int:
    start, size = texts.start[i], texts.size[i]
    if size <= 0:
        return _EMPTY if size == 0 else _MISSING
    if size > ID_BYTES_MAX:
        return _LONG
    before = 0
    for at in range(start, start + size):
        byte = texts.data[np.uint64(at)]
        # Control characters are the bytes below 0x20, 0x7F, and in UTF-8 0xC2 followed by 0x80 to 0x9F.
        if not 0x20 <= byte < 0x7F and (byte < 0x80 or (before == 0xC2 and byte < 0xA0)):
            return _CONTROL
        before = byte
    return 0
