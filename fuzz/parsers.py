"""Each parser, and what it must do with any bytes: read them, or refuse them in its own words."""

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
from auditor.formats.packages.reader import detect_format
from auditor.formats.region import FormatError, Region
from auditor.inventory import attribution, gpu_code, gpu_containers, kernels, scan
from auditor.inventory.logs import read_log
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


def _binary(path: Path) -> None:
    with suppress(FormatError), scan.opened(path) as region:
        facts = scan.content_facts(region, path.name, kernels=True)
        for rows in (facts[key] for key in ("sections", "components", "symbols") if key in facts):
            assert sum(rows.values()) == region.size
            assert min(rows.values()) > 0
    if _is_sampled(path):
        _audit(path)


def _holding(region: Region, parts: dict[str, Region]) -> elf.Elf:
    """Without ELF's headers, which would take most of the damage and of the time."""
    sections = tuple(
        elf.Section(name, "SHT_PROGBITS", 0, 0, False, False, part.size, part)
        for name, part in parts.items()
    )
    return elf.Elf(region, "shared-library", "x86_64", 64, True, sections, (), elf.Dynamic(), None)


def _dwarf(path: Path) -> None:
    with suppress(FormatError), scan.opened(path) as region:
        parts, offset = {}, 0
        contents = path.read_bytes().split(seeds.BETWEEN_SECTIONS)
        for name, content in zip(seeds.DWARF_SECTIONS, contents, strict=False):
            parts[f".debug_{name}"] = region.part(offset, len(content), name)
            offset += len(content) + len(seeds.BETWEEN_SECTIONS)
        binary = _holding(region, parts)
        assert all((unit.code_bytes or 0) >= 0 for unit in dwarf.units(binary))
        assert all(dwarf.producers(binary))


def _gpu_section(name: str, path: Path) -> None:
    with suppress(FormatError), scan.opened(path) as region:
        found = gpu_containers.containers_in(_holding(region, {name: region}))
        images = [image for container in found for image in container.intact]
        damaged = sum(image.stored.size for container in found for image in container.damaged)
        stored = sum(code.bytes for code in gpu_code.gpu_code(found, (), has_yaksa=True))
        assert stored <= region.size
        assert sum(family.bytes for family in kernels.kernel_families(images)) == stored - damaged
        groups = gpu_containers.container_groups([found])
        assert sum(target.bytes for group in groups for target in group.targets) <= stored
        (counted,) = attribution.tally([attribution.ObjectContents((), found, is_object=False)])
        assert counted.gpu_components.total() == stored


def _kernels(path: Path) -> None:
    image = path.read_bytes()
    assert sum(kernels.bytes_by_kernel(image, len(image)).values()) == len(image)


def _package(path: Path) -> None:
    path.write_bytes(_with_tar_checksums(path.read_bytes()))
    with scan.opened(path) as region, TemporaryDirectory(dir=path.parent) as scratch:
        if container := detect_format(region):
            tree = unpack(path, container, Path(scratch), 10_000_000)
            assert all(each.is_relative_to(scratch) for each in tree.files.values())
            assert not any(name.split("/")[0] in ("", "..") for name in (*tree.files, *tree.links))
    if _is_sampled(path):
        _audit(path, max_unpacked=10_000_000)


def _with_tar_checksums(data: bytes) -> bytes:
    """Otherwise no damage would get past a header's checksum."""
    mended = bytearray(data)
    for start in (match.start() - 257 for match in re.finditer(b"ustar", data)):
        if 0 <= start <= len(data) - _TAR_BLOCK:
            mended[start + 148 : start + 156] = b" " * 8
            mended[start + 148 : start + 155] = b"%06o\0" % sum(mended[start : start + _TAR_BLOCK])
    return bytes(mended)


def _wrapper(path: Path) -> None:
    with suppress(FormatError):
        found = wrappers.settings(wrappers.kind_of(path.name), _text(path))
        assert len(set(found)) == len(found)
    if _is_sampled(path):
        _audit(path)


