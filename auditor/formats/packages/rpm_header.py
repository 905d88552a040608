"""The header of an RPM: tags, each with a list of numbers or of strings."""

import struct

from auditor.formats.region import Region

_LEAD_BYTES, _MAGIC = 96, b"\x8e\xad\xe8\x01"
# magic, number of tags, size of their values
_INTRO = struct.Struct(">4s4xII")
# tag, type, where its values start, how many there are
_TAG = struct.Struct(">IIII")
_MOST_TAGS, _LARGEST_STORE = 0xFFFF, 0x0FFFFFFF  # As in rpm itself.
_MOST_VALUES = 1_000_000
_NUMBERS = {3: "H", 4: "I", 5: "Q"}


class Header:
    """A signature of the same form comes first, and is padded to eight bytes."""

    def __init__(self, file: Region) -> None:
        _, signature = _parts(file, _LEAD_BYTES)
        end = signature.start - file.start + signature.size
        index, self._store = _parts(file, end + -end % 8)
        self._tags = {tag: rest for tag, *rest in _TAG.iter_unpack(index.whole("the RPM header"))}
        self._values = self._store.whole("the RPM header")
        end = self._store.start - file.start + self._store.size
        self.payload = file.part(end, file.size - end, "the payload")

    def numbers(self, tag: int) -> tuple[int, ...]:
        kind, offset, count = self._place(tag)
        layout = struct.Struct(f">{count}{_NUMBERS.get(kind, 'B')}")
        return self._store.unpack(layout, offset, "the RPM header")

    def strings(self, tag: int) -> list[str]:
        _, offset, count = self._place(tag)
        values = self._values[offset:].split(b"\0", count)[:count]
        return [each.decode(errors="backslashreplace") for each in values]

    def _place(self, tag: int) -> list[int]:
        place = self._tags.get(tag, [0, 0, 0])
        if place[2] > _MOST_VALUES:
            raise self._store.error(f"the RPM header lists over {_MOST_VALUES:,} values", 0)
        return place


def _parts(file: Region, offset: int) -> tuple[Region, Region]:
    magic, tags, size = file.unpack(_INTRO, offset, "the RPM header")
    if magic != _MAGIC or tags > _MOST_TAGS or size > _LARGEST_STORE:
        raise file.error("the RPM header is damaged", offset)
    index = file.part(offset + _INTRO.size, tags * _TAG.size, "the RPM header")
    return index, file.part(offset + _INTRO.size + index.size, size, "the RPM header")
