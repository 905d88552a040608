import shutil

from tests.support.audits import audit, status, subjects
from tests.support.binaries import compile_c, library, named_library, run


def paths(result, rule):
    return [finding.path for finding in result.findings if finding.rule == rule]


def archive(path):
    member = compile_c(path.with_suffix(".o"), "-c", "-g")
    run("ar", "rc", path, member)
    member.unlink()
    return path


def test_no_byte_is_counted_twice(tmp_path):
    shared = library(tmp_path / "liba.so.1.0", "-g")
    twin = archive(tmp_path / "liba.a")
    shutil.copy(shared, tmp_path / "liba.so")
    (tmp_path / "old").mkdir()
    shutil.copy(twin, tmp_path / "old/liba.a")
    listing = (line.split() for line in run("size", "-A", shared).splitlines())
    dwarf = sum(int(row[1]) for row in listing if row and row[0].startswith(".debug"))
    result = audit(tmp_path, "policy.limits={debug-info: 1}")
    assert dict(result.waste) == {
        "duplicates": shared.stat().st_size + twin.stat().st_size,
        "static_archives": twin.stat().st_size,
        "debug_info": dwarf,
        "total": shared.stat().st_size + 2 * twin.stat().st_size + dwarf,
    }
    assert paths(result, "duplicate-file") == ["liba.so", "old/liba.a"]
    assert subjects(result, "duplicate-file") == ["liba.so.1.0", "liba.a"]
    assert paths(result, "debug-info") == ["liba.so.1.0"]
    assert result.verdict == "pass"


def test_links_are_not_copies(tmp_path):
    shared = named_library(tmp_path / "liba.so.1")
    (tmp_path / "liba.so").symlink_to(shared.name)
    (tmp_path / "libb.so.1").hardlink_to(shared)
    result = audit(tmp_path, f"policy.max_install_size={shared.stat().st_size}")
    assert (result.waste.total, result.findings) == (0, [])
    assert result.files[1].hard_link_to == "liba.so.1"


def test_an_archive_is_waste_only_beside_a_shared_library(tmp_path):
    archive(tmp_path / "liba.a")
    assert status(audit(tmp_path), "static-archive") == "passed"
    (tmp_path / "liba.so").symlink_to("liba.so.1")
    assert paths(audit(tmp_path), "static-archive") == ["liba.a"]
