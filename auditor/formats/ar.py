"""Static archives: GNU, BSD and thin. The published readers drop members or crash on some."""

from collections.abc import Iterator
from dataclasses import dataclass

from auditor.formats.region import Region

MAGIC, THIN_MAGIC = b"!<arch>\n", b"!<thin>\n"
_HEADER_BYTES = 60
_TABLES = (b"/", b"/SYM64/", b"//")


@dataclass(frozen=True)
class Member:
    name: str
    data: Region
    """Empty in a thin archive, whose members lie outside it."""
    is_table: bool
    """The symbol index or the table of long names."""


def members(archive: Region) -> Iterator[Member]:
    is_thin = archive.peek(0, len(MAGIC)) == THIN_MAGIC
    long_names = b""
    offset = len(MAGIC)
    while offset < archive.size:
        header = archive.read(offset, _HEADER_BYTES, "a member's header")
        name, size = header[:16].rstrip(), header[48:58].strip()
        if header[58:] != b"`\n" or not size.isdigit():
            raise archive.error("a member's header is damaged", offset)
        is_table = name in _TABLES
        stored = int(size) if is_table or not is_thin else 0
        data = archive.part(offset + _HEADER_BYTES, stored, "a member")
        if name == b"//":
            long_names = data.peek(0, data.size)
        elif name.startswith(b"#1/") and name[3:].isdigit():
            length = int(name[3:])
            name = data.read(0, length, "a member's name").rstrip(b"\0")
            data = data.part(length, data.size - length, "a member")
        elif name.startswith(b"/") and (digits := name[1:].partition(b":")[0]).isdigit():
            end = long_names.find(b"\n", int(digits))
            if end < 0:
                raise archive.error("a member's name is not in the name table", offset)
            name = long_names[int(digits) : end]
        is_table = is_table or name.startswith(b"__.SYMDEF")
        yield Member(name.removesuffix(b"/").decode(errors="backslashreplace"), data, is_table)
        offset += _HEADER_BYTES + stored + stored % 2
