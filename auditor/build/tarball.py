"""An install, packed for deployment."""

import tarfile
from pathlib import Path


def packed_mode(mode: int) -> int:
    """Whatever the builder's umask was, every user must be able to run it."""
    return 0o755 if mode & 0o100 else 0o644


def pack(install: Path, prefix: str, archive: Path) -> None:
    """Laid out so that `tar -C / -xf` puts the install at its prefix."""

    def owned_by_root(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid = member.gid = 0
        member.uname = member.gname = "root"
        member.mode = packed_mode(member.mode)
        return member

    with tarfile.open(archive, "w:gz", compresslevel=6) as tar:
        tar.add(install, prefix.lstrip("/"), filter=owned_by_root)
