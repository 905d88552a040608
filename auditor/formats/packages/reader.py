"""Detect a package's format from its content, and read it as a stream of members."""

import re
import stat
import zipfile
from collections.abc import Iterator
from dataclasses import replace

from auditor.formats import ar, compression
from auditor.formats.packages import rpm, tar
from auditor.formats.packages.entry import MAX_NAME_LENGTH, PackageError, PackageMember
from auditor.formats.region import Region

WHEEL_FILE = re.compile(r"([^/-]+)-([^/]+)\.dist-info/WHEEL")
_MAGIC = {
    "deb": (ar.MAGIC + b"debian-binary",),
    "rpm": (b"\xed\xab\xee\xdb",),
    "zip": (b"PK\x03\x04",),
    "tar": compression.MAGIC,
}
# zipfile does not limit how far other methods expand, and no wheel or conda package uses them.
_ZIP_METHODS, _ENCRYPTED = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED), 1


def has_package_extension(name: str) -> bool:
    return bool(re.search(r"\.(deb|rpm|conda|whl|t[gbx]z2?|tar(\.(gz|bz2|xz|zst))?)$", name))


def _has_tar_checksum(block: bytes) -> bool:
    """Recognise pre-POSIX tar, which Automake's `make dist` long wrote and which has no magic."""
    checksum = re.fullmatch(rb" *([0-7]+)[\0 ]+", block[148:156])
    return bool(checksum and int(checksum[1], 8) == sum(block[:148] + b" " * 8 + block[156:]))


def detect_format(file: Region) -> str | None:
    start = file.peek(0, 512)
    fallback = "tar" if start[257:262] == b"ustar" or _has_tar_checksum(start) else None
    return next((kind for kind, magic in _MAGIC.items() if start.startswith(magic)), fallback)


def entries(file: Region, container: str) -> Iterator[PackageMember]:
    """Yield a package's members. Debian control files go under DEBIAN/, as with `dpkg-deb -R`.

    On damaged input, the standard library raises many built-in errors as well as its own.
    """
    if container == "tar":
        return tar.entries(file.open())
    return {"deb": _deb_entries, "rpm": rpm.entries, "zip": _zip_entries}[container](file)


def _deb_entries(file: Region) -> Iterator[PackageMember]:
    for member in ar.members(file):
        if member.name.startswith("control.tar"):
            for entry in tar.entries(member.data.open()):
                name, target = f"DEBIAN/{entry.name}", f"DEBIAN/{entry.target}"
                kind = "other" if entry.kind in ("symlink", "directory") else entry.kind
                yield replace(entry, name=name, kind=kind, target=target, is_metadata=True)
        elif member.name.startswith("data.tar"):
            # Like dpkg, ignore everything after data.tar.
            yield from tar.entries(member.data.open())
            return
    raise PackageError("the Debian package has no data.tar")


def _zip_entries(file: Region) -> Iterator[PackageMember]:
    with zipfile.ZipFile(file.open()) as archive:
        names = archive.namelist()
        is_conda = any(name.startswith("pkg-") and name.endswith(".tar.zst") for name in names)
        # A wheel has no symlinks: pip installs one as a file that contains the target's name.
        is_wheel = any(map(WHEEL_FILE.fullmatch, names))
        for member in archive.infolist():
            if member.compress_type not in _ZIP_METHODS or member.flag_bits & _ENCRYPTED:
                raise PackageError(f"{member.filename} uses encryption or unsupported compression")
            content = archive.open(member)
            if is_conda:
                if member.filename.endswith(".tar.zst"):
                    yield from tar.entries(content)
            elif stat.S_ISLNK(member.external_attr >> 16) and not is_wheel:
                target = content.read(MAX_NAME_LENGTH).decode(errors="backslashreplace")
                yield PackageMember(member.filename, "symlink", target=target)
            elif member.filename.endswith("/"):
                yield PackageMember(member.filename, "directory")
            else:
                yield PackageMember(member.filename, "file", member.file_size, content=content)
