"""Why a record can't be used."""

from enum import StrEnum
from typing import NamedTuple


class Reason(StrEnum):
    """The stable codes of the header `betarank.reason`."""

    NO_VALUE = "no-value"
    TOO_LARGE = "too-large"
    BAD_JSON = "bad-json"
    BAD_FIELD = "bad-field"
    BAD_ID = "bad-id"
    VERSION_WITHOUT_VOTER = "version-without-voter"
    THREAD_CLOSED = "thread-closed"
    BATCH_TOO_LARGE = "batch-too-large"
    BAD_CHANGE = "bad-change"
    """A change record that the bridge can't use. The bridge gives no other reason."""


class Drop(StrEnum):
    """Why a well-formed vote has no effect. It is counted, and not sent to the rejected topic."""

    STALE_VERSION = "stale-version"
    VOTER_ERASED = "voter-erased"
    COMMENT_DELETED = "comment-deleted"
    THREAD_DELETED = "thread-deleted"


class Reject(NamedTuple):
    index: int  # type: ignore[assignment]
    """The record's row in its batch."""
    reason: Reason
    message: str
