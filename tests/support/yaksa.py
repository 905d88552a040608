"""Libraries shaped like a libmpi with yaksa inside, small enough to compile on the spot."""

from itertools import product

from tests.support.binaries import compile_c, fatbin, fatbin_image, library, mpich_record, run

KINDS = ("hvector", "blkhindx", "contig", "resized")


def routine_names(stem, depth):
    nests = (nest for level in range(1, depth + 1) for nest in product(KINDS, repeat=level))
    return [f"yaksuri_{stem}_{'_'.join(nest)}_int" for nest in nests]


def functions(names, size):
    """Return C functions of `size` bytes that differ slightly, so they compress like kernels."""
    body = 'void {0}(void) {{ __asm__(".ascii \\"{0}\\"; .fill {1}, 1, 0x90"); }}\n'
    return "".join(body.format(name, size - len(name)) for name in names)


def device_code(directory, names, size=2000, *flags):
    """An ELF object stands in for a cubin or an AMD code object."""
    source = functions(names, size)
    return compile_c(directory / "device.o", "-c", *flags, source=source).read_bytes()


def libmpi(path, *flags, depth=3, sms=(), codec=None, version="4.1.1", configure="", blob=None):
    """`blob` is a section's name and content, in place of the kernels for `sms`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.parent.parent / f"{path.parent.name}-scratch"
    if sms:
        code = device_code(scratch, routine_names("cudai_kernel_pack_SUM", depth))
        blob = (".nv_fatbin", fatbin(*(fatbin_image(sm, code, codec) for sm in sms)))
    source = mpich_record(configure, version) + functions(routine_names("seqi_pack", depth), 1000)
    if blob:
        scratch.mkdir(exist_ok=True)
        (scratch / "blob").write_bytes(blob[1])
        text = f'.section {blob[0]}, \\"a\\"; .balign 8; .incbin \\"{scratch}/blob\\"; .text'
        source += f'__asm__("{text}");\n'
    if path.suffix != ".a":
        return library(path, *flags, source=source)
    run("ar", "rc", path, compile_c(scratch / "all.o", "-c", source=source))
    return path
