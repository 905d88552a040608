import pytest

from tests.support.audits import audit, status, subjects
from tests.support.binaries import compile_c, library, run


@pytest.mark.parametrize(("flag", "expected"), [("execstack", "failed"), ("noexecstack", "passed")])
def test_exec_stack(flag, expected, tmp_path):
    assert status(audit(library(tmp_path / "libx.so", f"-Wl,-z,{flag}")), "exec-stack") == expected


def test_a_library_without_gnu_stack_gets_an_executable_stack(write, tmp_path):
    run("gcc", "-shared", "-nostdlib", write(".text\nnop\n", "bare.s"), "-o", tmp_path / "libx.so")
    assert "GNU_STACK" not in run("readelf", "-l", tmp_path / "libx.so")
    assert status(audit(tmp_path / "libx.so"), "exec-stack") == "failed"


def test_the_member_at_fault_is_named(write, tmp_path):
    run("gcc", "-c", write(".text\nnop\n", "bare.s"), "-o", tmp_path / "bare.o")
    run("ar", "qcs", "libx.a", "bare.o", compile_c(tmp_path / "clean.o", "-c"), cwd=tmp_path)
    assert subjects(audit(tmp_path / "libx.a"), "exec-stack") == ["bare.o"]


@pytest.mark.parametrize(("section", "expected"), [(".text", "failed"), (".data", "passed")])
def test_text_relocations(section, expected, tmp_path):
    source = f'asm(".pushsection {section}; .quad elsewhere; .popsection");'
    path = library(tmp_path / "libx.so", "-Wl,-z,notext", source=source)
    assert status(audit(path), "text-relocations") == expected


def test_no_rule_passes_on_files_that_it_did_not_see(write, tmp_path):
    library(tmp_path / "libx.so")
    write(b"\x7fELF", "libcut.so")
    result = audit(tmp_path)
    assert (result.verdict, status(result, "exec-stack")) == ("incomplete", "unknown")
