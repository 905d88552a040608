"""Make text from specs and audited files safe to show in any format."""

import re

_NOT_PRINTABLE_ASCII = re.compile(r"[^ -~]")
_MAX_LENGTH = 4000


def printable(text: str, keep: str = "\n") -> str:
    """Escape control characters, bidi overrides, invisible characters and lone surrogates."""

    def escape(match: re.Match[str]) -> str:
        return match[0] if match[0] in keep else repr(match[0])[1:-1]

    return text if text.isprintable() else _NOT_PRINTABLE_ASCII.sub(escape, text)


def shorten(text: str, max_length: int = _MAX_LENGTH, keep: str = "") -> str:
    """Make text printable. Long text is cut in the middle, since the end of a path matters most."""
    if len(text) > max_length:
        text = f"{text[: max_length // 2]}…{text[-(max_length // 2 - 1) :]}"
    return printable(text, keep)
