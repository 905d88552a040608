"""Input that could use unbounded time or memory, or could pass although it is damaged."""

import gzip
import json
import struct

import pytest
from elftools.elf.elffile import ELFFile

from auditor.core.errors import UsageError
from auditor.formats import dwarf, region, wrappers
from auditor.formats.results import reader
from auditor.inventory import logs, scan
from auditor.inventory.scan import scan_file
from auditor.spec.checklist import load_checklist
from auditor.spec.load import load_variant
from auditor.spec.spack.syntax import parse_spec
from auditor.spec.validation import MAX_PROBLEMS
from auditor.spec.waivers import load_waivers
from tests.support import spack
from tests.support.audits import audit, findings
from tests.support.binaries import library
from tests.support.waivers import waiver, waiver_file


def locate_section(path, name):
    """Return the offsets of a section's header and content, and the section's size."""
    with path.open("rb") as stream:
        parsed = ELFFile(stream)
        section = parsed.get_section(number := parsed.get_section_index(name))
        return parsed["e_shoff"] + 64 * number, section["sh_offset"], section["sh_size"]


def overwrite(path, offset, data):
    with path.open("r+b") as stream:
        stream.seek(offset)
        stream.write(data)


def scan_error(path):
    return scan_file(path, path.name).error


@pytest.fixture
def libmpi(tmp_path):
    return library(tmp_path / "root/lib/libmpi.so")


def test_a_bug_in_a_reader_affects_only_that_file(libmpi, monkeypatch):
    library(libmpi.with_name("libother.so"), "-Wl,-rpath,/build/x")
    read = scan.content_facts

    def faulty(file, name, **options):
        return [][0] if name == "libmpi.so" else read(file, name, **options)

    monkeypatch.setattr(scan, "content_facts", faulty)
    broken, other = (scan_file(path, path.name) for path in sorted(libmpi.parent.iterdir()))
    assert (broken.kind, other.kind) == ("unreadable", "shared-library")
    assert "IndexError" in broken.error


def test_an_oversized_table_is_not_read(libmpi):
    header, start, _ = locate_section(libmpi, ".strtab")
    overwrite(libmpi, header + 32, struct.pack("<Q", region.MAX_TABLE_BYTES + 1))
    overwrite(libmpi, start + region.MAX_TABLE_BYTES, b"\0")
    with scan.opened(libmpi) as file, pytest.raises(region.FormatError, match=f"{start:#x}"):
        scan.content_facts(file, libmpi.name, kernels=False)


def test_unterminated_names(tmp_path):
    source = "".join(f"int v{n}_{'x' * 200} = 1;\n" for n in range(1500))
    path = library(tmp_path / "libx.so", source=source)
    _, start, size = locate_section(path, ".strtab")
    overwrite(path, start, b"x" * size)
    assert "unterminated names" in scan_error(path)


def test_overlapping_sections(libmpi):
    for name in (".text", ".comment", ".eh_frame"):
        header, *_ = locate_section(libmpi, name)
        overwrite(libmpi, header + 24, struct.pack("<QQ", 0, libmpi.stat().st_size))
    assert "sections overlap" in scan_error(libmpi)


def test_a_name_that_would_overflow_the_demanglers_stack(tmp_path):
    name = f"_Z1f{'P' * 200_000}i"
    file = scan_file(library(tmp_path / "libx.so", source=f"int {name} = 1;"), "libx.so")
    assert file.symbols[name] == 4


@pytest.mark.parametrize(
    ("flag", "skipped", "error"), [("-g", 0, "runs past"), ("-gz", 30, "does not decompress")]
)
def test_damaged_dwarf(flag, skipped, error, tmp_path):
    source = "".join(f"int v{n};" for n in range(50))
    path = library(tmp_path / "libx.so", "-g", flag, source=source)
    _, start, _ = locate_section(path, ".debug_info")
    overwrite(path, start + skipped, b"\x7f\x7f\x7f\x7f")
    assert error in scan_error(path)
    assert scan_error(path).endswith(f"{start:#x}")


@pytest.mark.parametrize("limit", ["MAX_UNPACKED_BYTES", "MAX_READS"])
def test_dwarf_past_a_limit_is_left_unread(limit, tmp_path, monkeypatch):
    path = library(tmp_path / "libx.so", "-g", "-gz", source=f"int {'v' * 999};")
    assert scan_file(path, "libx.so").compilations
    monkeypatch.setattr(dwarf, limit, 5)
    file = scan_file(path, "libx.so")
    assert (file.error, file.compilations) == (None, [])


