"""Slimmed libraries, as the real loader, linkers and binutils see them."""

import hashlib
import struct
from pathlib import Path

import pytest

from auditor.formats.elf_edit import code_scan, linked
from tests.support.binaries import bundle, compile_c, compressed_bundle, program, run
from tests.support.gpu_libraries import (
    assemble,
    assembly,
    cubin,
    cuda,
    gpu_library,
    images_from,
    loaded_images,
    walker,
)

CONTAINERS = [cuda(70, 80, 90, salt=number) for number in range(4)]
FOR_A100 = [{"sm_80": cubin(80, salt=number)} for number in range(4)]
EVERYTHING = [{f"sm_{sm}": cubin(sm, salt=number) for sm in (70, 80, 90)} for number in range(4)]
LINKERS = ["-fuse-ld=bfd", "-fuse-ld=gold", "-fuse-ld=lld"]
LAYOUTS = [
    *LINKERS,
    "-Wl,-z,pack-relative-relocs",
    "-Wl,-z,noseparate-code,-z,max-page-size=0x200000",
    "-Wl,--hash-style=both,--build-id=none,--default-symver,-soname,libgpu.so -s",
    "-fuse-ld=lld -Wl,--apply-dynamic-relocs,--no-rosegment",
]
EDITS = [
    "strip",
    "objcopy",
    "patchelf --set-rpath /a/run/path/that/is/longer/than/the/old/one",
    "patchelf --add-needed libm.so.6",
]


@pytest.fixture
def original(tmp_path):
    return gpu_library(tmp_path / "libgpu.so", CONTAINERS)


def readelf_warnings(path):
    return run("sh", "-c", 'readelf --all --wide "$0" 2>&1 >/dev/null', path)


@pytest.mark.parametrize("flags", LAYOUTS)
def test_the_copy_loads_and_survives_the_usual_tools(flags, slim, tmp_path):
    original = gpu_library(tmp_path / "libgpu.so", CONTAINERS, *flags.split())
    before = original.read_bytes()
    code, file = slim(original, "--keep=sm_80")
    after = Path("out").read_bytes()
    assert (code, file["status"], original.read_bytes()) == (0, "slimmed", before)
    assert len(before) - len(after) > 210_000
    assert (file["bytes_after"], file["sha256_after"]) == (
        len(after),
        hashlib.sha256(after).hexdigest(),
    )
    assert (loaded_images("out"), readelf_warnings("out")) == (FOR_A100, "")
    for edit in EDITS:
        Path("edited").write_bytes(after)
        run(*edit.split(), "edited")
        assert loaded_images("edited") == FOR_A100, edit
        assert ".note.mpiaudit" in run("readelf", "-SW", "edited")


@pytest.mark.parametrize("linker", LINKERS)
def test_programs_link_against_the_copy(linker, original, slim, tmp_path):
    slim(original, "--keep=sm_80", to="lib/libgpu.so")
    user = program(tmp_path / "user", linker, tmp_path / "lib/libgpu.so", calls="walk")
    assert images_from(user) == FOR_A100


@pytest.mark.parametrize("linker", LINKERS)
def test_a_library_that_patchelf_edited(linker, slim, tmp_path):
    original = gpu_library(tmp_path / "libgpu.so", CONTAINERS, linker)
    run(*EDITS[2].split(), original)
    assert slim(original, "--keep=sm_80")[1]["status"] == "slimmed"
    assert loaded_images("out") == FOR_A100


@pytest.mark.parametrize("frozen", [2, 11, 12])
def test_patchelf_has_room_after_many_new_segments(frozen, slim, tmp_path):
    containers = [cuda(70, 80, size=14_000, salt=number) for number in range(2 * frozen + 1)]
    more = "".join(f"lea gpu{2 * number + 1}(%rip), %rax\n" for number in range(frozen))
    original = gpu_library(tmp_path / "libgpu.so", containers, "-fuse-ld=lld", more=more)
    assert slim(original, "--keep=sm_80")[1]["status"] == "slimmed"
    expected = loaded_images("out")
    for edit in EDITS:
        run(*edit.split(), "out")
        assert loaded_images("out") == expected


def link_program(directory, *flags):
    objects = (assemble(directory / "gpu.o", assembly(CONTAINERS)), walker(directory))
    return program(directory / "program", *objects, *flags, calls="walk")


def test_a_position_independent_program_still_starts(slim, tmp_path):
    assert slim(link_program(tmp_path, "-pie", "-fPIE"), "--keep=sm_80")[1]["status"] == "slimmed"
    assert images_from(tmp_path / "out") == FOR_A100


@pytest.mark.parametrize("codec", ["lz4", "zstd"])
def test_without_keep_every_image_is_compressed(codec, original, slim, mpiaudit):
    _, file = slim(original, f"--codec={codec}")
    assert (loaded_images("out"), file["gpus_lost"]) == (EVERYTHING, [])
    (audited,) = mpiaudit("audit", "out", "--json=-").json["files"]
    assert {code["uncompressed_bytes"] for code in audited["gpu"]} == {0}
    stored = [code["bytes"] for code in audited["gpu"]]
    assert [change["bytes_after"] for change in file["architectures"]] == stored


