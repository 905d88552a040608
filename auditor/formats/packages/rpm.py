"""RPM payloads, streamed: rpmfile would hold a zstd one in memory, and it loses hard links."""

import io
import json
import stat
from collections import defaultdict
from collections.abc import Iterator
from typing import IO

from auditor.formats.compression import decompressed
from auditor.formats.packages.entry import Entry, PackageError

HEADER = "[rpm header]"
"""The made-up entry that holds the package's name and version, as JSON."""
_CPIO_HEADER, _LONGEST_NAME = 110, 4096
_FIELDS = range(6, _CPIO_HEADER, 8)


def entries(stream: IO[bytes]) -> Iterator[Entry]:
    from rpmfile.headers import get_headers

    try:
        _, tags = get_headers(stream)
        told = {key: tags[key].decode(errors="replace") for key in ("name", "version", "release")}
    except Exception as error:
        # rpmfile checks its input with assertions and bare indexing.
        raise PackageError("the RPM header is damaged") from error
    header = json.dumps(told).encode()
    yield Entry(HEADER, "file", len(header), content=io.BytesIO(header), is_metadata=True)
    yield from _cpio(decompressed(stream))


def _cpio(payload: IO[bytes]) -> Iterator[Entry]:
    """Of a file's several names, the last carries the content."""
    waiting: dict[int, list[str]] = defaultdict(list)
    while True:
        inode, mode, _, _, names, _, size, *_, name_size, _ = _fields(payload.read(_CPIO_HEADER))
        name = _text(payload, name_size, -(_CPIO_HEADER + name_size) % 4).rstrip("\0")
        if name == "TRAILER!!!":
            break
        if not stat.S_ISREG(mode):
            target = _text(payload, size, -size % 4)
            if stat.S_ISLNK(mode):
                yield Entry(name, "symlink", target=target)
        elif names > 1 and not size:
            waiting[inode].append(name)
        else:
            yield Entry(name, "file", size, content=payload)
            payload.read(-size % 4)
            yield from (Entry(other, "hardlink", target=name) for other in waiting.pop(inode, ()))
    for empty in (name for names in waiting.values() for name in names):
        yield Entry(empty, "file", content=payload)


def _fields(header: bytes) -> list[int]:
    if header.startswith(b"07070X"):
        raise PackageError("its payload has RPM 6's layout for large files, which is not read")
    try:
        if len(header) == _CPIO_HEADER and header.startswith((b"070701", b"070702")):
            return [int.from_bytes(bytes.fromhex(header[at : at + 8].decode())) for at in _FIELDS]
    except ValueError:
        pass
    raise PackageError("a cpio header is damaged or cut short")


def _text(payload: IO[bytes], size: int, padding: int) -> str:
    if size > _LONGEST_NAME:
        raise PackageError("a cpio name is too long")
    return payload.read(size + padding)[:size].decode(errors="backslashreplace")
