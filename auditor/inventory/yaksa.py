"""What the names of yaksa's generated routines tell."""

import re

# One word for each level of nesting. Assertions keep these names in a stripped library.
_NESTED = (
    rb"yaksuri_(?:seqi|cudai|hipi)_(?:kernel_)?(?P<job>op|pack|unpack)_(?:[A-Z]+_)?"
    rb"(?P<nest>(?:(?:hvector|blkhindx|hindexed|contig|resized)_){%d,})"
)
ROUTINE = re.compile(_NESTED % 0)


def depth(routine: re.Match[bytes]) -> int:
    return depth_of(routine["nest"])


def depth_of(nest: bytes) -> int:
    return nest.count(b"_")


def deepest_routine(text: bytes) -> re.Match[bytes] | None:
    """Deeper ones are looked for only after each find, so that most names are never unpacked."""
    deepest, start, least = None, 0, 1
    while found := re.compile(_NESTED % least).search(text, start):
        deepest, start, least = found, found.end(), depth(found) + 1
    return deepest