def test_codec_none_only_prunes(original, slim):
    slim(original, "--keep=sm_80", "--codec=none")
    assert all(images["sm_80"] in Path("out").read_bytes() for images in FOR_A100)
    assert loaded_images("out") == FOR_A100


def test_a_copy_can_be_slimmed_again(original, slim, mpiaudit):
    _, first = slim(original, "--keep=sm_70,sm_80", "--codec=none", to="once")
    slim("once", "--keep=sm_80", "--codec=zstd")
    assert loaded_images("out") == FOR_A100
    (audited,) = mpiaudit("audit", "out", "--json=-").json["files"]
    assert audited["slimmed"]["from_sha256"] == first["sha256_after"]


def test_both_of_nvidias_sections_and_amds(slim, tmp_path):
    more = assembly(CONTAINERS, "__nv_relfatbin", name="relocatable")
    more += assembly([bundle({"gfx908": 40_000, "gfx90a": 100})], ".hip_fatbin", name="hip")
    original = gpu_library(tmp_path / "libgpu.so", CONTAINERS, more=more)
    _, file = slim(original, "--keep=sm_80,gfx90a", "--codec=none")
    sizes = {change["arch"]: change["bytes_after"] for change in file["architectures"]}
    assert sizes == {"sm_70": 0, "sm_80": 160_000, "sm_90": 0, "gfx908": 0, "gfx90a": 100}
    assert loaded_images("out") == FOR_A100


@pytest.mark.parametrize("packing", [None, (2, "zstd"), (3, "zstd"), (2, "zlib")])
def test_amd_bundles_keep_their_form(packing, slim, tmp_path):
    targets = {"gfx908": 30_000, "gfx90a:xnack+": 900, "gfx90a:xnack-": 800, "gfx1030": 30_000}
    plain = bundle(targets, align=4096)
    container = compressed_bundle(plain, *packing) if packing else plain
    original = gpu_library(tmp_path / "libgpu.so", [container] * 2, section=".hip_fatbin")
    expected = [{k: v for k, v in each.items() if "90a" in k} for each in loaded_images(original)]
    assert slim(original, "--keep=gfx90a")[1]["status"] == "slimmed"
    assert (loaded_images("out"), len(expected[1])) == (expected, 2)
    copy = Path("out").read_bytes()
    starts = [at for at in range(0, len(copy), 4096) if copy[at:].startswith(container[:8])]
    assert len(starts) == 2
    if not packing:
        assert all(copy.index(code) % 4096 == 0 for code in expected[0].values())


REFERENCES = {
    "lea": ("lea gpu2(%rip), %rax", "host code"),
    "lea inside": ("lea gpu2+100(%rip), %r9", "host code"),
    "load": ("mov gpu2+8(%rip), %rdx", "host code"),
    "32-bit load": ("movl gpu2+8(%rip), %eax", "host code"),
    "vector load": ("movups gpu2(%rip), %xmm0", "host code"),
    "comparison": ("cmpl $0xba55ed50, gpu2(%rip)", "host code"),
    "large model": ("movabs $gpu2@GOTOFF, %rax", "host code"),
    "pointer": (".data; .quad gpu2", "host data"),
    "pointer inside": (".data; .quad gpu2+16", "host data"),
    "export": (".globl gpu2", "exported"),
}


@pytest.mark.parametrize("linker", LINKERS)
@pytest.mark.parametrize(("more", "reason"), REFERENCES.values(), ids=REFERENCES)
def test_a_container_that_something_else_refers_to_stays(more, reason, linker, slim, tmp_path):
    original = gpu_library(tmp_path / "libgpu.so", CONTAINERS, linker, more=f"{more}\n")
    _, file = slim(original, "--keep=sm_80")
    assert loaded_images("out") == [*FOR_A100[:2], EVERYTHING[2], FOR_A100[3]]
    assert address_of("gpu2", "out") == address_of("gpu2", original)
    assert [reason in notice for notice in file["notices"]] == [True]
    run("strip", "out")
    assert loaded_images("out")[2] == EVERYTHING[2]


def address_of(symbol, path):
    return next(line.split()[0] for line in run("nm", path).splitlines() if line.endswith(symbol))


def test_a_section_that_code_may_walk_stays_whole(slim, tmp_path):
    more = "lea __start___nv_relfatbin(%rip), %rax\n.hidden __start___nv_relfatbin\n"
    original = gpu_library(tmp_path / "libgpu.so", CONTAINERS, section="__nv_relfatbin", more=more)
    assert slim(original, "--keep=sm_80")[1]["status"] == "unchanged"


