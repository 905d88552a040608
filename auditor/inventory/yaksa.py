"""What the names of yaksa's generated routines tell."""

import re

# One word for each level of nesting. Assertions keep these names in a stripped library.
ROUTINE = re.compile(
    rb"yaksuri_(?:seqi|cudai|hipi)_(?:kernel_)?(?P<job>op|pack|unpack)_(?:[A-Z]+_)?"
    rb"(?P<nest>(?:(?:hvector|blkhindx|hindexed|contig|resized)_)*)"
)


def depth(routine: re.Match[bytes]) -> int:
    return routine["nest"].count(b"_")
