"""Each parser and its invariants. Given any bytes, it must parse them or raise its own error."""

import io
import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from auditor.core.errors import NothingToAuditError, UsageError
from auditor.core.model.spack import SpackError
from auditor.formats import commands, dwarf, elf, flags, wrappers
from auditor.formats.easyconfig import EasyconfigError, read_easyconfig
from auditor.formats.packages.reader import detect_format
from auditor.formats.region import FormatError, Region
from auditor.inventory import attribution, gpu_code, gpu_containers, kernels, scan
from auditor.inventory.logs import read_log
from auditor.inventory.survey.modules import Modules
from auditor.inventory.unpack import unpack
from auditor.pipeline import evidence
from auditor.pipeline.audit import audit_install
from auditor.report import evidence as evidence_report
from auditor.report.html import render_html
from auditor.spec.checklist import load_checklist
from auditor.spec.load import load_variant
from auditor.spec.spack import syntax
from auditor.spec.spack.to_variant import from_spack
from auditor.spec.waivers import load_waivers
from auditor.workflows.matrix.cells import load_matrix
from auditor.workflows.slim.file import slim_file
from auditor.workflows.slim.plan import SlimOptions
from fuzz import seeds
from tests.support.wrappers import wrapper

_TAR_BLOCK = 512


class Parser(NamedTuple):
    target: str
    """Related parsers are fuzzed together, under this name."""
    file: str
    seeds: Callable[[Path], list[bytes]]
    check: Callable[[Path], None]

    def feed(self, data: bytes, directory: Path) -> None:
        path = directory / self.file
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        try:
            self.check(path)
        finally:
            path.unlink()


def _is_sampled(path: Path) -> bool:
    """Rules and reports take far longer than a parser, so only some inputs go on to them."""
    return zlib.crc32(path.read_bytes()) % 8 == 0


def _text(path: Path) -> str:
    return path.read_text(errors="backslashreplace")


def _audit(path: Path, **options: object) -> None:
    with suppress(NothingToAuditError):
        result = audit_install([path], **options)
        assert result.verdict != "pass" or not any(file.error for file in result.files)
        assert result.as_json().encode()
        assert render_html(result).encode()


def _check_binary(path: Path) -> None:
    with suppress(FormatError), scan.opened(path) as region:
        facts = scan.content_facts(region, path.name, kernels=True)
        for rows in (facts[key] for key in ("sections", "components", "symbols") if key in facts):
            assert sum(rows.values()) == region.size
            assert min(rows.values()) > 0
    if _is_sampled(path):
        _audit(path)


def _fake_elf(region: Region, parts: dict[str, Region]) -> elf.Elf:
    """Wrap sections without real ELF headers, which would absorb most of the edits and the time."""
    sections = tuple(
        elf.Section(name, "SHT_PROGBITS", 0, 0, False, False, part.size, part)
        for name, part in parts.items()
    )
    return elf.Elf(region, "shared-library", "x86_64", 64, True, sections, (), elf.Dynamic(), None)


def dwarf_elf(region: Region) -> elf.Elf:
    """Split a DWARF seed back into its sections."""
    parts, offset = {}, 0
    contents = region.peek(0, region.size).split(seeds.SECTION_SEPARATOR)
    for name, content in zip(seeds.DWARF_SECTIONS, contents, strict=False):
        parts[f".debug_{name}"] = region.part(offset, len(content), name)
        offset += len(content) + len(seeds.SECTION_SEPARATOR)
    return _fake_elf(region, parts)


def _check_dwarf(path: Path) -> None:
    with suppress(FormatError), scan.opened(path) as region:
        binary = dwarf_elf(region)
        assert all((unit.code_bytes or 0) >= 0 for unit in dwarf.units(binary))
        assert all(dwarf.producers(binary))


