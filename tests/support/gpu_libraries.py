"""Libraries whose GPU containers have wrappers, as nvcc's and hipcc's do."""

import hashlib
import sys
from pathlib import Path

from auditor.formats.gpu import fatbin as fatbin_reader
from auditor.formats.gpu import offload_bundle
from auditor.inventory.scan import opened
from tests.support.binaries import compile_c, fatbin, fatbin_image, run

# Writes out the container behind each wrapper, as the runtime would find it in a live process.
_WALKER = r"""
#include <stdint.h>
#include <stdio.h>
#include <string.h>
extern struct { uint32_t magic, version; const char *data, *unused; } WRAPPERS[], END[];
static uint64_t at(const char *p) { uint64_t n; memcpy(&n, p, 8); return n; }
static __thread int calls; static int zeroed[5000]; static const char *text = "host data";
int walk(void) {
    for (int i = 0; WRAPPERS + i < END; i++) {
        const char *p = WRAPPERS[i].data, *entry = p + 32;
        uint64_t size = *p == 'C' ? (uint32_t)at(p + 8) : *p == '_' ? 0 : 16 + at(p + 8);
        for (uint64_t n = *p == '_' ? at(p + 24) : 0; n--; entry += 24 + at(entry + 16))
            if (at(entry) + at(entry + 8) > size) size = at(entry) + at(entry + 8);
        fwrite(p, 1, size, stdout);
    }
    return fflush(stdout) || calls++ || zeroed[4999]++ || strcmp(text, "host data");
}
"""


def cubin(sm, size=20_000, salt=""):
    """Return bytes that differ for each architecture, and compress about as kernels do."""
    noise = hashlib.shake_128(f"{sm}{salt}".encode()).digest(size // 4)
    blocks = (noise[start : start + 1000] * 4 for start in range(0, len(noise), 1000))
    return (b"\x7fELF" + b"".join(blocks))[:size]


def cuda(*sms, size=20_000, salt="", codec=None):
    return fatbin(*(fatbin_image(sm, cubin(sm, size, salt), codec) for sm in sms))


def assembly(containers, section=".nv_fatbin", name="gpu", alignment=None):
    """Return assembly in which the containers have the labels NAME0, NAME1 and so on."""
    is_hip = section == ".hip_fatbin"
    wrappers, magic = (
        (".hipFatBinSegment", 0x48495046) if is_hip else (".nvFatBinSegment", 0x466243B1)
    )
    lines = [f'.section {section}, "a"']
    for number, content in enumerate(containers):
        lines += [f".balign {alignment or (4096 if is_hip else 8)}", f"{name}{number}:"]
        lines.append(f'.ascii "{"".join(map(_ESCAPES.__getitem__, content))}"')
    lines += [f'.section {wrappers}, "aw"', ".balign 8"]
    lines += [
        f".globl {name}_first, {name}_end",
        f".hidden {name}_first, {name}_end",
        f"{name}_first:",
    ]
    lines += (f".long {magic}, 1; .quad {name}{number}, 0" for number in range(len(containers)))
    return "\n".join([*lines, f"{name}_end:", '.section .note.GNU-stack, ""', ".text", ""])


_ESCAPES = [f"\\{byte:o}" for byte in range(256)]


def assemble(path, source, assembler="as"):
    path.parent.mkdir(parents=True, exist_ok=True)
    run(assembler, "-o", path, input=source)
    return path


def walker(directory):
    names = ("-DWRAPPERS=gpu_first", "-DEND=gpu_end")
    return compile_c(directory / "walker.o", "-c", "-fPIC", *names, source=_WALKER)


def gpu_library(path, containers, *flags, section=".nv_fatbin", more=""):
    """`more` is further assembly, for the text section."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.objects")
    objects = [assemble(scratch / "gpu.o", assembly(containers, section) + more), walker(scratch)]
    run("gcc", "-shared", *objects, "-o", path, *flags)
    run("rm", "-r", scratch)
    return path


def loaded_images(library):
    """Load the library in a new process, and return the code behind each of its wrappers."""
    script = "import ctypes, sys; sys.exit(ctypes.CDLL(sys.argv[1]).walk())"
    return images_from(sys.executable, "-IS", "-c", script, Path(library).absolute())


def images_from(*argv):
    """Return one {architecture: code} for each container that the command writes."""
    dump = Path(f"{argv[-1]}.dump")
    run("sh", "-c", '"$@" > "$0"', dump, *argv)
    with opened(dump) as region:
        reader = fatbin_reader if fatbin_reader.is_fatbin(region) else offload_bundle
        found = [{i.arch: i.content() for i in images} for _, images in reader.containers(region)]
    dump.unlink()
    return found
