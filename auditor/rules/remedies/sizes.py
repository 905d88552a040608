"""Estimate the size that a file would have with other build options.

Each estimate applies all the choices together, so that overlapping savings are counted once.
"""

from dataclasses import dataclass
from statistics import fmean

from auditor.core.model.gpu import GpuCode
from auditor.core.model.install import UNATTRIBUTED, File, main_gpu_code
from auditor.formats.elf import HEADERS, PADDING
from auditor.rules.analysis.gpu import COMPILED_AT_START, best_code_for


@dataclass(frozen=True)
class BuildChoices:
    """Changes to a build. The defaults leave it as it is."""

    archs: tuple[str, ...] | None = None
    compress: bool = False
    depth: int | None = None
    static: bool = True

    def drops(self, depth: int) -> bool:
        return self.depth is not None and depth > self.depth


def size_after(file: File, choices: BuildChoices) -> int:
    gpu_saving = _gpu_bytes(file, BuildChoices()) - _gpu_bytes(file, choices)
    return round(file.bytes - gpu_saving - _host_saving(file, choices))


def shows_host_code(file: File) -> bool:
    return file.attribution is not None and file.attribution.source != "exports"


def compiled_archs(file: File) -> list[str]:
    compiled = (code for code in main_gpu_code(file) if code.kind in ("cubin", "amdgpu"))
    return list(dict.fromkeys(code.arch for code in compiled))


def _gpu_bytes(file: File, choices: BuildChoices) -> float:
    def total(rows: list[GpuCode]) -> float:
        return sum(_row_bytes(file, code, choices) for code in rows)

    rows = main_gpu_code(file)
    if choices.archs is None:
        return total(rows)
    sizes = {arch: total([c for c in rows if c.arch == arch]) for arch in compiled_archs(file)}
    used = [code for arch in choices.archs for code in best_code_for(arch, rows)]
    portable = [code for code in rows if code.kind in COMPILED_AT_START and code in used]
    # A new architecture will be about as large as the others.
    average = fmean(sizes.values() or [0])
    return sum(sizes.get(arch, average) for arch in choices.archs) + total(portable)


def _row_bytes(file: File, code: GpuCode, choices: BuildChoices) -> float:
    size: float = code.bytes
    if choices.compress and code.sample.packed_share is not None:
        size -= (code.uncompressed_bytes or 0) * (1 - code.sample.packed_share)
    dropped = sum(part for depth, part in code.sample.depth_shares.items() if choices.drops(depth))
    same_section = [row for row in file.gpu if row.section == code.section]
    headers = max(file.sections.get(code.section, 0) - sum(row.bytes for row in same_section), 0)
    return size * (1 - dropped) + headers * code.images / sum(row.images for row in same_section)


def _host_saving(file: File, choices: BuildChoices) -> float:
    dropped = [level for level in file.yaksa_levels if choices.drops(level.depth)]
    code = sum(level.bytes for level in dropped)
    if not (code and file.symbol_count and shows_host_code(file)):
        return code
    # Dropping a routine also drops its name, strings, relocations, and unwind and debug data.
    gpu_headers = _gpu_bytes(file, BuildChoices()) - sum(row.bytes for row in main_gpu_code(file))
    unattributed_gpu_code = file.gpu_components.get(UNATTRIBUTED, 0)
    fixed = sum(file.sections.get(name, 0) for name in (HEADERS, PADDING))
    tables = file.components.get(UNATTRIBUTED, 0) - gpu_headers - unattributed_gpu_code - fixed
    return code + max(tables, 0) * sum(level.symbols for level in dropped) / file.symbol_count
