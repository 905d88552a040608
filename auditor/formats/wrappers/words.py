"""Text that records the source line of each of its fragments."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from auditor.formats.region import FormatError

MAX_EXPANDED_CHARS, _FRAGMENT_COST = 2_000_000, 4


class Fragment(NamedTuple):
    text: str
    line: int
    variable: str = ""
    """The variable that the text was first assigned to."""


TrackedText = list[Fragment]


def words_of(value: TrackedText) -> Iterator[Fragment]:
    """Split at whitespace. Each word gets the line and variable of its longest fragment."""
    word: TrackedText = []
    for fragment in (*value, Fragment(" ", 0)):
        for part in re.findall(r"\s+|\S+", fragment.text):
            if not part.isspace():
                word.append(fragment._replace(text=part))
            elif word:
                longest = max(word, key=lambda fragment: len(fragment.text))
                yield longest._replace(text=text_of(word))
                word = []


def text_of(value: TrackedText) -> str:
    return "".join(fragment.text for fragment in value)


class ExpansionBudget:
    """A limit on the total text expanded, since a line like `a=$a$a` doubles a variable."""

    def __init__(self) -> None:
        self._remaining = MAX_EXPANDED_CHARS

    def charge(self, value: TrackedText) -> TrackedText:
        self.spend(sum(len(fragment.text) + _FRAGMENT_COST for fragment in value))
        return value

    def spend(self, characters: int) -> None:
        self._remaining -= characters
        if self._remaining < 0:
            raise FormatError("the variables expand to more text than any wrapper needs", 0)
