"""Whether a file is a package. The content tells which kind, never the name."""

import re

from auditor.formats import ar
from auditor.formats.region import Region

_MAGIC = {
    "deb": (ar.MAGIC + b"debian-binary",),
    "rpm": (b"\xed\xab\xee\xdb",),
    "zip": (b"PK\x03\x04",),
    "tar": (b"\x1f\x8b", b"BZh", b"\xfd7zXZ\0", b"\x28\xb5\x2f\xfd"),
}


def is_named_as_one(name: str) -> bool:
    return bool(re.search(r"\.(deb|rpm|conda|whl|t[gbx]z2?|tar(\.(gz|bz2|xz|zst))?)$", name))


def container_of(file: Region) -> str | None:
    start = file.peek(0, 262)
    plain = "tar" if start[257:] == b"ustar" else None
    return next((kind for kind, magic in _MAGIC.items() if start.startswith(magic)), plain)
