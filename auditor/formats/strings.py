"""ELF string tables, in which names are looked up by offset."""

from itertools import repeat

from auditor.formats.region import FormatError, Region

_BASE_BUDGET, _BUDGET_PER_BYTE = 64 << 20, 8
_FEW_NAMES, _MAX_BYTES_SEARCHED = 100, 10**10


class Strings:
    """A string table. Lookups share a budget: without NULs, each would copy the entire table."""

    def __init__(self, text: bytes, start: int) -> None:
        self.text, self._start = text + b"\0", start
        self._bytes_left = _BASE_BUDGET + _BUDGET_PER_BYTE * len(text)

    @classmethod
    def read(cls, table: Region) -> "Strings":
        return cls(table.read_all("a string table"), table.start)

    def bytes_at(self, offset: int) -> bytes:
        if offset >= len(self.text):
            raise FormatError("a name lies outside its string table", self._start)
        end = self.text.find(0, offset)
        self._bytes_left -= end - offset
        if self._bytes_left < 0:
            raise FormatError("a string table has unterminated names", self._start + offset)
        return self.text[offset:end]

    def all_at(self, offsets: list[int]) -> list[bytes]:
        """Look up many names, several times faster than one by one."""
        text = self.text
        longest = max(map(len, text.split(b"\0"))) if len(offsets) > _FEW_NAMES else len(text)
        if max(offsets, default=0) < len(text) and longest * len(offsets) < _MAX_BYTES_SEARCHED:
            ends = list(map(text.find, repeat(0), offsets))
            if (size := sum(ends) - sum(offsets)) <= self._bytes_left:
                self._bytes_left -= size
                return [text[start:end] for start, end in zip(offsets, ends, strict=True)]
        return list(map(self.bytes_at, offsets))

    def text_at(self, offset: int) -> str:
        return self.bytes_at(offset).decode(errors="backslashreplace")
