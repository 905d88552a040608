"""Tar archives, streamed and strictly: `tarfile` takes most damage for the archive's end."""

import io
import tarfile
from collections.abc import Iterator
from typing import IO, Any

from auditor.formats.compression import decompressed
from auditor.formats.packages.entry import PackageError, PackageMember

# tarfile holds a long name, a pax record or a map of holes in memory, whatever size it claims.
MAX_HEADER_BYTES = 128 << 10
_READ_AHEAD, _LONGEST_PADDING = tarfile.RECORDSIZE, 1 << 20


class _Header(tarfile.TarInfo):
    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> "_Header":
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if str(error) == "end of file header":
                raise
            is_cut = str(error) in ("empty header", "truncated header")
            raise PackageError(f"a tar header is {'cut short' if is_cut else 'damaged'}") from error


class _Rationed(io.RawIOBase):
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
    plain = _Rationed(decompressed(stream))
    # The type stubs lack `members`, the list that would grow with each entry.
    opener: Any = tarfile.open
    options = {"tarinfo": _Header, "encoding": "utf-8", "errors": "backslashreplace"}
    with opener(fileobj=plain, mode="r|", **options) as archive:
        while member := archive.next():
            if member.size < 0:
                raise PackageError("a tar header is damaged")
            archive.members.clear()
            plain.allow_header_at(archive.offset)
            yield _entry(archive, member)
        plain.allow_header_at(archive.offset + _LONGEST_PADDING)
        # This also reaches the compressor's checksum, which follows tar's own padding.
        if archive.fileobj.read(_LONGEST_PADDING).strip(b"\0"):
            raise PackageError("a tar header is blank, and more follows it")


def _entry(archive: tarfile.TarFile, member: tarfile.TarInfo) -> PackageMember:
    if member.isreg():
        return PackageMember(member.name, "file", member.size, content=archive.extractfile(member))
    if member.issym() or member.islnk():
        return PackageMember(
            member.name, "symlink" if member.issym() else "hardlink", target=member.linkname
        )
    return PackageMember(member.name, "other", member.size)
