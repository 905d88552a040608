"""The ways in which a seed is damaged."""

import re
from typing import NamedTuple

HOWS = ("overwrite", "insert", "replace word", "delete", "repeat", "cut")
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
    how: str
    at: int
    """Taken modulo the length."""
    length: int
    token: bytes


def edited(data: bytes, edit: Edit) -> bytes:
    how, at, length, token = edit
    at %= len(data) + 1
    if how == "replace word" and (word := _WORD.search(data, at)):
        return data[: word.start()] + token + data[word.end() :]
    put, taken = {
        "overwrite": (token, len(token)),
        "delete": (b"", length),
        "repeat": (data[at : at + length] * 100, 0),
        "cut": (b"", len(data)),
    }.get(how, (token, 0))
    return data[:at] + put + data[at + taken :]
