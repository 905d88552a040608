"""Sequences that are made again whenever they are read, so that many of them fit in memory."""

import pickle
import tempfile
import weakref
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

_Item = TypeVar("_Item")


class LazyList(Sequence[_Item]):
    def __init__(self, items: Callable[[], Iterator[_Item]], length: int | None = None) -> None:
        self._items, self._length = items, length

    def __iter__(self) -> Iterator[_Item]:
        return self._items()

    def __len__(self) -> int:
        if self._length is None:
            self._length = sum(1 for _ in self)
        return self._length

    def __getitem__(self, index: Any) -> Any:
        return list(self)[index]


class ListStore:
    """Keeps lists in a temporary file that has no name, so nothing else can write to it."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - It lives as long as its lists.
        weakref.finalize(self, self._file.close)

    def keep(self, items: Sequence[_Item]) -> LazyList[_Item]:
        start = self._file.seek(0, 2)
        size = self._file.write(zlib.compress(pickle.dumps(items), 1))
        self._file.flush()

        def read() -> Iterator[_Item]:
            self._file.seek(start)
            yield from pickle.loads(zlib.decompress(self._file.read(size)))

        return LazyList(read, len(items))
