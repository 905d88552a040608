"""Estimate a whole library's size from the sample's object files."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from auditor.core.model.gpu import GpuCode, GpuSample
from auditor.core.model.install import Attribution, File, YaksaLevel
from auditor.formats import elf
from auditor.formats.symbols import definitions
from auditor.inventory.attribution import component_rows
from auditor.inventory.gpu_containers import IMAGE_READERS
from auditor.inventory.scan import opened, scan_file
from auditor.workflows.forecast.makefiles import CompileUnit

_MERGED_STRINGS = re.compile(r"\.rodata(\..*)?\.str\d|\.debug_(line_)?str$")
# Addresses that are stored in data must be relocated again when the library is loaded.
_KEPT_RELOCATIONS = re.compile(r"\.rela?\.(t?data|(init|fini)_array|[cd]tors|\w+FatBinSegment)")
_SYMBOL_ENTRY, _UNWIND_INDEX_ENTRY, _HASH_AND_VERSION = 24, 8, 8
LIBRARY, ARCHIVE = "lib/libmpi.so.12", "lib/libmpi.a"


@dataclass(frozen=True)
class Footprint:
    file: File
    loaded_bytes: int
    debug_bytes: int
    symbol_bytes: int
    strings: frozenset[tuple[str, bytes]]
    """By section. The linker keeps one of each, however many objects have it."""


def footprint(path: Path) -> Footprint:
    loaded = debug = symbol_bytes = 0
    strings = set()
    with opened(path) as region:
        binary = elf.read_elf(region)
        for section in binary.sections:
            name, size = section.name, section.data.size
            if _MERGED_STRINGS.match(name):
                home = ".rodata" if section.is_loaded else name
                strings |= {(home, each) for each in section.data.peek(0, size).split(b"\0")}
            elif section.is_loaded or _KEPT_RELOCATIONS.match(name):
                loaded += size
            elif name.startswith(".debug"):
                debug += size
        for symbol in definitions(binary):
            symbol_bytes += _SYMBOL_ENTRY
            strings.add((".strtab", symbol.name))
            loaded += _UNWIND_INDEX_ENTRY * symbol.is_function
            if symbol.is_exported:
                loaded += _SYMBOL_ENTRY + _HASH_AND_VERSION + len(symbol.name) + 1
    return Footprint(scan_file(path, path.name), loaded, debug, symbol_bytes, frozenset(strings))


@dataclass(frozen=True)
class Measured:
    weight: float
    footprint: Footprint


def linked_bytes(footprints: Mapping[CompileUnit, Footprint]) -> tuple[dict[CompileUnit, int], int]:
    """What is each object's own, and the strings that several share, which are not multiplied."""
    uses = Counter(string for each in footprints.values() for string in each.strings)
    own = {
        piece: each.loaded_bytes
        + each.debug_bytes
        + each.symbol_bytes
        + sum(len(string[1]) + 1 for string in each.strings if uses[string] == 1)
        for piece, each in footprints.items()
    }
    return own, sum(len(string) + 1 for (_, string), users in uses.items() if users > 1)


def library_like(sample: Sequence[Measured], size: int) -> File:
    unloaded = _total(sample, lambda each: each.debug_bytes + each.symbol_bytes)
    debug = _total(sample, lambda each: each.debug_bytes)
    library = _file_like(sample, LIBRARY, size, debug)
    return library.model_copy(update={"kind": "shared-library", "loaded_span": size - unloaded})


def archive_like(sample: Sequence[Measured]) -> File:
    size = _total(sample, lambda each: each.file.bytes)
    archive = _file_like(sample, ARCHIVE, size, _total(sample, lambda each: each.file.debug_bytes))
    return archive.model_copy(update={"kind": "archive"})


def _file_like(sample: Sequence[Measured], path: str, size: int, debug: int) -> File:
    every_section = _rows(sample, lambda file: file.sections)
    sections = Counter({name: every_section[name] for name in (*IMAGE_READERS, ".text")})
    sections[".debug"] = debug
    sections["[the rest]"] = size - sections.total()
    level_bytes = _rows(sample, lambda f: {str(each.depth): each.bytes for each in f.yaksa_levels})
    symbols = _rows(sample, lambda f: {str(each.depth): each.symbols for each in f.yaksa_levels})
    return File(
        path=path,
        bytes=size,
        sections=dict(+sections),
        components=component_rows(_rows(sample, lambda file: file.components), size),
        gpu_components=dict(_rows(sample, lambda file: file.gpu_components)),
        attribution=Attribution(source="symbols"),
        symbol_count=_total(sample, lambda each: each.file.symbol_count or 0),
        yaksa_levels=[
            YaksaLevel(depth=int(depth), symbols=symbols[depth], bytes=level_bytes[depth])
            for depth in sorted(level_bytes)
        ],
        gpu=_gpu_code(sample),
    )


def _total(sample: Iterable[Measured], value: Callable[[Footprint], int]) -> int:
    return round(sum(each.weight * value(each.footprint) for each in sample))


def _rows(sample: Iterable[Measured], rows: Callable[[File], Mapping[str, int]]) -> Counter[str]:
    sums: Counter[str] = Counter()
    for each in sample:
        for name, size in rows(each.footprint.file).items():
            sums[name] += round(each.weight * size)
    return sums


def _gpu_code(sample: Iterable[Measured]) -> list[GpuCode]:
    alike = defaultdict(list)
    for each in sample:
        for code in each.footprint.file.gpu:
            alike[code.section, code.kind, code.arch].append((each.weight, code))
    return [_merged(rows) for rows in alike.values()]


def _merged(rows: list[tuple[float, GpuCode]]) -> GpuCode:
    def total(value: Callable[[GpuCode], float | None]) -> int:
        return round(sum(weight * (value(code) or 0) for weight, code in rows))

    def mean(share: Callable[[GpuSample], float | None]) -> float:
        part = total(lambda code: code.bytes * (share(code.sample) or 0))
        return round(part / (total(lambda code: code.bytes) or 1), 5)

    def depth_share(depth: int) -> float:
        return mean(lambda sample: sample.depth_shares.get(depth))

    first = rows[0][1]
    depths = sorted({depth for _, code in rows for depth in code.sample.depth_shares})
    return first.model_copy(
        update={
            "images": total(lambda code: code.images),
            "bytes": total(lambda code: code.bytes),
            "unpacked_bytes": total(lambda code: code.unpacked_bytes),
            "uncompressed_bytes": total(lambda code: code.uncompressed_bytes),
            "debug_images": total(lambda code: code.debug_images),
            "sample": GpuSample(
                codec=first.sample.codec,
                packed_share=mean(lambda sample: sample.packed_share) or None,
                debug_share=mean(lambda sample: sample.debug_share) or None,
                depth_shares={depth: depth_share(depth) for depth in depths},
            ),
        }
    )
