"""Attribute a file's bytes to components and symbols. No byte counts twice, even if damaged."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from operator import itemgetter

import pycxxfilt

from auditor.core.model.install import UNATTRIBUTED, YaksaLevel
from auditor.formats.symbols import Symbol
from auditor.inventory.components import YAKSA_ROUTINE, ComponentMatcher, nesting_depth
from auditor.inventory.gpu_containers import ImageContainer

_MAX_LISTED_SYMBOLS = 20
# The demangler recurses in C++, and a far longer name overflows its stack.
_MAX_MANGLED_LENGTH = 8192
# No source file has more static code than this, so a longer stretch is another component's.
_MAX_STATIC_BYTES = 256_000

_OFFSET, _SIZE, _NAME = itemgetter(0), itemgetter(1), itemgetter(2)

_Span = tuple[int, int, str | None, bytes | None]
"""Offset, size, component and symbol name. The name is None for a GPU image."""


@dataclass
class Tally:
    components: Counter[str] = field(default_factory=Counter)
    gpu_components: Counter[str] = field(default_factory=Counter)
    symbols: Counter[bytes] = field(default_factory=Counter)

    @property
    def main_component(self) -> str | None:
        ranked = (name for name, _ in self.components.most_common() if name != UNATTRIBUTED)
        return next(ranked, None)


@dataclass(frozen=True)
class ObjectContents:
    """The symbols and GPU images of an ELF file or an archive member."""

    symbols: Sequence[Symbol]
    containers: Sequence[ImageContainer]
    is_object: bool


def tally(units: Sequence[ObjectContents]) -> list[Tally]:
    matcher = ComponentMatcher([symbol.name for unit in units for symbol in unit.symbols])
    return [_tally_unit(unit, matcher) for unit in units]


def sum_tallies(tallies: Iterable[Tally]) -> Tally:
    total = Tally()
    for part in tallies:
        total.components.update(part.components)
        total.gpu_components.update(part.gpu_components)
        total.symbols.update(part.symbols)
    return total


def component_rows(components: Counter[str], size: int) -> dict[str, int]:
    named = Counter({name: n for name, n in components.items() if name != UNATTRIBUTED})
    return dict((named + Counter({UNATTRIBUTED: size - named.total()})).most_common())


def symbol_rows(sizes: Tally, file_size: int) -> dict[str, int]:
    rows: Counter[str] = Counter()
    for name, size in sizes.symbols.most_common(_MAX_LISTED_SYMBOLS):
        rows[demangle(name)] += size
    rows["[smaller symbols]"] += sizes.symbols.total() - rows.total()
    rows["[GPU code]"] += sizes.gpu_components.total()
    rows["[in no symbol]"] += file_size - rows.total()
    return dict((+rows).most_common())


def yaksa_levels(symbol_sizes: Counter[bytes]) -> list[YaksaLevel]:
    by_depth = defaultdict(list)
    for routine in filter(None, map(YAKSA_ROUTINE.search, symbol_sizes)):
        by_depth[nesting_depth(routine)].append(symbol_sizes[routine.string])
    return [
        YaksaLevel(depth=depth, symbols=len(sizes), bytes=sum(sizes))
        for depth, sizes in sorted(by_depth.items())
    ]


def demangle(name: bytes) -> str:
    text = name.decode(errors="backslashreplace")
    # Without the test for _Z, the function `f` would be demangled as the type `float`.
    if text.startswith("_Z") and len(text) <= _MAX_MANGLED_LENGTH:
        with suppress(ValueError):
            return pycxxfilt.demangle(text) or text
    return text or "[unnamed]"


def _tally_unit(unit: ObjectContents, matcher: ComponentMatcher) -> Tally:
    # Plain lists and tuples are for speed: a large libmpi has hundreds of thousands of symbols.
    symbols = _without_aliases(unit.symbols, matcher)
    components = matcher.components(map(_NAME, symbols))
    assign_unmatched = _assign_to_largest if unit.is_object else _assign_to_neighbours
    assign_unmatched(symbols, components)
    spans: list[_Span] = [
        (image.stored.start, image.stored.size, container.component, None)
        for container in unit.containers
        for image in container.images
    ]
    spans += zip(
        map(_OFFSET, symbols), map(_SIZE, symbols), components, map(_NAME, symbols), strict=True
    )
    spans.sort(key=_OFFSET)
    by_name: dict[bytes, int] = {}
    host_bytes: dict[str, int] = defaultdict(int)
    gpu_bytes: dict[str, int] = defaultdict(int)
    end = 0
    for offset, size, component, name in spans:
        # Where spans overlap, the shared bytes belong to the earlier one.
        if offset < end and (size := size - (end - offset)) <= 0:
            continue
        end = (offset if offset > end else end) + size
        if name is None:
            gpu_bytes[component or UNATTRIBUTED] += size
        else:
            host_bytes[component or UNATTRIBUTED] += size
            by_name[name] = by_name.get(name, 0) + size
    return Tally(Counter(host_bytes) + Counter(gpu_bytes), +Counter(gpu_bytes), Counter(by_name))


def _without_aliases(symbols: Sequence[Symbol], matcher: ComponentMatcher) -> list[Symbol]:
    """Keep one symbol per offset, in file order: the largest, or else the first component's."""

    def precedence(symbol: Symbol) -> tuple[int, int, Symbol]:
        return -symbol.size, matcher.rank(symbol.name), symbol

    by_offset: dict[int, Symbol] = {}
    for symbol in symbols:
        if (first := by_offset.setdefault(symbol.offset, symbol)) is not symbol:
            by_offset[symbol.offset] = min(first, symbol, key=precedence)
    return sorted(by_offset.values(), key=_OFFSET)


def _assign_to_largest(symbols: list[Symbol], components: list[str | None]) -> None:
    """Give an object's unmatched symbols, such as static functions, to its largest component."""
    sizes: Counter[str] = Counter()
    for symbol, component in zip(symbols, components, strict=True):
        sizes[component or ""] += symbol.size
    unmatched_bytes = sizes.pop("", 0)
    if sizes and unmatched_bytes <= _MAX_STATIC_BYTES:
        largest = sizes.most_common(1)[0][0]
        components[:] = [component or largest for component in components]


def _assign_to_neighbours(symbols: list[Symbol], components: list[str | None]) -> None:
    """Give unmatched symbols to the component around them, as linkers keep objects together."""
    for before, after in pairwise([i for i, component in enumerate(components) if component]):
        if (
            after - before > 1
            and components[before] == components[after]
            and symbols[before].section == symbols[after].section
            and symbols[after].offset - symbols[before + 1].offset <= _MAX_STATIC_BYTES
        ):
            components[before:after] = [components[before]] * (after - before)
