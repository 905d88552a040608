"""A file's bytes by component and by symbol. No byte is counted twice, even in a damaged file."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter

import pycxxfilt

from auditor.formats.gpu_image import GpuImage
from auditor.formats.symbols import Symbol
from auditor.inventory import yaksa
from auditor.inventory.components import Owners, kernel_owner
from auditor.inventory.facts import YaksaLevel

UNATTRIBUTED = "[unattributed]"
_LARGEST_SYMBOLS = 20
# More than any one source file's static functions; a longer run is someone else's code.
_LONGEST_RUN = 256_000


@dataclass(slots=True)
class _Span:
    offset: int
    size: int
    component: str | None
    symbol: Symbol | None = None
    """None for a GPU image."""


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
class Unit:
    """An ELF file, alone or as a member of an archive."""

    symbols: Sequence[Symbol]
    images: Sequence[GpuImage]
    is_object: bool


def tally(units: Sequence[Unit]) -> list[Tally]:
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
    sizes = defaultdict(list)
    for name, size in counted.symbols.items():
        if routine := yaksa.ROUTINE.search(name):
            sizes[yaksa.depth(routine)].append(size)
    return [
        YaksaLevel(depth=depth, symbols=len(each), bytes=sum(each))
        for depth, each in sorted(sizes.items())
    ]


def demangled(name: bytes) -> str:
    text = name.decode(errors="backslashreplace")
    # Without that prefix, the function `f` would be read as the type `float`.
    if text.startswith("_Z"):
        with suppress(ValueError):
            return pycxxfilt.demangle(text) or text
    return text or "[unnamed]"


def _tally(unit: Unit, owners: Owners) -> Tally:
    named = list(_without_aliases(unit.symbols, owners))
    if unit.is_object:
        _adopt_into_largest(named)
    else:
        for _, spans in groupby(named, key=lambda span: span.symbol and span.symbol.section):
            _adopt_between_neighbours(spans)
    result, counted = Tally(), 0
    for span in sorted([*_image_spans(unit.images), *named], key=attrgetter("offset")):
        size = span.offset + span.size - max(span.offset, counted)
        if size > 0:
            counted = span.offset + span.size
            result.components[span.component or UNATTRIBUTED] += size
            if span.symbol:
                result.symbols[span.symbol.name] += size
            else:
                result.gpu_components[span.component or UNATTRIBUTED] += size
    return result


def _without_aliases(symbols: Sequence[Symbol], owners: Owners) -> Iterator[_Span]:
    ranked = sorted((each.offset, -each.size, owners.rank(each.name), each) for each in symbols)
    last = None
    for offset, _, rank, symbol in ranked:
        if offset != last:
            yield _Span(offset, symbol.size, owners.component(rank), symbol)
        last = offset


def _adopt_into_largest(spans: list[_Span]) -> None:
    """An object's static functions have plain names, but one owner."""
    sizes: Counter[str] = Counter()
    for span in spans:
        sizes[span.component or ""] += span.size
    strays = sizes.pop("", 0)
    if sizes and strays <= _LONGEST_RUN:
        largest = sizes.most_common(1)[0][0]
        for span in spans:
            span.component = span.component or largest


def _adopt_between_neighbours(spans: Iterable[_Span]) -> None:
    """A linker keeps each object together, so plain names inside a component belong to it."""
    before: _Span | None = None
    strays: list[_Span] = []
    for span in spans:
        if span.component is None:
            strays.append(span)
            continue
        is_near = strays and span.offset - strays[0].offset <= _LONGEST_RUN
        if is_near and before and before.component == span.component:
            for stray in strays:
                stray.component = span.component
        before, strays = span, []


def _image_spans(images: Sequence[GpuImage]) -> Iterator[_Span]:
    for _, grouped in groupby(images, key=attrgetter("container")):
        siblings = list(grouped)
        # Only the cheapest is unpacked. Link-time IR does not show its names.
        sample = min(siblings, key=lambda image: (image.kind == "lto", image.unpacked_bytes))
        owner = kernel_owner(sample.opening())
        yield from (_Span(image.stored.start, image.stored.size, owner) for image in siblings)
