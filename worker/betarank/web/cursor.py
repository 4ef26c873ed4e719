"""What a reader has been shown of a group. It travels with the reader, so the server keeps nothing."""

import base64
import secrets
from collections.abc import Iterator
from hashlib import blake2b
from typing import NamedTuple

import msgspec
from msgspec.structs import astuple

from betarank.errors import BadInput
from betarank.events.limits import COUNT_MAX
from betarank.store.queries import Comment

# Ids that a cursor remembers, and bytes for each. With the longest ids they just fit the request line of
# 8 KB that aiohttp and most proxies allow. An unseen comment is taken for a seen one once in four million.
REMEMBERED_MAX = 1000
_HASH_BYTES = 4
_SALT_BYTES = _CHECK_BYTES = 4


class Cursor(NamedTuple):
    salt: bytes
    """It is mixed into the hashes, so that nobody can choose ids that collide."""
    seen: bytes = b""
    """The hashes of the ids that have been shown, end to end."""
    after: Comment | None = None
    """Where to go on from, once no more can be remembered or a search for placeholders has stopped short."""

    @staticmethod
    def new() -> "Cursor":
        return Cursor(secrets.token_bytes(_SALT_BYTES))

    @property
    def remembered(self) -> int:
        return len(self.seen) // _HASH_BYTES

    def unseen(self, comments: list[Comment]) -> list[Comment]:
        if not self.seen:
            return comments
        seen = {self.seen[at : at + _HASH_BYTES] for at in range(0, len(self.seen), _HASH_BYTES)}
        return [
            each for each, digest in zip(comments, self._hashes(comments), strict=True) if digest not in seen
        ]

    def past(self, page: list[Comment], stopped_at: Comment | None = None) -> "Cursor":
        """The cursor of a reader who has also been shown this page."""
        room = REMEMBERED_MAX - self.remembered
        seen = self.seen + b"".join(self._hashes(page[:room]))
        after = stopped_at or (page[-1] if len(page) > room or self.after else None)
        return Cursor(self.salt, seen, after)

    def encode(self, listing: tuple[object, ...]) -> str:
        """Text for a URL, which `decode` takes only with the same description of what is being listed."""
        body = msgspec.msgpack.encode(self)
        return base64.urlsafe_b64encode(_check(listing, body) + body).decode().rstrip("=")

    @staticmethod
    def decode(text: str, listing: tuple[object, ...]) -> "Cursor":
        try:
            data = base64.urlsafe_b64decode(text + "==")
            check, body = data[:_CHECK_BYTES], data[_CHECK_BYTES:]
            cursor = msgspec.msgpack.decode(body, type=Cursor)
            if check == _check(listing, body) and cursor._is_sound():
                return cursor
        except (ValueError, msgspec.DecodeError):
            pass
        raise BadInput("the cursor is damaged, or belongs to another thread, parent, method or seed")

    def _is_sound(self) -> bool:
        """Whether SQL can take these values. Anyone can compute the checksum, and so make up a cursor."""
        if last := self.after:
            tally_fits = 0 <= min(last.up, last.down) <= max(last.up, last.down) <= 2 * COUNT_MAX
            numbers_fit = tally_fits and min(last.tier, last.created) >= 0 and max(astuple(last)[1:]) < 2**63
            if "\0" in last.comment or "\n" in last.comment or not numbers_fit:
                return False
        return len(self.salt) == _SALT_BYTES and self.remembered <= REMEMBERED_MAX

    def _hashes(self, comments: list[Comment]) -> Iterator[bytes]:
        salted = blake2b(digest_size=_HASH_BYTES, salt=self.salt)
        for comment in comments:
            state = salted.copy()  # This is faster than making a new one.
            state.update(comment.comment.encode())
            yield state.digest()


def _check(listing: tuple[object, ...], body: bytes) -> bytes:
    return blake2b(msgspec.msgpack.encode(listing) + body, digest_size=_CHECK_BYTES).digest()
