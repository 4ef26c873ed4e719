"""The head: the record that ends every checkpoint, and holds what concerns the partition as a whole."""

import secrets
from typing import Any

import msgspec

from betarank.errors import Failure
from betarank.state.checksums import Damaged, is_intact_json, seal_json
from betarank.state.record_keys import HEAD

FORMAT = 2
"""The version of the changelog's format, which docs/storage.md describes."""


class Contents(msgspec.Struct):
    """Sums over the manifests, chores and roster. They tell if one of those is missing or out of date."""

    records: int = 0
    checksums: int = 0
    """Their sum, modulo 2 ** 64."""
    keys: str = "0"
    """Their XOR as little-endian numbers, in hexadecimal. If one record is missing, this gives its key."""


class Migration(msgspec.Struct):
    votes: int
    erased: int
    """The numbers of rows of votes and of erased voters, as the head of format 1 gave them."""
    converted: int | None = 0
    """Rows converted so far. It is None once all are, and the old records are being deleted."""


class Move(msgspec.Struct):
    """A resize or a restore is moving threads to their new partitions."""

    partitions: int
    backup: str = ""
    """The checksum of the backup that is being restored. It is empty for a resize."""
    has_roster: bool = False
    """Whether this partition has been given the roster's rows that come with its threads."""

    @property
    def advice(self) -> str:
        if self.backup:
            return (
                "a restore has not finished. Unless it is still running, run `betarank restore` again with "
                f"the same file and --partitions {self.partitions}, or first delete the changelog topic"
            )
        return (
            "a resize has not finished. Unless it is still running, run "
            f"`betarank resize {self.partitions}` again"
        )


class Head(msgspec.Struct):
    method: str
    prior: tuple[int, int]
    top: int
    format: int = FORMAT
    identity: str = msgspec.field(default_factory=lambda: secrets.token_hex(8))
    """A random name. It tells this state from any that the partition had before its topic was recreated."""
    secret: tuple[int, int] = msgspec.field(
        default_factory=lambda: (secrets.randbits(63), secrets.randbits(63))
    )
    """The key with which voters' ids are hashed, in threads that begin on this partition."""
    other_secrets: list[tuple[int, int]] = []
    """The keys of threads that have moved here. Release 0.1.0 gave each partition its own."""
    checkpoint: int = 0
    position: msgspec.Raw = msgspec.Raw(b"null")
    """How far the input topics have been read. Only the partition's owner looks inside it."""
    contents: Contents = msgspec.field(default_factory=Contents)
    comments: int = 0
    voter_records: int = 0
    roster: int = 0
    erasures: int = 0
    """The rows of the roster, and how many of them are erasures."""
    rejects: dict[str, int] = {}
    drops: dict[str, int] = {}
    """Rejected records and dropped votes since the state began, by reason."""
    changed: int = 0
    """The last checkpoint that changed what SQL holds."""
    reranked: int = 1
    """SQL must be rebuilt if it is older than this checkpoint, as after a change of method."""
    republish_from: str | None = None
    """Threads from this id on have yet to be published under the present method, prior and `top`."""
    sweep_from: tuple[str, int | None] | None = None
    """Where the walk for erased and banned voters goes on: a thread's id, and a cursor as in `sweep`."""
    settled: int = 0
    """No event up to this time can still arrive. Erasures, bans and closings wait until it passes them."""
    last_to_settle: int = 0
    """The time of the last erasure, ban, closing or changed vote: `settled` has to get this far."""
    migration: Migration | None = None
    """Present while records of format 1 remain."""
    moving: Move | None = None
    """Present during a resize or a restore. No worker may use the partition meanwhile."""

    @property
    def keys(self) -> list[tuple[int, int]]:
        """All keys for hashing voters. A thread's `key` is an index into this list."""
        return [self.secret, *self.other_secrets]

    @property
    def flags(self) -> str:
        return f"--method {self.method} --prior {self.prior[0]},{self.prior[1]}"

    def dump(self) -> bytes:
        return seal_json(msgspec.json.encode(self))

    @staticmethod
    def load(value: bytes) -> "Head":
        """Parse and check a stored head. One of format 1 becomes a head whose migration has yet to begin."""
        try:
            fields = msgspec.json.decode(value, type=dict[str, msgspec.Raw])
            found = msgspec.json.decode(fields["format"], type=int)
            if found > FORMAT:
                raise Failure(
                    f"the changelog is in stored format {found}, and this release reads up to {FORMAT}: "
                    "upgrade betarank to the release that wrote it"
                )
            if found == 1 and "checksum" not in fields:
                return _from_format_1(msgspec.json.decode(value))
            if is_intact_json(value):
                return msgspec.json.decode(value, type=Head)
        except (msgspec.MsgspecError, KeyError, UnicodeError):
            pass
        raise Damaged.record(HEAD)


def _from_format_1(old: dict[str, Any]) -> Head:
    kept = {name: old[name] for name in ("method", "prior", "top", "identity", "secret", "checkpoint")}
    migration = {"votes": old["votes"], "erased": old["erased"]}
    republish_from = None if old["republish_from"] is None else ""
    return msgspec.convert(kept | {"migration": migration, "republish_from": republish_from}, Head)


def other_method(stored_flags: str) -> Failure:
    return Failure(
        f"the stored rankings use {stored_flags}: start with those, or to rank every stored thread anew, "
        "stop every worker and start them all with --rerank"
    )
