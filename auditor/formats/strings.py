"""Tables of names, which their users share by offset."""

from auditor.formats.region import FormatError, Region

_ALWAYS_ALLOWED, _MAX_SHARING = 64 << 20, 8


class Strings:
    """Where the names' ends are lost, each would be a copy of the whole table, so they add up."""

    def __init__(self, text: bytes, start: int) -> None:
        self.text, self._start = text + b"\0", start
        self._bytes_left = _ALWAYS_ALLOWED + _MAX_SHARING * len(text)

    @classmethod
    def of(cls, table: Region) -> "Strings":
        return cls(table.whole("a table of names"), table.start)

    def at(self, offset: int) -> bytes:
        if offset >= len(self.text):
            raise FormatError("a name lies outside its table", self._start)
        end = self.text.find(0, offset)
        self._bytes_left -= end - offset
        if self._bytes_left < 0:
            raise FormatError("the names in a table run into each other", self._start + offset)
        return self.text[offset:end]

    def decoded(self, offset: int) -> str:
        return self.at(offset).decode(errors="backslashreplace")
