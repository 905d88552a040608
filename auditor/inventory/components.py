"""Whose code a name is, by the patterns in components.yaml."""

import re
from collections.abc import Collection, Iterable
from functools import cache
from itertools import filterfalse
from pathlib import Path

import yaml

# One word for each level of nesting. Assertions keep these names in a stripped library.
_NESTED = (
    rb"yaksuri_(?:seqi|cudai|hipi)_(?:kernel_)?(?P<job>op|pack|unpack)_(?:[A-Z]+_)?"
    rb"(?P<nest>(?:(?:hvector|blkhindx|hindexed|contig|resized)_){%d,})"
)
ROUTINE = re.compile(_NESTED % 0)


@cache
def _patterns() -> dict[str, dict[str, str]]:
    listed = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text(encoding="utf-8"))
    return {name: keys | {"symbols": "|".join(keys["symbols"])} for name, keys in listed.items()}


@cache
def _commonest() -> re.Pattern[bytes]:
    """The first component takes its names whatever else there is, and they are most of libmpi."""
    return re.compile(next(iter(_patterns().values()))["symbols"].encode())


class Owners:
    """For one file, since what a name means depends on what else the file defines."""

    def __init__(self, names: Collection[bytes]) -> None:
        lines = b"\n" + b"\n".join(filterfalse(_commonest().match, names)) + b"\n"
        present = {
            component: keys["symbols"]
            for component, keys in _patterns().items()
            if re.search(f"(?m)\n(?:{keys.get('requires', '')})".encode(), lines)
        }
        self._components = [*present, None]
        self._pattern = re.compile(
            "|".join(f"({each})" for each in (*present.values(), "")).encode()
        )

    def rank(self, name: bytes) -> int:
        """Lower for an earlier component, and highest for a name that none takes."""
        match = self._pattern.match(name)
        return match.lastindex - 1 if match and match.lastindex else len(self._components) - 1

    def components(self, names: Iterable[bytes]) -> list[str | None]:
        by_group = [None, *self._components]
        return [each and by_group[each.lastindex or 0] for each in map(self._pattern.match, names)]


def kernel_owner(opening: bytes) -> str | None:
    for component, keys in _patterns().items():
        if "kernels" in keys and re.search(keys["kernels"].encode(), opening):
            return component
    return None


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
