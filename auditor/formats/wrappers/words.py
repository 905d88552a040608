"""Text that remembers the line on which each part of it was written."""

import re
from collections.abc import Iterator
from typing import NamedTuple


class Piece(NamedTuple):
    text: str
    line: int
    variable: str = ""
    """The one that it was first assigned to."""


Value = list[Piece]


def words_of(value: Value) -> Iterator[Piece]:
    """Split at blanks. A word is placed where the most of it was written."""
    word: Value = []
    for piece in (*value, Piece(" ", 0)):
        for part in re.findall(r"\s+|\S+", piece.text):
            if not part.isspace():
                word.append(piece._replace(text=part))
            elif word:
                longest = max(word, key=lambda each: len(each.text))
                yield longest._replace(text=text_of(word))
                word = []


def text_of(value: Value) -> str:
    return "".join(piece.text for piece in value)