@pytest.mark.parametrize("distance", [-(1 << 31), -70_000, -1, 0, 65_536, 1 << 24, 0x7FFF0000])
@pytest.mark.parametrize("span", [1, 1 << 20, 1 << 26])
def test_the_scan_finds_a_reference_at_any_distance(distance, span):
    code, address = b"\x90\x48\x8d\x05" + struct.pack("<i", distance), 1 << 32
    target = address + len(code) + distance
    for targets in (range(target, target + span), range(target - span + 1, target + 1)):
        found = code_scan._rip_relative_references(code, address, targets)
        assert [reference.address for reference in found] == [target]


@pytest.mark.parametrize(
    ("more", "frozen"),
    [
        ("", False),
        ("adrp x1, gpu2; nop; add x0, x1, :lo12:gpu2", True),
        ("adrp x1, gpu2+40000; ldr x0, [x1, :lo12:gpu2+40000]", True),
        ("adr x0, gpu2", True),
    ],
)
def test_arm_libraries(more, frozen, slim, tmp_path):
    containers = [cuda(70, 80, 90, size=60_000, salt=number) for number in range(4)]
    code = assemble(tmp_path / "gpu.o", f"{assembly(containers)}{more}\n", "aarch64-linux-gnu-as")
    run("aarch64-linux-gnu-ld", "-shared", code, "-o", "libgpu.so")
    assert slim("libgpu.so", "--keep=sm_80")[1]["status"] == "slimmed"
    assert (containers[2] in Path("out").read_bytes()) == frozen
    assert (address_of("gpu2", "out") == address_of("gpu2", "libgpu.so")) == frozen
    loads = [row.split() for row in run("readelf", "-lW", "out").splitlines() if "LOAD" in row]
    assert {(int(row[2], 16) - int(row[1], 16)) % 65_536 for row in loads} == {0}


def appended(path, content):
    path.write_bytes(path.read_bytes() + content)
    return path


def with_checksum_file(path):
    path.with_name(f".{path.name}.hmac").touch()
    return path


def with_machine(path, number):
    content = path.read_bytes()
    path.write_bytes(content[:18] + struct.pack("<H", number) + content[20:])
    return path


def library_of(directory, *flags, containers=CONTAINERS, **options):
    return gpu_library(directory / "libgpu.so", containers, *flags, **options)


DAMAGED = cuda(80, codec="lz4")[:90].ljust(len(cuda(80, codec="lz4")), b"\xff")
REFUSALS = {
    "position-independent": lambda d: link_program(d, "-no-pie"),
    "--emit-relocs": lambda d: library_of(d, "-Wl,--emit-relocs"),
    "after its last section": lambda d: appended(library_of(d), b"~Module signature~"),
    "check its own bytes": lambda d: with_checksum_file(library_of(d)),
    "ppc64": lambda d: with_machine(library_of(d), 21),
    "writable segment": lambda d: library_of(d, "-nostdlib", "-Wl,--omagic"),
    "unrecognised fat binary": lambda d: library_of(d, containers=[*CONTAINERS, b"odd" * 99]),
    "cubin does not decode": lambda d: library_of(d, containers=[*CONTAINERS, DAMAGED]),
    "64-bit": lambda d: compile_c(
        d / "x.o", "-c", "-m32", sections={".nv_fatbin": cuda(80, size=99)}
    ),
}


@pytest.mark.parametrize("reason", REFUSALS)
def test_what_is_not_understood_is_refused(reason, slim, tmp_path):
    original = REFUSALS[reason](tmp_path)
    names = set(tmp_path.iterdir())
    code, file = slim(original, "--keep=sm_80")
    assert (code, file["status"], set(tmp_path.iterdir())) == (2, "refused", names)
    assert reason in file["reason"]


def without_patches(is_dropped):
    patches = linked._Editor._patches

    def faulty(editor):
        return [patch for patch in patches(editor) if not is_dropped(editor.tables.names[patch[0]])]

    return "_patches", faulty


def with_flipped_byte(name):
    lay_out = linked._Editor.lay_out

    def faulty(editor, note):
        layout = lay_out(editor, note)
        section = editor.tables.elf.section(name)
        # Everything before the GPU code keeps its offset.
        offset = section.data.start + min(200, section.data.size - 1)
        layout.put(offset, bytes([editor.tables.file.peek(offset, 1)[0] ^ 0x55]))
        return layout

    return "lay_out", faulty


FAULTS = {
    "stale wrappers": lambda: without_patches(lambda name: name == ".rela.dyn"),
    "stale tags": lambda: without_patches(lambda name: name == ".dynamic"),
    "stale symbols": lambda: without_patches(lambda name: name == ".symtab"),
    "stale notes": lambda: ("_follow_moves", lambda _, segment, count: segment),
    "host code": lambda: with_flipped_byte(".text"),
    "host data": lambda: with_flipped_byte(".rodata"),
    "a kernel": lambda: with_flipped_byte(".nv_fatbin"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_verification_catches_a_faulty_rewrite(fault, original, slim, monkeypatch):
    monkeypatch.setattr(linked._Editor, *FAULTS[fault]())
    code, file = slim(original, "--keep=sm_80")
    assert (code, "failed verification" in file["reason"], Path("out").exists()) == (2, True, False)