@pytest.mark.parametrize(
    ("name", "text", "error"),
    [
        ("mpicc", "a=xx\n" + "a=$a$a\n" * 60, "variables expand"),
        ("mpicc", "a=" + '"${a:-' * 2000 + '}"' * 2000, "variables expand|nests too deeply"),
        ("mpicc", "{ " * 500 + ":" + "; }" * 500, "nests too deeply"),
        ("mpicc", "a='eval $a'; eval $a", "nests too deeply"),
        ("mpicc", "#" * 2_000_000, "over 1 MiB"),
        ("mpich.pc", "a=xx\n" + "a=${a}${a}\n" * 60, "variables expand"),
        ("libmpi.la", "\0" * 900, "zeros"),
    ],
    ids=range(7),
)
def test_a_wrapper_that_cannot_be_followed(name, text, error, write):
    with scan.opened(write(text, name)) as file, pytest.raises(region.FormatError, match=error):
        scan.content_facts(file, name, kernels=False)


@pytest.mark.parametrize(
    "start", ['f() { f "$@"; f "$@"; }; f "$@"', f"[ {'a = a -a ' * 3000} b ]"], ids=range(2)
)
def test_a_script_is_followed_past_unbounded_recursion(start):
    settings = wrappers.settings("wrapper", f'{start}\ngcc -O3 "$@"')
    assert [setting.text for setting in settings] == ["gcc", "-O3"]


def test_a_log_that_unpacks_without_end(libmpi, write, monkeypatch):
    monkeypatch.setattr(logs, "MAX_LINES", 1000)
    result = audit(libmpi, build_logs=[write(gzip.compress(b"\n" * 100_000), "build.log.gz")])
    assert [item.path for item in findings(result, "unreadable-file")] == ["build.log.gz"]


def test_results_that_are_too_large(write, monkeypatch):
    monkeypatch.setattr(reader, "MAX_FILE_BYTES", 1000)
    with pytest.raises(UsageError, match=r"over 1\.0 kB"):
        reader.read_text(write("x" * 1001))


def aliases(first):
    levels = (f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9))
    return f"a0: &a0 {first}\n{''.join(levels)}"


@pytest.mark.parametrize(
    ("text", "error"),
    [
        (aliases("x"), "100,000 values"),
        (aliases("x" * 10_000), "4.0 MB of text"),
        ("#" * 4_000_001, "is over 4.0 MB"),
        ("a: " + "[" * 5000, "nests too deeply"),
        ('description: "\\ud800"', "invalid character"),
        ('extends: "a\\0"', "invalid character"),
        ('description: "\\UFFFFFFFF"', "out of range"),
        (f"extends: {'x' * 300}", "neither a shipped name nor a file"),
    ],
    ids=range(8),
)
def test_yaml_that_is_refused(text, error, write):
    with pytest.raises(UsageError, match=error):
        load_variant(write(text))


def test_only_the_first_mistakes_are_reported(write):
    with pytest.raises(UsageError) as refusal:
        load_variant(write("".join(f"key{n}: 1\n" for n in range(1000))))
    assert len(refusal.value.problems) == MAX_PROBLEMS


def test_a_key_that_looks_like_pydantics_key_marker(write):
    with pytest.raises(UsageError, match="not a known key"):
        load_checklist(write("variants: [a]\n'[key]': 1"))


def test_a_waiver_with_too_many_combinations(write):
    many = [f"x{n}" for n in range(101)]
    with pytest.raises(UsageError, match="10,000 pairs"):
        load_waivers(write(waiver_file(waiver("debug-info", many, many))))


def test_a_version_of_more_digits_than_python_converts():
    version = "9" * 5000
    assert parse_spec(f"mpich@{version}").versions == [version]
    assert load_variant(None, [f"mpich.version={version}"]).mpich.version == version


def test_a_spack_record_with_a_lone_surrogate(libmpi, write):
    write(json.dumps(spack.spec_file(spack.mpich(device="\ud800"))), "root/.spack/spec.json")
    result = audit(libmpi.parents[1])
    assert [item.path for item in findings(result, "unreadable-file")] == [".spack/spec.json"]
    assert json.loads(result.as_json())["verdict"] != "pass"
