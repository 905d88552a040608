import pytest

from auditor.inventory.scan import scan_file
from tests.support.binaries import ar_member as member
from tests.support.binaries import compile_c, cuda_code, run

LONG_NAME = "a_name_of_more_than_fifteen_letters.o"


@pytest.fixture
def objects(tmp_path):
    (tmp_path / "odd_size.txt").write_text("odd")
    return [
        compile_c(tmp_path / "one/same.o", "-c", sections=cuda_code(80)),
        tmp_path / "odd_size.txt",
        compile_c(tmp_path / "two/same.o", "-c", sections=cuda_code(80, 90)),
        compile_c(tmp_path / LONG_NAME, "-c"),
    ]


def test_members_match_ar_and_bytes_add_up(objects, tmp_path):
    archive = tmp_path / "libx.a"
    run("ar", "qcs", archive, *objects)
    file = scan_file(archive, "libx.a")
    assert [entry.name for entry in file.members] == run("ar", "t", archive).split()
    assert [entry.bytes for entry in file.members] == [path.stat().st_size for path in objects]
    assert sum(file.sections.values()) == file.bytes
    assert file.sections["[other members]"] == 3
    assert [(code.arch, code.images) for code in file.gpu] == [("sm_80", 2), ("sm_90", 1)]


def test_a_thin_archive_is_listed_but_not_followed(objects, tmp_path):
    run("ar", "qcsT", "libx.a", LONG_NAME, "one/same.o", cwd=tmp_path)
    file = scan_file(tmp_path / "libx.a", "libx.a")
    assert [(m.name, m.bytes) for m in file.members] == [(LONG_NAME, 0), ("one/same.o", 0)]
    assert sum(file.sections.values()) == file.bytes
    assert not file.gpu


def test_an_archive_that_is_cut_between_two_members_is_unreadable(objects, tmp_path):
    run("ar", "qcs", archive := tmp_path / "libx.a", objects[0], objects[2])
    content = archive.read_bytes()
    archive.write_bytes(content[: content.rindex(b"same.o/")])
    assert "a member that the index lists" in scan_file(archive, "libx.a").error


def test_bsd_names_and_a_wide_index(write):
    content = member("/SYM64/", bytes(8)) + member("#1/12", b"__.SYMDEF\0\0\0" + bytes(8))
    content += member("#1/12", b"long name.o\0" + b"abc")
    file = scan_file(write(b"!<arch>\n" + content, "libx.a"), "libx.a")
    assert [(m.name, m.bytes) for m in file.members] == [("long name.o", 3)]
    assert file.sections["[archive index]"] == 16


@pytest.mark.parametrize(
    "content", [member("a.o/", b"abcdef")[:-2], b"x" * 60, member("/99", b""), member("#1/9", b"a")]
)
def test_a_damaged_archive_is_unreadable(content, write):
    assert scan_file(write(b"!<arch>\n" + content, "libx.a"), "libx.a").kind == "unreadable"
