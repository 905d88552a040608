"""Text that remembers the line on which each part of it was written."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from auditor.formats.region import FormatError

MAX_EXPANDED, _COST_OF_A_PIECE = 2_000_000, 4


class Fragment(NamedTuple):
    text: str
    line: int
    variable: str = ""
    """The one that it was first assigned to."""


TrackedText = list[Fragment]


def words_of(value: TrackedText) -> Iterator[Fragment]:
    """Split at blanks. A word is placed where the most of it was written."""
    word: TrackedText = []
    for piece in (*value, Fragment(" ", 0)):
        for part in re.findall(r"\s+|\S+", piece.text):
            if not part.isspace():
                word.append(piece._replace(text=part))
            elif word:
                longest = max(word, key=lambda each: len(each.text))
                yield longest._replace(text=text_of(word))
                word = []


def text_of(value: TrackedText) -> str:
    return "".join(piece.text for piece in value)


class ExpansionBudget:
    """A variable that holds itself twice doubles with each line, so all that is used adds up."""

    def __init__(self) -> None:
        self._left = MAX_EXPANDED

    def taken(self, value: TrackedText) -> TrackedText:
        self.spend(sum(len(piece.text) + _COST_OF_A_PIECE for piece in value))
        return value

    def spend(self, characters: int) -> None:
        self._left -= characters
        if self._left < 0:
            raise FormatError("its variables expand further than a wrapper's do", 0)
