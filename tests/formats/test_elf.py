import re
import struct

import pytest
from elftools.elf.elffile import ELFFile

from auditor.formats.elf import read_elf
from auditor.formats.elf_headers import read_headers
from auditor.inventory.scan import opened, scan_file
from tests.support.binaries import compile_c, library, run

READELF_ROW = re.compile(r"\] (\.\S+) +(\w+) +[0-9a-f]+ [0-9a-f]+ ([0-9a-f]+)")
PROGRAM = "char big[1 << 20]; int main(void) { return big[0]; }"


def scan(path):
    return scan_file(path, path.name)


@pytest.mark.parametrize(
    ("flags", "kind"),
    [
        (["-shared", "-fPIC", "-g"], "shared-library"),
        (["-pie", "-fPIE"], "program"),
        (["-no-pie"], "program"),
        (["-c"], "object"),
        (["-c", "-m32"], "object"),
    ],
)
def test_sections_match_readelf_and_add_up(flags, kind, tmp_path):
    path = compile_c(tmp_path / "binary", *flags, source=PROGRAM)
    file = scan(path)
    rows = READELF_ROW.findall(run("readelf", "-SW", path))
    expected = {
        name: int(size, 16) for name, type_, size in rows if type_ != "NOBITS" and int(size, 16)
    }
    assert {name: size for name, size in file.sections.items() if name[0] != "["} == expected
    assert sum(file.sections.values()) == sum(file.components.values()) == path.stat().st_size
    assert file.kind == kind


def test_dynamic_tags(tmp_path):
    flags = "-Wl,-soname,libx.so.1,--disable-new-dtags,-rpath,/a:$ORIGIN,--no-as-needed"
    file = scan(library(tmp_path / "libx.so", flags, "-lm"))
    assert (file.soname, file.needed) == ("libx.so.1", ["libm.so.6", "libc.so.6"])
    assert [(p.tag, p.entry) for p in file.search_paths] == [("RPATH", "/a"), ("RPATH", "$ORIGIN")]


def test_a_big_endian_file(tmp_path):
    names = b"\0.shstrtab\0"
    header = b"\x7fELF\2\2\1".ljust(16, b"\0")
    header += struct.pack(">HHIQQQIHHHHHH", 1, 21, 1, 0, 0, 80, 0, 64, 0, 0, 64, 2, 1)
    table = bytes(64) + struct.pack(">IIQQQQIIQQ", 1, 3, 0, 0, 64, len(names), 0, 0, 1, 0)
    (tmp_path / "ppc.o").write_bytes(header + names.ljust(16, b"\0") + table)
    file = scan(tmp_path / "ppc.o")
    assert (file.machine, file.bits, file.byte_order) == ("ppc64", 64, "big")
    assert file.sections == {"[headers]": 192, ".shstrtab": 11, "[padding]": 5}


def test_a_detached_debug_file_is_not_a_library(tmp_path):
    run("objcopy", "--only-keep-debug", library(tmp_path / "libmpi.so", "-g"))
    file = scan(tmp_path / "libmpi.so")
    assert (file.kind, file.is_mpi_library, file.exec_stack) == ("debug", False, False)


def test_a_shared_dwz_file_is_not_an_object(tmp_path):
    path = compile_c(tmp_path / "common.debug", "-c", "-g")
    assert scan(path).kind == "object"
    run("objcopy", "--only-section=.debug_str", path)
    assert (scan(path).kind, scan(path).exec_stack) == ("debug", False)


@pytest.mark.parametrize("length", [4, 40, 64, 3000, -1])
def test_a_file_cut_short_is_unreadable_with_an_offset(length, tmp_path):
    path = library(tmp_path / "libx.so")
    path.write_bytes(path.read_bytes()[:length])
    file = scan(path)
    assert file.kind == "unreadable"
    assert "at offset 0x" in file.error


@pytest.mark.parametrize(
    ("content", "kind"),
    [(b"", "unreadable"), (bytes(4096), "unreadable"), (b"INPUT(-lmpich)", "other")],
)
def test_a_library_that_is_not_elf_must_be_a_linker_script(content, kind, write):
    assert scan(write(content, "libmpi.so.12")).kind == kind


@pytest.mark.parametrize("target", ["elf_x86_64", "elf_i386", "aarch64linuxb", "aarch64linux32b"])
def test_headers_match_pyelftools_in_each_class_and_byte_order(target, tmp_path):
    tools = "aarch64-linux-gnu-" if "aarch64" in target else ""
    options = {
        "elf_i386": ["--32"],
        "aarch64linuxb": ["-EB"],
        "aarch64linux32b": ["-EB", "-mabi=ilp32"],
    }
    source = '.text\nnop\n.data\n.long 1\n.section .tbss,"awT",%nobits\n.zero 24\n'
    run(f"{tools}as", *options.get(target, []), "-o", tmp_path / "a.o", input=source)
    order = ["-EB"] if tools else []
    run(
        f"{tools}ld",
        *order,
        "-m",
        target,
        "-shared",
        "-soname=a.so.1",
        tmp_path / "a.o",
        "-o",
        path := tmp_path / "a",
    )
    with opened(path) as region, path.open("rb") as stream:
        ours, theirs = read_elf(region), ELFFile(stream)
        sections = [
            (s.name, s["sh_addr"], s["sh_size"], s["sh_link"]) for s in theirs.iter_sections()
        ]
        assert [(s.name, s.address, s.declared_size, s.link) for s in ours.sections] == sections
        fields = ("p_flags", "p_offset", "p_vaddr", "p_filesz", "p_memsz", "p_align")
        segments = [tuple(segment[field] for field in fields) for segment in theirs.iter_segments()]
        assert [segment[1:] for segment in read_headers(region)[2]] == segments
        assert (f"EM_{ours.machine.upper()}", ours.bits) == (theirs["e_machine"], theirs.elfclass)
        assert (ours.dynamic.soname, ours.tls_bytes) == ("a.so.1", 24)
