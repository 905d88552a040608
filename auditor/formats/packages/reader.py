"""Packages as streams of entries."""

import stat
import tarfile
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from typing import IO

from auditor.formats import ar
from auditor.formats.compression import DAMAGE, decompressed
from auditor.formats.packages import rpm
from auditor.formats.packages.entry import Entry, PackageError
from auditor.formats.region import FormatError, Region

_LONGEST_LINK = 4096


def entries(file: Region, container: str) -> Iterator[Entry]:
    """A Debian package's control files come under DEBIAN/, as `dpkg-deb -R` has them."""
    if container == "deb":
        return _deb(file)
    return {"rpm": rpm.entries, "zip": _zip, "tar": _tar}[container](file.open())


def is_damage(error: Exception) -> bool:
    """Whether reading an entry, or its content, failed for the package's own fault."""
    known = (*DAMAGE, PackageError, FormatError, tarfile.TarError, zipfile.BadZipFile)
    return isinstance(error, known) or (isinstance(error, OSError) and error.errno is None)


def _deb(file: Region) -> Iterator[Entry]:
    has_data = False
    for member in ar.members(file):
        if member.name.startswith("control.tar"):
            for entry in _tar(member.data.open()):
                yield replace(entry, name=f"DEBIAN/{entry.name}", is_metadata=True)
        elif member.name.startswith("data.tar"):
            has_data = True
            yield from _tar(member.data.open())
    if not has_data:
        raise PackageError("it has no data.tar")


def _zip(stream: IO[bytes]) -> Iterator[Entry]:
    with zipfile.ZipFile(stream) as archive:
        is_conda = any(n.startswith("pkg-") and n.endswith(".tar.zst") for n in archive.namelist())
        for member in archive.infolist():
            try:
                content = archive.open(member)
            except (NotImplementedError, RuntimeError) as error:
                raise PackageError(f"{member.filename} is encrypted or oddly packed") from error
            if is_conda:
                yield from _tar(content) if member.filename.endswith(".tar.zst") else ()
            elif stat.S_ISLNK(member.external_attr >> 16):
                target = content.read(_LONGEST_LINK).decode(errors="backslashreplace")
                yield Entry(member.filename, "symlink", target=target)
            elif not member.is_dir():
                yield Entry(member.filename, "file", member.file_size, content=content)


class _Header(tarfile.TarInfo):
    """`tarfile` takes a header that is damaged or missing for the end of the archive."""

    @classmethod
    def frombuf(cls, buf: bytes | bytearray, encoding: str, errors: str) -> "_Header":
        try:
            return super().frombuf(buf, encoding, errors)
        except tarfile.HeaderError as error:
            if len(buf) == tarfile.BLOCKSIZE and not any(buf):
                raise
            reason = "is damaged" if len(buf) == tarfile.BLOCKSIZE else "is cut short"
            raise PackageError(f"a tar header {reason}") from error


def _tar(stream: IO[bytes]) -> Iterator[Entry]:
    plain = decompressed(stream)
    with tarfile.open(
        fileobj=plain, mode="r|", tarinfo=_Header, encoding="utf-8", errors="backslashreplace"
    ) as archive:
        for member in archive:
            if member.isreg():
                yield Entry(member.name, "file", member.size, content=archive.extractfile(member))
            elif member.issym():
                yield Entry(member.name, "symlink", target=member.linkname)
            elif member.islnk():
                yield Entry(member.name, "hardlink", target=member.linkname)
    # The compressor's checksum follows tar's own padding.
    plain.read(1 << 20)
