"""The fuzzer's checks on a fixed set of damaged inputs, for every parser."""

import io

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from auditor.formats import commands, dwarf, wrappers
from auditor.formats.easyconfig import read_easyconfig
from auditor.formats.gpu import fatbin, offload_binary, offload_bundle
from auditor.formats.gpu.kernels import code_by_kernel
from auditor.formats.packages.reader import detect_format
from auditor.inventory import scan
from auditor.inventory.logs import read_log
from auditor.inventory.survey.modules import Modules
from auditor.inventory.unpack import unpack
from auditor.pipeline.evidence import read_evidence
from auditor.spec.checklist import load_checklist
from auditor.spec.load import load_variant
from auditor.spec.spack.syntax import parse_specs
from auditor.spec.spack.to_variant import from_spack
from auditor.spec.waivers import load_waivers
from auditor.workflows.matrix.cells import load_matrix
from auditor.workflows.slim.file import slim_file
from auditor.workflows.slim.plan import SlimOptions
from fuzz.edits import EDIT_KINDS, TOKENS, Edit, apply_edit
from fuzz.parsers import PARSERS, dwarf_elf
from fuzz.seeds import DWARF_SECTIONS

# These load toolchains or try several, and take ten times as long.
SLOW_PARSERS = ("spack-spec", "spack-json", "spack-yaml", "matrix")
TOKEN = st.sampled_from(TOKENS) | st.binary(min_size=1, max_size=4)


def is_readable_binary(path):
    file = scan.scan_file(path, path.name)
    return file.error is None and file.kind in ("shared-library", "object", "archive")


def producers(path):
    with scan.opened(path) as region:
        binary = dwarf_elf(region)
        assert len(binary.sections) == len(DWARF_SECTIONS)
        return dwarf.producers(binary)


def images(reader):
    def read(path):
        with scan.opened(path) as region:
            return [image for image in reader.images(region) if image.content()]

    return read


def package(path):
    (scratch := path.with_name("scratch")).mkdir()
    with scan.opened(path) as region:
        tree = unpack(path, detect_format(region), scratch, 10_000_000)
    return tree.files and not tree.failures


def wrapper_flags(path):
    return wrappers.settings(wrappers.kind_of(path.name), path.read_text())


def compiler_commands(path):
    lines = commands.logical_lines(io.StringIO(path.read_text()))
    return [command for _, line in lines for command in commands.commands_in(line)]


# Each reader returns what its parser finds in a file, and catches no errors.
READERS = {
    "slim": lambda path: (
        slim_file(path, "x", None, SlimOptions(("sm_80",))).file.status == "slimmed"
    ),
    **dict.fromkeys(("elf-linked", "elf-object", "ar"), is_readable_binary),
    "dwarf": producers,
    "fatbin": images(fatbin),
    "bundle": images(offload_bundle),
    "offloading": images(offload_binary),
    "kernels": lambda path: code_by_kernel(path.read_bytes()),
    **dict.fromkeys(("rpm", "packages"), package),
    **dict.fromkeys(("shell", "pkg-config", "cmake", "libtool", "open-mpi"), wrapper_flags),
    **dict.fromkeys(
        ("lua-module", "tcl-module"), lambda path: Modules([path.parent]).load(path).library_path
    ),
    "easyconfig": lambda path: read_easyconfig(path.read_text()).dependencies,
    "commands": compiler_commands,
    "log": lambda path: read_log(path.name, io.StringIO(path.read_text())).flags,
    **dict.fromkeys(
        ("imb", "osu", "caliper", "memory", "measurement"),
        lambda path: [row for table in read_evidence([path]).tables for row in table.rows],
    ),
    "spack-spec": lambda path: parse_specs(path.read_text()),
    **dict.fromkeys(("spack-json", "spack-yaml"), lambda path: from_spack(str(path), [])),
    "variant": load_variant,
    "waivers": load_waivers,
    "checklist": load_checklist,
    "matrix": load_matrix,
}


@pytest.mark.parametrize("name", PARSERS)
def test_every_seed_is_read(name, tmp_path):
    """The fuzzer's checks allow errors, so a parser that rejected everything would pass them.
    Damaging a seed that is rejected anyway would also test nothing."""
    parser = PARSERS[name]
    (tmp_path / "seeds").mkdir()
    seeds = parser.seeds(tmp_path / "seeds")
    assert seeds
    for number, seed in enumerate(seeds):
        path = tmp_path / str(number) / parser.file
        path.parent.mkdir(parents=True)
        path.write_bytes(seed)
        assert READERS[name](path), f"nothing was found in seed {number}"


@st.composite
def damaged(draw, seeds):
    data = draw(st.sampled_from(seeds))
    for _ in range(draw(st.integers(1, 4))):
        offset = draw(st.sampled_from(range(len(data) + 1)))
        edit = Edit(
            draw(st.sampled_from(EDIT_KINDS)), offset, draw(st.integers(1, 64)), draw(TOKEN)
        )
        data = apply_edit(data, edit)
    return data


@pytest.mark.parametrize("name", PARSERS)
def test_damage_is_read_or_refused(name, tmp_path_factory, tmp_path):
    parser = PARSERS[name]
    seeds = parser.seeds(tmp_path_factory.mktemp("seeds"))
    for seed in seeds:
        parser.feed(seed, tmp_path)

    @settings(
        max_examples=25 if name in SLOW_PARSERS else 60,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(damaged(seeds))
    def check(data):
        parser.feed(data, tmp_path)

    check()
