"""Slimmed objects and archives, as the real linkers see them."""

from pathlib import Path

import pytest

from tests.support.binaries import program, run
from tests.support.gpu_libraries import assemble, assembly, cubin, cuda, images_from, walker

CONTAINERS = [cuda(70, 80, salt=number) for number in range(3)]
FOR_A100 = [{"sm_80": cubin(80, salt=number)} for number in range(3)]


@pytest.mark.parametrize("linker", ["bfd", "gold", "lld"])
def test_a_slimmed_archive_links_through_its_index(linker, slim, mpiaudit, write, tmp_path):
    members = [
        write("odd", "notes.txt"),
        assemble(tmp_path / "unused_and_with_a_long_name.o", assembly(CONTAINERS, name="other")),
        assemble(tmp_path / "gpu.o", assembly(CONTAINERS)),
        walker(tmp_path),
    ]
    run("ar", "rcs", "libgpu.a", *members)
    _, file = slim("libgpu.a", "--keep=sm_80", to="slim.a")
    assert file["bytes_after"] == Path("slim.a").stat().st_size < file["bytes_before"] / 4
    assert run("ar", "t", "slim.a").split() == [member.name for member in members]
    user = program(tmp_path / "user", f"-fuse-ld={linker}", "slim.a", calls="walk")
    assert images_from(user) == FOR_A100
    files = mpiaudit("audit", "slim.a", user, "--json=-").json["files"]
    assert [f["slimmed"] and f["slimmed"]["from_sha256"] for f in files] == [
        file["sha256_before"],
        None,
    ]


def test_an_object(slim, tmp_path):
    slim(assemble(tmp_path / "gpu.o", assembly(CONTAINERS)), "--keep=sm_80", to="slim.o")
    run("strip", "--strip-unneeded", "slim.o")
    user = program(tmp_path / "user", walker(tmp_path), "slim.o", calls="walk")
    assert images_from(user) == FOR_A100


@pytest.mark.parametrize("more", ["lea gpu1(%rip), %rax", ".data; .quad gpu2+8"])
def test_an_object_whose_host_code_uses_the_section_stays(more, slim, tmp_path):
    original = assemble(tmp_path / "gpu.o", f"{assembly(CONTAINERS)}{more}\n")
    code, file = slim(original, "--keep=sm_80")
    assert (code, file["status"], Path("out").read_bytes()) == (
        0,
        "unchanged",
        original.read_bytes(),
    )


def test_a_thin_archive_is_refused(slim, tmp_path):
    run("ar", "rcsT", "libgpu.a", assemble(tmp_path / "gpu.o", assembly(CONTAINERS)))
    code, file = slim("libgpu.a")
    assert (code, "thin archive" in file["reason"]) == (2, True)
