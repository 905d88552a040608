"""Match symbols and GPU kernels to components, using the patterns in components.yaml."""

import re
from collections.abc import Collection, Iterable
from functools import cache
from itertools import filterfalse
from pathlib import Path

import yaml

# A yaksa routine's name has one word per level of nesting; %d is the minimum depth.
# Assertion messages keep these names even in a stripped library.
_ROUTINE_TEMPLATE = (
    rb"yaksuri_(?:seqi|cudai|hipi)_(?:kernel_)?(?P<operation>op|pack|unpack)_(?:[A-Z]+_)?"
    rb"(?P<nesting>(?:(?:hvector|blkhindx|hindexed|contig|resized)_){%d,})"
)
YAKSA_ROUTINE = re.compile(_ROUTINE_TEMPLATE % 0)


@cache
def _patterns() -> dict[str, dict[str, str]]:
    table = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text(encoding="utf-8"))
    return {name: entry | {"symbols": "|".join(entry["symbols"])} for name, entry in table.items()}


class ComponentMatcher:
    """Matches one file's symbols. A name's component depends on what else the file defines."""

    def __init__(self, names: Collection[bytes]) -> None:
        # The first component always wins its names, which are most of libmpi, so skip them.
        first_pattern = re.compile(next(iter(_patterns().values()))["symbols"].encode())
        lines = b"\n" + b"\n".join(filterfalse(first_pattern.match, names)) + b"\n"
        present = {
            component: entry["symbols"]
            for component, entry in _patterns().items()
            if re.search(f"(?m)\n(?:{entry.get('requires', '')})".encode(), lines)
        }
        self._components = [*present, None]
        groups = (f"({pattern})" for pattern in (*present.values(), ""))
        self._pattern = re.compile("|".join(groups).encode())

    def rank(self, name: bytes) -> int:
        """Return the position of the name's component. An unmatched name ranks last."""
        match = self._pattern.match(name)
        return match.lastindex - 1 if match and match.lastindex else len(self._components) - 1

    def components(self, names: Iterable[bytes]) -> list[str | None]:
        by_group, matches = [None, *self._components], map(self._pattern.match, names)
        return [match and by_group[match.lastindex or 0] for match in matches]


def kernel_component(image_start: bytes) -> str | None:
    for component, entry in _patterns().items():
        if "kernels" in entry and re.search(entry["kernels"].encode(), image_start):
            return component
    return None


def nesting_depth(routine: re.Match[bytes]) -> int:
    return routine["nesting"].count(b"_")


def deepest_routine(text: bytes) -> re.Match[bytes] | None:
    # After each match only deeper routines are searched for, so the regex skips most names.
    deepest, start, min_depth = None, 0, 1
    while match := re.compile(_ROUTINE_TEMPLATE % min_depth).search(text, start):
        deepest, start, min_depth = match, match.end(), nesting_depth(match) + 1
    return deepest
