"""Text from specs and audited files, made fit to show in any format."""

import re

_BEYOND_ASCII = re.compile(r"[^ -~]")
_LONGEST = 4000


def printable(text: str, keep: str = "\n") -> str:
    """Controls, bidi overrides, invisible characters and lone surrogates become their escapes."""

    def escaped(found: re.Match[str]) -> str:
        character = found.group()
        return character if character in keep else repr(character)[1:-1]

    return text if text.isprintable() else _BEYOND_ASCII.sub(escaped, text)


def shorten(text: str, longest: int = _LONGEST, keep: str = "") -> str:
    """A long text loses its middle, since a path ends in its name and a message in its point."""
    if len(text) > longest:
        text = f"{text[: longest // 2]}…{text[-(longest // 2 - 1) :]}"
    return printable(text, keep)
