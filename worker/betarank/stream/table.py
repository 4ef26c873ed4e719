"""The store of Faust's table `tallies`: one local store for each partition that this worker holds."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, NoReturn

from faust.stores.base import SerializedStore

from betarank.disk.folder import Folder
from betarank.disk.local_store import LocalStore
from betarank.state.changelog import scan_all


class TableStore(SerializedStore):  # type: ignore[misc]
    """Its keys and values are the changelog's. Owners and standbys read and write it by `partition`."""

    def __init__(self, table: Any, folder: Folder) -> None:
        super().__init__("lmdb://", table.app, table, key_serializer="raw", value_serializer="raw")
        self._folder, self._stores = folder, dict[int, LocalStore]()

    @contextmanager
    def partition(self, number: int) -> Iterator[LocalStore]:
        with closing(self._folder.open(number)) as self._stores[number]:
            try:
                yield self._stores[number]
            finally:
                del self._stores[number]

    def persisted_offset(self, tp: Any) -> int | None:
        bookmark = self._stores[tp.partition].bookmark if tp.partition in self._stores else None
        return bookmark.offset if bookmark else None

    def _get(self, key: bytes) -> bytes | None:
        return next(filter(None, (store.get([key])[0] for store in self._stores.values())), None)

    def _contains(self, key: bytes) -> bool:
        return self._get(key) is not None

    def _iteritems(self) -> Iterator[tuple[bytes, bytes]]:
        return (record for store in self._stores.values() for some in scan_all(store, b"") for record in some)

    def _iterkeys(self) -> Iterator[bytes]:
        return (key for key, _ in self._iteritems())

    def _itervalues(self) -> Iterator[bytes]:
        return (value for _, value in self._iteritems())

    def _size(self) -> int:
        return sum(1 for _ in self._iteritems())

    def _refuse(self, *_: object) -> NoReturn:
        raise NotImplementedError("the store follows the changelog, and only whole commits may change it")

    _set = _del = _clear = reset_state = backup_partition = restore_backup = _refuse
