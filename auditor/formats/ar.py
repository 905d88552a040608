"""Static archives: GNU, BSD and thin. The published readers drop members or crash on some."""

from collections.abc import Iterator
from dataclasses import dataclass

from auditor.formats.region import Region

MAGIC, THIN_MAGIC = b"!<arch>\n", b"!<thin>\n"
MAX_MEMBERS = 1_000_000
_HEADER_BYTES, _LONGEST_NAME = 60, 4096
_INDEX_WORD = {b"/": 4, b"/SYM64/": 8}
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
    for _ in range(MAX_MEMBERS):
        if offset >= archive.size:
            return
        header = archive.read(offset, _HEADER_BYTES, "a member's header")
        name, size = header[:16].rstrip(), header[48:58].strip()
        if header[58:] != b"`\n" or not size.isdigit():
            raise archive.error("a member's header is damaged", offset)
        is_table = name in _TABLES
        stored = int(size) if is_table or not is_thin else 0
        data = archive.part(offset + _HEADER_BYTES, stored, "a member")
        if name == b"//":
            long_names = data.whole("the table of names")
        elif name in _INDEX_WORD and offset == len(MAGIC):
            _check_index(archive, data, _INDEX_WORD[name])
        elif name.startswith(b"#1/") and name[3:].isdigit():
            length = int(name[3:])
            name = data.read(0, min(length, _LONGEST_NAME), "a member's name").rstrip(b"\0")
            data = data.part(length, data.size - length, "a member")
        elif name.startswith(b"/") and (digits := name[1:].partition(b":")[0]).isdigit():
            end = long_names.find(b"\n", int(digits), int(digits) + _LONGEST_NAME)
            if end < 0:
                raise archive.error("a member's name is not in the name table", offset)
            name = long_names[int(digits) : end]
        is_table = is_table or name.startswith(b"__.SYMDEF")
        yield Member(name.removesuffix(b"/").decode(errors="backslashreplace"), data, is_table)
        offset += _HEADER_BYTES + stored + stored % 2
    raise archive.error(f"it has {MAX_MEMBERS:,} members or more", offset)


def _check_index(archive: Region, index: Region, word: int) -> None:
    """Nothing else shows that an archive was cut between two members."""
    symbols = int.from_bytes(index.peek(0, word))
    if symbols and (last := int.from_bytes(index.read(symbols * word, word, "the index"))):
        archive.part(last, _HEADER_BYTES, "a member that the index lists")