def _commands(path: Path) -> None:
    for _, line in commands.logical_lines(io.StringIO(_text(path))):
        for command in commands.commands_in(line):
            spelled = flags.canonical_flags(command.arguments)
            assert set(flags.effective_flags(spelled)) <= set(spelled)


def _log(path: Path) -> None:
    log = read_log(path.name, io.StringIO(_text(path)))
    assert all(each.commands <= log.compiles + log.links for each in log.flags.values())
    if _is_sampled(path):
        _audit(wrapper(path.with_name("install")), build_logs=[path])


def _results(path: Path) -> None:
    with suppress(UsageError):
        gathered = evidence.read_evidence([path])
        is_whole = all(table.complete for table in gathered.tables)
        judged = evidence.check_evidence(gathered, gathered if is_whole else None, nodes=1000)
        assert is_whole or judged.verdict != "pass"
        assert judged.as_json().encode()
        assert not _is_sampled(path) or evidence_report.render_html(judged).encode()


def _spack_spec(path: Path) -> None:
    with suppress(SpackError, UsageError):
        for spec in syntax.parse_specs(_text(path)):
            assert spec.name in str(spec)
        if _is_sampled(path) and "/" not in _text(path):
            assert from_spack(_text(path), [])


def _spack_file(path: Path) -> None:
    with suppress(UsageError):
        assert all(each.as_yaml().encode() for each in from_spack(str(path), []))
    if _is_sampled(path):
        wrapper(path.parents[1])
        _audit(path.parents[1])


def _spec(load: Callable[[Path], object], path: Path) -> None:
    with suppress(UsageError):
        assert load(path) is not None


PARSERS = {
    "elf-linked": Parser("elf", "libmpi.so", seeds.libraries, _binary),
    "elf-object": Parser("elf", "x.o", seeds.objects, _binary),
    "dwarf": Parser("dwarf", "sections", seeds.dwarf, _dwarf),
    "ar": Parser("ar", "libmpi.a", seeds.archives, _binary),
    "fatbin": Parser("gpu", "section", seeds.fatbins, partial(_gpu_section, ".nv_fatbin")),
    "bundle": Parser("gpu", "section", seeds.bundles, partial(_gpu_section, ".hip_fatbin")),
    "offloading": Parser(
        "gpu", "section", seeds.offload_binaries, partial(_gpu_section, ".llvm.offloading")
    ),
    "kernels": Parser("gpu", "image", seeds.kernels, _kernels),
    "rpm": Parser("packages", "package", seeds.rpms, _package),
    "packages": Parser("packages", "package", seeds.other_packages, _package),
    "shell": Parser("wrappers", "mpicc", seeds.scripts, _wrapper),
    "pkg-config": Parser("wrappers", "mpich.pc", seeds.pkg_config, _wrapper),
    "libtool": Parser("wrappers", "libmpi.la", seeds.libtool, _wrapper),
    "open-mpi": Parser("wrappers", "mpicc-wrapper-data.txt", seeds.open_mpi, _wrapper),
    "commands": Parser("logs", "line", seeds.commands, _commands),
    "log": Parser("logs", "build.log", seeds.logs, _log),
    "imb": Parser("results", "results", seeds.imb, _results),
    "osu": Parser("results", "results", seeds.osu, _results),
    "caliper": Parser("results", "results", seeds.caliper, _results),
    "memory": Parser("results", "results", seeds.memory, _results),
    "measurement": Parser("results", "results", seeds.measurements, _results),
    "spack-spec": Parser("spack", "spec", seeds.spack_specs, _spack_spec),
    "spack-json": Parser("spack", "prefix/.spack/spec.json", seeds.spack_json, _spack_file),
    "spack-yaml": Parser("spack", "prefix/.spack/spec.yaml", seeds.spack_yaml, _spack_file),
    "variant": Parser("yaml", "x.yaml", seeds.variants, partial(_spec, load_variant)),
    "waivers": Parser("yaml", "x.yaml", seeds.waiver_files, partial(_spec, load_waivers)),
    "checklist": Parser("yaml", "x.yaml", seeds.checklists, partial(_spec, load_checklist)),
    "matrix": Parser("yaml", "x.yaml", seeds.matrices, partial(_spec, load_matrix)),
}
