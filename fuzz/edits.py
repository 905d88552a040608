"""Edits that damage a seed."""

import re
from typing import NamedTuple

EDIT_KINDS = ("overwrite", "insert", "replace word", "delete", "repeat", "cut")
_NUMBERS = (0, 1, 0x7F, 0xFF, 0xFFFF, 2**31 - 1, 2**32 - 1, 2**40, 2**63, 2**64 - 1)
_WORDS = (
    "null true [] {} [[]] [1] {a:} 0 -1 1e999 nan inf 0.0 &a *a <<: !!set ~ .. / $ ${ $( ` ' \" \\"
    ' "\\ud800" "\\0" ² ٣ \ufeff'
)
TOKENS = (
    *(number.to_bytes(max(number.bit_length() + 7, 8) // 8, "little") for number in _NUMBERS),
    *(word.encode() for word in _WORDS.split()),
    *(b"", b"\n", b" ", bytes(8), b"9" * 30, b"9" * 5000, b"(" * 1200),
)
_WORD = re.compile(rb'"[^"\n]*"|[\w.+-]+')


class Edit(NamedTuple):
    kind: str
    offset: int
    """The offset wraps around at the end of the data."""
    length: int
    token: bytes


def apply_edit(data: bytes, edit: Edit) -> bytes:
    kind, offset, length, token = edit
    offset %= len(data) + 1
    if kind == "replace word" and (word := _WORD.search(data, offset)):
        return data[: word.start()] + token + data[word.end() :]
    inserted, removed = {
        "overwrite": (token, len(token)),
        "delete": (b"", length),
        "repeat": (data[offset : offset + length] * 100, 0),
        "cut": (b"", len(data)),
    }.get(kind, (token, 0))
    return data[:offset] + inserted + data[offset + removed :]
