"""Read ld.so.cache, in which the loader looks up the libraries of ld.so.conf's directories."""

import struct

from auditor.formats.region import FormatError
from auditor.formats.strings import Strings

# Before glibc 2.32, this part follows one in an older format.
_MAGIC = b"glibc-ld.so.cache1.1"
_HEADER_BYTES, _ENTRY_BYTES = 48, 24


def cached_libraries(content: bytes, byte_order: str) -> dict[str, list[str]]:
    """Map each library's name to its paths, except copies that need a certain processor."""
    if (start := content.find(_MAGIC)) < 0:
        raise FormatError("it is not a cache of glibc's loader", 0)
    cache, order = content[start:], "<" if byte_order == "little" else ">"
    (count,) = struct.unpack_from(f"{order}I", cache.ljust(_HEADER_BYTES, b"\xff"), len(_MAGIC))
    if (end := _HEADER_BYTES + count * _ENTRY_BYTES) > len(cache):
        raise FormatError("it is cut short", len(content))
    strings, paths = Strings(cache, start), dict[str, list[str]]()
    for name, path, hwcaps in struct.iter_unpack(f"{order}4xII4xQ", cache[_HEADER_BYTES:end]):
        if not hwcaps:
            paths.setdefault(strings.text_at(name), []).append(strings.text_at(path))
    return paths