def _check_gpu(name: str, path: Path) -> None:
    with suppress(FormatError), scan.opened(path) as region:
        containers = gpu_containers.containers_in(_fake_elf(region, {name: region}))
        images = [image for container in containers for image in container.intact]
        damaged = sum(image.stored.size for container in containers for image in container.damaged)
        stored = sum(code.bytes for code in gpu_code.gpu_code(containers, (), has_yaksa=True))
        assert stored <= region.size
        assert sum(family.bytes for family in kernels.kernel_families(images)) == stored - damaged
        groups = gpu_containers.container_groups([containers])
        assert sum(target.bytes for group in groups for target in group.targets) <= stored
        contents = attribution.ObjectContents((), containers, is_object=False)
        (counted,) = attribution.tally([contents])
        assert counted.gpu_components.total() == stored


def _check_kernels(path: Path) -> None:
    image = path.read_bytes()
    assert sum(kernels.bytes_by_kernel(image, len(image)).values()) == len(image)


def _check_package(path: Path) -> None:
    path.write_bytes(_with_tar_checksums(path.read_bytes()))
    with scan.opened(path) as region, TemporaryDirectory(dir=path.parent) as scratch:
        if container := detect_format(region):
            tree = unpack(path, container, Path(scratch), 10_000_000)
            assert all(file.is_relative_to(scratch) for file in tree.files.values())
            assert not any(name.split("/")[0] in ("", "..") for name in (*tree.files, *tree.links))
    if _is_sampled(path):
        _audit(path, max_unpacked=10_000_000)


def _with_tar_checksums(data: bytes) -> bytes:
    """Recompute the tar checksums, which would otherwise reject every edit to a header."""
    fixed = bytearray(data)
    for start in (match.start() - 257 for match in re.finditer(b"ustar", data)):
        if 0 <= start <= len(data) - _TAR_BLOCK:
            fixed[start + 148 : start + 156] = b" " * 8
            fixed[start + 148 : start + 155] = b"%06o\0" % sum(fixed[start : start + _TAR_BLOCK])
    return bytes(fixed)


def _check_wrapper(path: Path) -> None:
    with suppress(FormatError):
        settings = wrappers.settings(wrappers.kind_of(path.name), _text(path))
        assert len(set(settings)) == len(settings)
    if _is_sampled(path):
        _audit(path)


def _check_commands(path: Path) -> None:
    for _, line in commands.logical_lines(io.StringIO(_text(path))):
        for command in commands.commands_in(line):
            canonical = flags.canonical_flags(command.arguments)
            assert set(flags.effective_flags(canonical)) <= set(canonical)


def _check_log(path: Path) -> None:
    log = read_log(path.name, io.StringIO(_text(path)))
    assert all(usage.commands <= log.compiles + log.links for usage in log.flags.values())
    if _is_sampled(path):
        _audit(wrapper(path.with_name("install")), build_logs=[path])


def _check_results(path: Path) -> None:
    with suppress(UsageError):
        inputs = evidence.read_evidence([path])
        is_complete = all(table.complete for table in inputs.tables)
        checked = evidence.check_evidence(inputs, inputs if is_complete else None, nodes=1000)
        assert is_complete or checked.verdict != "pass"
        assert checked.as_json().encode()
        assert not _is_sampled(path) or evidence_report.render_html(checked).encode()


def _check_spack_spec(path: Path) -> None:
    with suppress(SpackError, UsageError):
        for spec in syntax.parse_specs(_text(path)):
            assert spec.name in str(spec)
        if _is_sampled(path) and "/" not in _text(path):
            assert from_spack(_text(path), [])


def _check_spack(path: Path) -> None:
    with suppress(UsageError):
        assert all(variant.as_yaml().encode() for variant in from_spack(str(path), []))
    if _is_sampled(path):
        wrapper(path.parents[1])
        _audit(path.parents[1])


def _check_yaml(load: Callable[[Path], object], path: Path) -> None:
    with suppress(UsageError):
        assert load(path) is not None


