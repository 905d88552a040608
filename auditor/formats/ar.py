"""Read GNU, BSD and thin static archives. The published readers drop members or crash on some."""

from collections.abc import Iterator
from dataclasses import dataclass

from auditor.formats.region import Region

MAGIC, THIN_MAGIC = b"!<arch>\n", b"!<thin>\n"
MAX_MEMBERS = 1_000_000
HEADER_BYTES, _MAX_NAME_LENGTH = 60, 4096
INDEX_WORD_SIZES = {b"/": 4, b"/SYM64/": 8}
_TABLE_NAMES = (b"/", b"/SYM64/", b"//")


@dataclass(frozen=True)
class Member:
    name: str
    data: Region
    """Empty in a thin archive, whose members are separate files."""
    is_table: bool
    """Whether this is the symbol index or the long-name table."""


def members(archive: Region) -> Iterator[Member]:
    is_thin = archive.peek(0, len(MAGIC)) == THIN_MAGIC
    long_names = b""
    offset = len(MAGIC)
    for _ in range(MAX_MEMBERS):
        if offset >= archive.size:
            return
        header = archive.read(offset, HEADER_BYTES, "a member's header")
        name, size = header[:16].rstrip(), header[48:58].strip()
        if header[58:] != b"`\n" or not size.isdigit():
            raise archive.error("a member's header is damaged", offset)
        is_table = name in _TABLE_NAMES
        stored_size = int(size) if is_table or not is_thin else 0
        data = archive.part(offset + HEADER_BYTES, stored_size, "a member")
        if name == b"//":
            long_names = data.read_all("the name table")
        elif name in INDEX_WORD_SIZES and offset == len(MAGIC):
            _check_index(archive, data, INDEX_WORD_SIZES[name])
        elif name.startswith(b"#1/") and name[3:].isdigit():
            length = int(name[3:])
            name = data.read(0, min(length, _MAX_NAME_LENGTH), "a member's name").rstrip(b"\0")
            data = data.part(length, data.size - length, "a member")
        elif name.startswith(b"/") and (digits := name[1:].partition(b":")[0]).isdigit():
            end = long_names.find(b"\n", int(digits), int(digits) + _MAX_NAME_LENGTH)
            if end < 0:
                raise archive.error("a member's name is not in the name table", offset)
            name = long_names[int(digits) : end]
        is_table = is_table or name.startswith(b"__.SYMDEF")
        yield Member(name.removesuffix(b"/").decode(errors="backslashreplace"), data, is_table)
        offset += HEADER_BYTES + stored_size + stored_size % 2
    raise archive.error(f"the archive has {MAX_MEMBERS:,} members or more", offset)


def _check_index(archive: Region, index: Region, word_size: int) -> None:
    """Check that the last indexed member exists. Nothing else reveals a cut between members."""
    count = int.from_bytes(index.peek(0, word_size))
    if count and (last := int.from_bytes(index.read(count * word_size, word_size, "the index"))):
        archive.part(last, HEADER_BYTES, "a member that the index lists")


def indexed_offsets(index: Region, word_size: int) -> list[int]:
    """Return the offset of the member that defines each symbol in the index."""
    count = int.from_bytes(index.peek(0, word_size))
    words = index.part(word_size, count * word_size, "the index").read_all("the index")
    return [int.from_bytes(words[at : at + word_size]) for at in range(0, len(words), word_size)]
