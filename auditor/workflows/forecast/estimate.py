"""Estimate the size and contents of libmpi from a sample of its object files."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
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
_LIBRARY, _ARCHIVE = "lib/libmpi.so.12", "lib/libmpi.a"


@dataclass(frozen=True)
class Footprint:
    """The bytes that one object file adds to a linked library."""

    file: File
    loaded_bytes: int
    debug_bytes: int
    symbol_bytes: int
    strings: frozenset[tuple[str, bytes]]
    """(section, string) pairs. The linker keeps one copy, however many objects contain it."""


Sample = Sequence[tuple[float, Footprint]]
"""Each sampled object's weight (the number of objects that it represents) and footprint."""


def read_footprint(path: Path, *, keeps_debug_info: bool = True) -> Footprint:
    loaded = debug = symbol_bytes = 0
    strings = set()
    with opened(path) as region:
        binary = elf.read_elf(region)
        for section in binary.sections:
            name, size = section.name, section.data.size
            if name.startswith(".debug") and not keeps_debug_info:
                continue
            if _MERGED_STRINGS.match(name):
                merged_into = ".rodata" if section.is_loaded else name
                strings |= {(merged_into, text) for text in section.data.peek(0, size).split(b"\0")}
            elif section.is_loaded or _KEPT_RELOCATIONS.match(name):
                loaded += size
            elif name.startswith(".debug"):
                debug += size
        for symbol in definitions(binary):
            symbol_bytes += _SYMBOL_ENTRY
            strings.add((".strtab", symbol.name))
            loaded += _UNWIND_INDEX_ENTRY if symbol.is_function else 0
            if symbol.is_exported:
                loaded += _SYMBOL_ENTRY + _HASH_AND_VERSION + len(symbol.name) + 1
    return Footprint(scan_file(path, path.name), loaded, debug, symbol_bytes, frozenset(strings))


def linked_bytes(footprints: Mapping[CompileUnit, Footprint]) -> tuple[dict[CompileUnit, int], int]:
    """Return the bytes unique to each object, and the bytes of shared strings, which count once."""
    uses = Counter(string for obj in footprints.values() for string in obj.strings)
    unique = {}
    for unit, obj in footprints.items():
        strings = sum(len(text) + 1 for section, text in obj.strings if uses[section, text] == 1)
        unique[unit] = obj.loaded_bytes + obj.debug_bytes + obj.symbol_bytes + strings
    return unique, sum(len(text) + 1 for (_, text), count in uses.items() if count > 1)


def estimate_library(sample: Sample, size: int) -> File:
    unloaded = _weighted_sum(sample, lambda obj: obj.debug_bytes + obj.symbol_bytes)
    debug = _weighted_sum(sample, lambda obj: obj.debug_bytes)
    library = _estimate_file(sample, _LIBRARY, size, debug)
    return library.model_copy(update={"kind": "shared-library", "loaded_span": size - unloaded})


def estimate_archive(sample: Sample) -> File:
    size = _weighted_sum(sample, lambda obj: obj.file.bytes)
    debug = _weighted_sum(sample, lambda obj: obj.file.debug_bytes)
    return _estimate_file(sample, _ARCHIVE, size, debug).model_copy(update={"kind": "archive"})


def _estimate_file(sample: Sample, path: str, size: int, debug: int) -> File:
    all_sections = _sum_rows(sample, lambda file: file.sections)
    sections = Counter({name: all_sections[name] for name in (*IMAGE_READERS, ".text")})
    sections[".debug"] = debug
    sections["[the rest]"] = size - sections.total()
    level_bytes = _sum_rows(sample, lambda f: {str(row.depth): row.bytes for row in f.yaksa_levels})
    symbols = _sum_rows(sample, lambda f: {str(row.depth): row.symbols for row in f.yaksa_levels})
    return File(
        path=path,
        bytes=size,
        sections=dict(+sections),
        components=component_rows(_sum_rows(sample, lambda file: file.components), size),
        gpu_components=dict(_sum_rows(sample, lambda file: file.gpu_components)),
        attribution=Attribution(source="symbols"),
        symbol_count=_weighted_sum(sample, lambda obj: obj.file.symbol_count or 0),
        yaksa_levels=[
            YaksaLevel(depth=int(depth), symbols=symbols[depth], bytes=level_bytes[depth])
            for depth in sorted(level_bytes)
        ],
        gpu=_estimate_gpu_code(sample),
    )


def _weighted_sum(sample: Sample, value: Callable[[Footprint], int]) -> int:
    return round(sum(weight * value(obj) for weight, obj in sample))


def _sum_rows(sample: Sample, rows: Callable[[File], Mapping[str, int]]) -> Counter[str]:
    sums: Counter[str] = Counter()
    for weight, obj in sample:
        for name, size in rows(obj.file).items():
            sums[name] += round(weight * size)
    return sums


def _estimate_gpu_code(sample: Sample) -> list[GpuCode]:
    by_target = defaultdict(list)
    for weight, obj in sample:
        for code in obj.file.gpu:
            by_target[code.section, code.kind, code.arch].append((weight, code))
    return [_merge_gpu_code(rows) for rows in by_target.values()]


def _merge_gpu_code(rows: list[tuple[float, GpuCode]]) -> GpuCode:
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
