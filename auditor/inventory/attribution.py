"""A file's bytes by component and by symbol. No byte is counted twice, even in a damaged file."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from operator import itemgetter

import pycxxfilt

from auditor.core.model.install import UNATTRIBUTED, YaksaLevel
from auditor.formats.symbols import Symbol
from auditor.inventory.components import ROUTINE, Owners, depth_of
from auditor.inventory.gpu_containers import ImageContainer

_LARGEST_SYMBOLS = 20
# The demangler recurses in C++, and a far longer name overflows its stack.
_LONGEST_MANGLED = 8192
# More than any one source file's static functions; a longer run is someone else's code.
_LONGEST_RUN = 256_000

_OFFSET, _SIZE, _NAME = itemgetter(0), itemgetter(1), itemgetter(2)

_Span = tuple[int, int, str | None, bytes | None]
"""Offset, size, component, and the symbol's name, which a GPU image lacks."""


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
    """An ELF file, alone or as a member of an archive."""

    symbols: Sequence[Symbol]
    containers: Sequence[ImageContainer]
    is_object: bool


def tally(units: Sequence[ObjectContents]) -> list[Tally]:
    owners = Owners([symbol.name for unit in units for symbol in unit.symbols])
    return [_tally(unit, owners) for unit in units]


def total(tallies: Iterable[Tally]) -> Tally:
    whole = Tally()
    for each in tallies:
        whole.components.update(each.components)
        whole.gpu_components.update(each.gpu_components)
        whole.symbols.update(each.symbols)
    return whole


def component_rows(components: Counter[str], size: int) -> dict[str, int]:
    named = Counter({name: n for name, n in components.items() if name != UNATTRIBUTED})
    return dict((named + Counter({UNATTRIBUTED: size - named.total()})).most_common())


def symbol_rows(counted: Tally, size: int) -> dict[str, int]:
    rows: Counter[str] = Counter()
    for name, taken in counted.symbols.most_common(_LARGEST_SYMBOLS):
        rows[demangled(name)] += taken
    rows["[smaller symbols]"] += counted.symbols.total() - rows.total()
    rows["[GPU code]"] += counted.gpu_components.total()
    rows["[in no symbol]"] += size - rows.total()
    return dict((+rows).most_common())


def yaksa_levels(counted: Tally) -> list[YaksaLevel]:
    by_nest = defaultdict(list)
    routines = map(ROUTINE.search, counted.symbols)
    for routine, size in zip(routines, counted.symbols.values(), strict=True):
        if routine:
            by_nest[routine["nest"]].append(size)
    sizes: dict[int, list[int]] = defaultdict(list)
    for nest, each in by_nest.items():
        sizes[depth_of(nest)] += each
    return [
        YaksaLevel(depth=depth, symbols=len(each), bytes=sum(each))
        for depth, each in sorted(sizes.items())
    ]


def demangled(name: bytes) -> str:
    text = name.decode(errors="backslashreplace")
    # Without that prefix, the function `f` would be read as the type `float`.
    if text.startswith("_Z") and len(text) <= _LONGEST_MANGLED:
        with suppress(ValueError):
            return pycxxfilt.demangle(text) or text
    return text or "[unnamed]"


def _tally(unit: ObjectContents, owners: Owners) -> Tally:
    """Plain lists and tuples throughout: a large libmpi has hundreds of thousands of symbols."""
    symbols = _without_aliases(unit.symbols, owners)
    components = owners.components(map(_NAME, symbols))
    (_adopt_into_largest if unit.is_object else _adopt_between_neighbours)(symbols, components)
    spans: list[_Span] = list(_image_spans(unit.containers))
    spans += zip(
        map(_OFFSET, symbols), map(_SIZE, symbols), components, map(_NAME, symbols), strict=True
    )
    spans.sort(key=_OFFSET)
    by_name: dict[bytes, int] = {}
    in_symbols: dict[str | None, int] = defaultdict(int)
    in_images: dict[str | None, int] = defaultdict(int)
    counted = 0
    for offset, size, component, name in spans:
        if offset < counted and (size := size - (counted - offset)) <= 0:
            continue
        counted = (offset if offset > counted else counted) + size
        if name is None:
            in_images[component] += size
        else:
            in_symbols[component] += size
            by_name[name] = by_name.get(name, 0) + size
    on_host, on_gpu = (
        Counter({name or UNATTRIBUTED: size for name, size in sizes.items()})
        for sizes in (in_symbols, in_images)
    )
    return Tally(on_host + on_gpu, +on_gpu, Counter(by_name))


def _without_aliases(symbols: Sequence[Symbol], owners: Owners) -> list[Symbol]:
    """In the file's order. Of those at one place the largest stays, then the first owner's."""

    def precedence(symbol: Symbol) -> tuple[int, int, Symbol]:
        return -symbol.size, owners.rank(symbol.name), symbol

    by_offset: dict[int, Symbol] = {}
    for symbol in symbols:
        if (first := by_offset.setdefault(symbol.offset, symbol)) is not symbol:
            by_offset[symbol.offset] = min(first, symbol, key=precedence)
    return sorted(by_offset.values(), key=_OFFSET)


def _adopt_into_largest(symbols: list[Symbol], components: list[str | None]) -> None:
    """An object's static functions have plain names, but one owner."""
    sizes: Counter[str] = Counter()
    for symbol, component in zip(symbols, components, strict=True):
        sizes[component or ""] += symbol.size
    strays = sizes.pop("", 0)
    if sizes and strays <= _LONGEST_RUN:
        largest = sizes.most_common(1)[0][0]
        components[:] = [component or largest for component in components]


def _adopt_between_neighbours(symbols: list[Symbol], components: list[str | None]) -> None:
    """A linker keeps each object together, so plain names inside a component belong to it."""
    for before, after in pairwise([at for at, component in enumerate(components) if component]):
        if (
            after - before > 1
            and components[before] == components[after]
            and symbols[before].section == symbols[after].section
            and symbols[after].offset - symbols[before + 1].offset <= _LONGEST_RUN
        ):
            components[before:after] = [components[before]] * (after - before)


def _image_spans(containers: Sequence[ImageContainer]) -> Iterator[_Span]:
    for each in containers:
        yield from ((i.stored.start, i.stored.size, each.component, None) for i in each.images)
