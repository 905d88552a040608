"""Whether a file is a package. The content tells which kind, never the name."""

import re

from auditor.formats import ar, compression
from auditor.formats.region import Region

WHEEL_FILE = re.compile(r"([^/-]+)-([^/]+)\.dist-info/WHEEL")
_MAGIC = {
    "deb": (ar.MAGIC + b"debian-binary",),
    "rpm": (b"\xed\xab\xee\xdb",),
    "zip": (b"PK\x03\x04",),
    "tar": compression.MAGIC,
}


def is_named_as_one(name: str) -> bool:
    return bool(re.search(r"\.(deb|rpm|conda|whl|t[gbx]z2?|tar(\.(gz|bz2|xz|zst))?)$", name))


def _has_tar_checksum(block: bytes) -> bool:
    """The format from before POSIX, which Automake's `make dist` long wrote, has no magic."""
    stated = re.fullmatch(rb" *([0-7]+)[\0 ]+", block[148:156])
    return bool(stated and int(stated[1], 8) == sum(block[:148] + b" " * 8 + block[156:]))


def container_of(file: Region) -> str | None:
    start = file.peek(0, 512)
    plain = "tar" if start[257:262] == b"ustar" or _has_tar_checksum(start) else None
    return next((kind for kind, magic in _MAGIC.items() if start.startswith(magic)), plain)