def _check_slimming(path: Path) -> None:
    """Either nothing is written, or a copy that is as readable as the input and has its size."""
    with TemporaryDirectory(dir=path.parent) as directory:
        copy, options = Path(directory, "copy"), SlimOptions(("sm_80", "gfx90a"))
        with suppress(UsageError):
            file = slim_file(path, path.name, copy, options).file
            assert copy.exists() == (file.status == "slimmed")
            if copy.exists():
                assert copy.stat().st_size == file.bytes_after < file.bytes_before
                before, after = (scan.scan_file(each, "x") for each in (path, copy))
                assert before.error or (after.slimmed and not after.error)


def _check_module(path: Path) -> None:
    modules = Modules([path.parent])
    if modules:
        assert all(entry[0] == "/" for entry in modules.load(path.resolve()).library_path)


def _check_easyconfig(path: Path) -> None:
    with suppress(EasyconfigError):
        assert all(all(archs) for archs in read_easyconfig(_text(path)).gpus.values())


PARSERS = {
    "elf-linked": Parser("elf", "libmpi.so", seeds.libraries, _check_binary),
    "elf-object": Parser("elf", "x.o", seeds.objects, _check_binary),
    "dwarf": Parser("dwarf", "sections", seeds.dwarf, _check_dwarf),
    "ar": Parser("ar", "libmpi.a", seeds.archives, _check_binary),
    "fatbin": Parser("gpu", "section", seeds.fatbins, partial(_check_gpu, ".nv_fatbin")),
    "bundle": Parser("gpu", "section", seeds.bundles, partial(_check_gpu, ".hip_fatbin")),
    "offloading": Parser(
        "gpu", "section", seeds.offload_binaries, partial(_check_gpu, ".llvm.offloading")
    ),
    "kernels": Parser("gpu", "image", seeds.kernels, _check_kernels),
    "slim": Parser("slim", "libgpu.so", seeds.slimmable, _check_slimming),
    "rpm": Parser("packages", "package", seeds.rpms, _check_package),
    "packages": Parser("packages", "package", seeds.other_packages, _check_package),
    "shell": Parser("wrappers", "mpicc", seeds.scripts, _check_wrapper),
    "pkg-config": Parser("wrappers", "mpich.pc", seeds.pkg_config, _check_wrapper),
    "cmake": Parser("wrappers", "m-config.cmake", seeds.cmake, _check_wrapper),
    "libtool": Parser("wrappers", "libmpi.la", seeds.libtool, _check_wrapper),
    "open-mpi": Parser("wrappers", "mpicc-wrapper-data.txt", seeds.open_mpi, _check_wrapper),
    "lua-module": Parser("modules", "mpich/4.lua", seeds.lua_modules, _check_module),
    "tcl-module": Parser("modules", "mpich/4", seeds.tcl_modules, _check_module),
    "easyconfig": Parser("modules", "MPICH.eb", seeds.easyconfigs, _check_easyconfig),
    "commands": Parser("logs", "line", seeds.commands, _check_commands),
    "log": Parser("logs", "build.log", seeds.logs, _check_log),
    "imb": Parser("results", "results", seeds.imb, _check_results),
    "osu": Parser("results", "results", seeds.osu, _check_results),
    "caliper": Parser("results", "results", seeds.caliper, _check_results),
    "memory": Parser("results", "results", seeds.memory, _check_results),
    "measurement": Parser("results", "results", seeds.measurements, _check_results),
    "spack-spec": Parser("spack", "spec", seeds.spack_specs, _check_spack_spec),
    "spack-json": Parser("spack", "prefix/.spack/spec.json", seeds.spack_json, _check_spack),
    "spack-yaml": Parser("spack", "prefix/.spack/spec.yaml", seeds.spack_yaml, _check_spack),
    "variant": Parser("yaml", "x.yaml", seeds.variants, partial(_check_yaml, load_variant)),
    "waivers": Parser("yaml", "x.yaml", seeds.waiver_files, partial(_check_yaml, load_waivers)),
    "checklist": Parser("yaml", "x.yaml", seeds.checklists, partial(_check_yaml, load_checklist)),
    "matrix": Parser("yaml", "x.yaml", seeds.matrices, partial(_check_yaml, load_matrix)),
}
