"""Read a release's tarball to its very end, as `tar` would unpack it."""

import hashlib
import os
import re
import tarfile
from io import BufferedReader
from pathlib import Path, PurePosixPath
from typing import cast

from auditor.formats.compression import DAMAGE, check_zstd_is_complete, decompressed
from auditor.inventory.inputs import as_text
from auditor.signoff.document import Contents

UNREADABLE_TARBALL = (OSError, tarfile.TarError, *DAMAGE)
_NAME = re.compile(r".*\.(tar(\.(gz|bz2|xz|zstd?|lz\w*|Z))?|t[gx]z|tbz2?|tzst)")
_CHUNK, _END_BYTES = 1 << 20, 2 * tarfile.BLOCKSIZE


def tarballs_in(run: Path) -> list[Path]:
    return sorted(path for path in run.glob("*.t*") if _NAME.fullmatch(path.name))


def read_tarball(tarball: Path, prefix: str) -> Contents:
    """Paths start from the prefix. Raise one of UNREADABLE_TARBALL."""
    with tarball.open("rb") as file:
        check_zstd_is_complete(file)
        stream = decompressed(file)
        with tarfile.open(fileobj=stream, mode="r:") as tar:
            contents = _contents(tar, prefix)
            stream.seek(tar.offset)
        # tarfile stops quietly at a damaged header, and only the last bytes check the whole stream.
        rest = 0
        while chunk := stream.read(_CHUNK):
            rest += len(chunk)
            if chunk.strip(b"\0"):
                raise tarfile.ReadError("it has damaged or hidden members after its last good one")
    if rest < _END_BYTES:
        raise EOFError("it is cut short")
    return contents


def _contents(tar: tarfile.TarFile, prefix: str) -> Contents:
    def named(member: str) -> str:
        if ".." in PurePosixPath(member).parts:
            raise tarfile.ReadError(f"the name {as_text(member)} climbs out of its directory")
        return as_text(os.path.relpath(PurePosixPath("/", member), prefix))

    contents, modes = Contents(), {}
    for member in tar:
        name = named(member.name)
        if name in contents.files or name in contents.links:
            raise tarfile.ReadError(f"it has {name} twice")
        if member.issym():
            contents.links[name] = as_text(member.linkname)
            continue
        modes[name] = f"{member.mode & 0o7777:04o}"
        if member.islnk():
            contents.files[name] = contents.files.get(named(member.linkname))
        elif not member.isdir():
            stream = cast("BufferedReader | None", tar.extractfile(member))
            digest = hashlib.file_digest(stream, "sha256").hexdigest() if stream else None
            contents.files[name] = digest
    return contents.model_copy(update={"modes": modes})
