"""Stream tar archives strictly, because `tarfile` mistakes most damage for the archive's end."""

import io
import tarfile
from collections.abc import Iterator
from typing import IO, Any

from auditor.formats.compression import decompressed
from auditor.formats.packages.entry import PackageError, PackageMember

# tarfile loads a long name, a pax record or a sparse map into memory, whatever size it declares.
MAX_HEADER_BYTES = 128 << 10
_READ_AHEAD, _MAX_PADDING = tarfile.RECORDSIZE, 1 << 20


class _StrictTarInfo(tarfile.TarInfo):
    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> "_StrictTarInfo":
        try:
            return super().fromtarfile(archive)
        except tarfile.EOFHeaderError:  # type: ignore[attr-defined]
            raise
        except (tarfile.EmptyHeaderError, tarfile.TruncatedHeaderError):  # type: ignore[attr-defined]
            raise PackageError("a tar header is cut short") from None
        except tarfile.HeaderError as error:
            raise PackageError("a tar header is damaged") from error


class _HeaderLimitedStream(io.RawIOBase):
    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self._position = stream, 0
        self.allow_header_at(0)

    def allow_header_at(self, offset: int) -> None:
        self._end = offset + MAX_HEADER_BYTES + _READ_AHEAD

    def read(self, size: int = -1) -> bytes:
        if self._position > self._end:
            raise PackageError(f"a tar header is over {MAX_HEADER_BYTES >> 10} KiB")
        data = self._stream.read(size)
        self._position += len(data)
        return data


def entries(stream: IO[bytes]) -> Iterator[PackageMember]:
    limited = _HeaderLimitedStream(decompressed(stream))
    # The type stubs lack `members`, the list that would grow with each entry.
    opener: Any = tarfile.open
    options = {"tarinfo": _StrictTarInfo, "encoding": "utf-8", "errors": "backslashreplace"}
    with opener(fileobj=limited, mode="r|", **options) as archive:
        while member := archive.next():
            if member.size < 0:
                raise PackageError("a tar header is damaged")
            archive.members.clear()
            limited.allow_header_at(archive.offset)
            yield _to_package_member(archive, member)
        limited.allow_header_at(archive.offset + _MAX_PADDING)
        # This also reaches the compressor's checksum, which follows tar's own padding.
        if archive.fileobj.read(_MAX_PADDING).strip(b"\0"):
            raise PackageError("a tar header is blank, but more data follows it")


def _to_package_member(archive: tarfile.TarFile, member: tarfile.TarInfo) -> PackageMember:
    if member.isreg():
        return PackageMember(member.name, "file", member.size, content=archive.extractfile(member))
    if member.issym():
        return PackageMember(member.name, "symlink", target=member.linkname)
    if member.islnk():
        return PackageMember(member.name, "hardlink", target=member.linkname)
    return PackageMember(member.name, "directory" if member.isdir() else "other", member.size)
