"""Small binaries with one known property each: compiled by gcc, or packed by hand."""

import hashlib
import struct
import subprocess
import zlib
from functools import partial

import lz4.block
import zstandard

FUNCTION = "int f(void) { return 1; }\n"
CALLER = "int f(void); int g(void) { return f(); }\n"
CUBIN, PTX, LTO = 2, 1, 8


def run(*argv, **options):
    return subprocess.run(
        list(map(str, argv)), check=True, capture_output=True, text=True, **options
    ).stdout


def compile_c(path, *flags, source=FUNCTION, sections=None):
    """`sections` maps a section's name to its content."""
    path.parent.mkdir(parents=True, exist_ok=True)
    for name, content in (sections or {}).items():
        values = ",".join(map(str, content))
        variable = "blob" + name.replace(".", "_")
        attributes = f'section("{name}"), used, aligned(8)'
        source += f"static const char {variable}[] __attribute__(({attributes})) = {{{values}}};\n"
    run("gcc", "-x", "c", "-", "-x", "none", "-o", path, *flags, input=source)
    return path


def library(path, *flags, **options):
    return compile_c(path, "-shared", "-fPIC", *flags, **options)


def named_library(path, *flags, **options):
    """Build a library whose SONAME is its file name."""
    return library(path, f"-Wl,-soname,{path.name}", *flags, **options)


def program(path, *flags, calls="f"):
    return compile_c(path, *flags, source=f"int {calls}(void); int main(void) {{ {calls}(); }}")


def archive(path, *flags, thin=False, **options):
    member = compile_c(path.with_name("member.o"), "-c", *flags, **options)
    run("ar", "rcsT" if thin else "rcs", path, member)
    member.unlink()
    return path


def ar_member(name, content):
    header = f"{name:<16}{0:<12}{0:<6}{0:<6}{644:<8}{len(content):<10}`\n".encode()
    return header + content + b"\n" * (len(content) % 2)


def constants(*strings):
    return "".join(f'const char *text{i} = "{text}";\n' for i, text in enumerate(strings))


def mpich_record(configure="", version="4.1.1", device="ch4:ucx", **compilers):
    """Return C source for MPICH's version strings, in the order in which MPICH defines them."""
    record = {"string": version, "date": "Thu Apr  7 12:34:45 CDT 2022", "ABI": "15:0:3"}
    record |= {"configure": configure, "device": device}
    record |= {"CC": "gcc -O2", "CXX": "g++ -O2", "F77": "gfortran", "FC": "gfortran -g"}
    return "".join(
        f'const char MPII_Version_{name}[] = "{text}";\n'
        for name, text in (record | compilers).items()
    )


def fatbin_entry(sm, size=64, kind=CUBIN, flags=0, unpacked=0, header=64):
    fields = (kind, 0x101, header, size, 0, 0, 0, 0, sm, 0, 0, flags, 0, unpacked)
    return struct.pack("<HHIQIIHHIIIQQQ", *fields).ljust(header, b"\0") + b"k" * size


def fatbin_image(sm, code, codec=None):
    """Return a fatbin entry that contains `code`, padded as nvcc pads it."""
    flags, pack = {
        None: (0, bytes),
        "lz4": (0x2000, partial(lz4.block.compress, store_size=False)),
        "zstd": (0x8000, zstandard.compress),
    }[codec]
    packed = pack(code)
    payload = packed + bytes(-len(packed) % 8)
    header = bytearray(fatbin_entry(sm, len(payload), CUBIN, flags, len(code) if codec else 0)[:64])
    struct.pack_into("<I", header, 16, len(packed) if codec else 0)
    return bytes(header) + payload


def fatbin(*entries):
    body = b"".join(entries)
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(body)) + body


def cuda_code(*sms):
    return {".nv_fatbin": fatbin(*map(fatbin_entry, sms))}


def bundle(targets, align=64, kernel=b""):
    """`targets` maps a target id to the size of its code."""
    entries = {"host-x86_64-unknown-linux": 0}
    entries |= {f"hipv4-amdgcn-amd-amdhsa--{target}": size for target, size in targets.items()}
    index = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(entries))
    start = len(index) + sum(24 + len(label) for label in entries)
    body = b""
    for label, size in entries.items():
        body += bytes(-(start + len(body)) % align)
        index += struct.pack("<QQQ", start + len(body), size, len(label)) + label.encode()
        body += (kernel + hashlib.shake_128(label.encode()).digest(size))[:size]
    return index + body


def compressed_bundle(plain, version, method="zstd"):
    stream = zstandard.compress(plain) if method == "zstd" else zlib.compress(plain)
    sizes = {
        1: struct.pack("<I", len(plain)),
        2: struct.pack("<II", 24 + len(stream), len(plain)),
        3: struct.pack("<QQ", 32 + len(stream), len(plain)),
    }
    return (
        b"CCOB" + struct.pack("<HH", version, method == "zstd") + sizes[version] + bytes(8) + stream
    )


def offload_binary(*entries, version=1):
    """Each entry is a triple, an architecture, LLVM's number for a kind of image, and the image."""
    key = struct.Struct("<QQ" if version == 1 else "<QQ8x")
    start, table, body = 32 + 40 * len(entries), b"", b""
    for triple, arch, kind, image in entries:
        offsets = []
        for text in ("triple", triple, "arch", arch):
            offsets.append(start + len(body))
            body += text.encode() + b"\0"
        keys_at = start + len(body)
        body += key.pack(*offsets[:2]) + key.pack(*offsets[2:])
        table += struct.pack("<HHIQQQQ", kind, 1, 0, keys_at, 2, start + len(body), len(image))
        body += image
    body += bytes(-len(body) % 8)
    fields = (version, start + len(body), 32, 40 if version == 1 else len(entries))
    return b"\x10\xff\x10\xad" + struct.pack("<IQQQ", *fields) + table + body


def rocm_code(*targets):
    return {".hip_fatbin": bundle(dict.fromkeys(targets, 64))}
