"""Valid input for each parser, generated in a scratch directory."""

import json
import tarfile
from pathlib import Path

import yaml
from elftools.elf.elffile import ELFFile

from auditor.core import resources
from auditor.pipeline import evidence
from tests.support import binaries, gpu_libraries, packages, results, spack, waivers
from tests.support.wrappers import wrapper

_SOURCE = binaries.mpich_record("--prefix=/sw/mpich") + (
    "int puts(const char *); int shared; __thread int own;\n"
    'int yaksa_init(void) { return puts("x") + shared + own; }\n'
)
_SMALL = ("-nostartfiles", "-Wl,-z,noseparate-code,-z,max-page-size=16,-z,common-page-size=16")
_GPU = binaries.cuda_code(80) | binaries.rocm_code("gfx90a")
DWARF_SECTIONS = ("info", "abbrev", "str", "line_str", "str_offsets", "aranges")
SECTION_SEPARATOR = b"<section>"


def _texts(*texts: str) -> list[bytes]:
    return [text.encode() for text in texts]


def _compile(directory: Path, *flags: str, name: str = "x.o") -> Path:
    return binaries.compile_c(directory / name, "-c", *flags, source=_SOURCE, sections=_GPU)


def libraries(directory: Path) -> list[bytes]:
    (directory / "versions").write_text("MPI_1 { global: *; };")
    linked = f"-Wl,--version-script={directory}/versions,-rpath,$ORIGIN:/build/x"
    return [
        binaries.named_library(
            directory / "libmpi.so", *_SMALL, linked, flag, source=_SOURCE, sections=_GPU
        ).read_bytes()
        for flag in ("-s", "-g")
    ]


def objects(directory: Path) -> list[bytes]:
    flag_sets = ("-fno-pic -g -gz", "-fPIE -frecord-gcc-switches", "-m32 -fno-pic")
    return [_compile(directory, *flags.split()).read_bytes() for flags in flag_sets]


def slimmable(directory: Path) -> list[bytes]:
    targets = {"gfx908": 300, "gfx90a": 64}
    bundles = [binaries.bundle(targets), binaries.compressed_bundle(binaries.bundle(targets), 3)]
    source = gpu_libraries.assembly([gpu_libraries.cuda(70, 80, size=2400)] * 2)
    source += gpu_libraries.assembly(bundles, ".hip_fatbin", name="hip", alignment=8)
    member = gpu_libraries.assemble(directory / "x.o", source)
    binaries.run("ar", "rcs", directory / "libx.a", member)
    # More program headers take the place of the symbol tables, which must be large enough.
    link = ("ld", "-shared", "-z", "noseparate-code", *(f"--defsym=s{n}=0" for n in range(12)))
    for name, flags in (("rela.so", ()), ("relr.so", ("-z", "pack-relative-relocs"))):
        binaries.run(*link, *flags, member, "-o", directory / name)
    return [(directory / name).read_bytes() for name in ("x.o", "libx.a", "rela.so", "relr.so")]


def dwarf(directory: Path) -> list[bytes]:
    seeds = []
    for flags in (["-gdwarf-4"], ["-gdwarf-5", "-O2"], ["-gdwarf-5", "-gdwarf64"]):
        with binaries.library(directory / "libx.so", *flags).open("rb") as stream:
            data = {section.name: section.data() for section in ELFFile(stream).iter_sections()}
        seeds.append(SECTION_SEPARATOR.join(data.get(f".debug_{n}", b"") for n in DWARF_SECTIONS))
    return seeds


def archives(directory: Path) -> list[bytes]:
    (directory / "notes.txt").write_text("odd")
    members = [_compile(directory, name="a_name_of_over_fifteen_letters.o").name, "notes.txt"]
    for name, mode in (("gnu.a", "rcs"), ("thin.a", "rcsT")):
        binaries.run("ar", mode, name, *members, cwd=directory)
    bsd = binaries.ar_member("#1/12", b"__.SYMDEF\0\0\0" + bytes(8))
    bsd += binaries.ar_member("#1/12", b"long name.o\0abc")
    return [
        (directory / "gnu.a").read_bytes(),
        (directory / "thin.a").read_bytes(),
        b"!<arch>\n" + bsd,
    ]


def kernels(directory: Path) -> list[bytes]:
    source = "int yaksuri_cudai_kernel_pack_hvector_int(void) { return 1; } int _Z1kIiEvv() {}"
    cubin = binaries.compile_c(directory / "k.o", "-c", "-ffunction-sections", source=source)
    return [cubin.read_bytes(), b".visible .entry _Z1kPi(\n)\n{}\n.func (.reg r) f_a_b() {}"]


def fatbins(directory: Path) -> list[bytes]:
    cubin, ptx = kernels(directory)
    return [
        binaries.fatbin(binaries.fatbin_image(80, cubin, codec), binaries.fatbin_image(90, ptx)) * 2
        for codec in (None, "lz4", "zstd")
    ]


def bundles(_: Path) -> list[bytes]:
    plain = binaries.bundle({"gfx90a:xnack-": 40, "gfx1030": 24}, align=8, kernel=b"yaksuri_hipi")
    forms = ((1, "zlib"), (1, "zstd"), (2, "zstd"), (3, "zstd"))
    return [plain * 2, *(binaries.compressed_bundle(plain, *form) + plain for form in forms)]


def offload_binaries(_: Path) -> list[bytes]:
    amd = ("amdgcn-amd-amdhsa", "gfx90a", 2, b"BC" * 8)
    nvidia = ("nvptx64-nvidia-cuda", "sm_80", 4, binaries.cuda_code(80)[".nv_fatbin"])
    return [binaries.offload_binary(amd) * 2, binaries.offload_binary(amd, nvidia, version=2)]


def _install_root(directory: Path) -> Path:
    script = wrapper(directory / "root/usr")
    script.with_name("mpicxx").hardlink_to(script)
    script.with_name("mpif90").symlink_to(script.name)
    return directory / "root"


def rpms(directory: Path) -> list[bytes]:
    path = packages.rpm(_install_root(directory), "ufdio")
    return [path.read_bytes(), packages.with_numbered_members(path).read_bytes()]


def other_packages(directory: Path) -> list[bytes]:
    root = _install_root(directory)
    members = {
        "info/index.json": '{"name": "mpi", "depends": ["__glibc >=2.17"]}',
        "info/has_prefix": "/placeholder text bin/mpicc",
        "lib/é" * 30: (tarfile.SYMTYPE, "../x"),
        "lib/pkgconfig/mpich.pc": "prefix=/sw\nLibs: -lmpi",
        "etc/vars.sh": "LD_LIBRARY_PATH=$ROOT/lib",
    }
    built = [packages.deb(root, compression="none"), packages.conda(root), packages.wheel(root)]
    tars = (packages.tar_bytes(members, mode=mode) for mode in ("w", "w:gz", "w:bz2", "w:xz"))
    return [*(path.read_bytes() for path in built), *tars]


def scripts(directory: Path) -> list[bytes]:
    extra = (
        'f() { flags+=("-O2" ${X:-"-g"}); }; f; eval "Y=\\$CC"\n'
        'if test -n "$Y" -a ! -z "${flags[@]}" && [[ $# != 0 || x == y ]]; then Z=`pwd`\n'
        "elif ! true; then :; else export Z=1; fi\n"
        "case $CC in *gcc|c[c]) exec $CC ${Z:+-L$Z} -I'a b' \"$@\" >&2 ;; esac"
    )
    flags = {"cflags": "-O3 -I/x", "ldflags": "-Wl,-z,now"}
    return [wrapper(directory, extra=text, **flags).read_bytes() for text in ("", extra)]


def pkg_config(_: Path) -> list[bytes]:
    return _texts(
        "prefix=/sw\nlibdir=${prefix}/lib # x\nVersion: 4.1\nRequires: ucx >= 1\n"
        'Libs: -L${libdir} \\\n -Wl,-rpath -Wl,"${libdir}" -lmpi\nCflags: -I${pcfiledir}/..\n'
    )


def cmake(_: Path) -> list[bytes]:
    return _texts(
        'get_filename_component(a "${CMAKE_CURRENT_LIST_FILE}" PATH) # x\nif(b)\nset(c ${a}/..)\n'
        'endif()\nset_target_properties(m PROPERTIES IMPORTED_LOCATION "${a}/lib/libmpi.so")\n'
        'set_property(TARGET m PROPERTY INTERFACE_LINK_LIBRARIES "-lx;${prefix}")\n'
    )


def libtool(_: Path) -> list[bytes]:
    return _texts("dependency_libs=' -L/build/x /a/libb.la -lm'\nlibdir='/sw/lib'\n")


def open_mpi(_: Path) -> list[bytes]:
    return _texts("compiler=gcc\nlibdir=${libdir}\nlibs=-lmpi -L@{libdir}\ncompiler_args=-m32\n")


def lua_modules(_: Path) -> list[bytes]:
    return _texts(
        'help([==[ a ]==])\nlocal root = "/sw/" .. myModuleName() -- b\ndepends_on("ucx/1")\n'
        'setenv("A", root)\nprepend_path("LD_LIBRARY_PATH", pathJoin(os.getenv("A"), "lib"))\n'
    )


def tcl_modules(_: Path) -> list[bytes]:
    return _texts(
        "#%Module\nproc ModulesHelp { } {\n puts a\n}\nset root [file join /sw mpich]\n"
        "if { ![is-loaded ucx] } { module load ucx }\nprepend-path LD_LIBRARY_PATH ${root}/lib\n"
    )


def easyconfigs(_: Path) -> list[bytes]:
    return _texts(
        "name = 'MPICH'\nversion = '4.%s' % '3'\ntoolchain = {'name': 'GCC', 'version': '14'}\n"
        "dependencies = [('UCX', '%(version)s', '-a' + '-b')]\ncuda_compute_capabilities = ['8.0']"
    )


def commands(_: Path) -> list[bytes]:
    return _texts(
        "libtool: link: /bin/gcc-12 -O2 -O0 'a b.c' -Xlinker -rpath -Xlinker /x -o a && ld -o b",
        '+ CFLAGS="-march=native -fno-plt" ./configure --prefix=`pwd`; cc -c -Wl,-z,now,-R/x -I y',
    )


def logs(directory: Path) -> list[bytes]:
    return [
        b"\x1b[1m" + b" \\\n -g\n".join(commands(directory)) + b"\nConfiguring MPICH version 4\n"
        b"configure: WARNING: unrecognized options: --a, --b\n"
        b"/bin/sh libtool --tag CC --mode=compile gcc -c x.c -Wl,-rpath,:: CMakeFiles/x.o\n",
        b"It was created by MPICH configure 4.1\n  $ ./configure --with-device=ch4:ucx CC=gcc\n"
        b"CFLAGS='-O2 -O0'\nLDFLAGS='-Wl,--as-needed'\n",
    ]


def imb(_: Path) -> list[bytes]:
    title = "# Intel(R) MPI Benchmarks\n# Maximum message length in bytes: 32\n"
    cut = results.imb("PingPong", end="# MODE: AGGREGATE\n64 time-out\nBAD TERMINATION\n")
    real = map(results.recorded, ("imb-mt", "imb-p2p", "imb-rma-multi"))
    return _texts(title + results.imb(), title + cut.replace("\n", "\n[0] "), *real)


def osu(_: Path) -> list[bytes]:
    checked = results.osu("Bandwidth", "Bandwidth (MB/s) Validation").replace("0\n", "0 Pass\n")
    names = ("7.1-ibarrier", "7.2-mbw-mr", "7.4-allreduce-labelled", "7.4-alltoall-limited")
    return _texts(
        results.osu(),
        results.osu().replace("0\n", "0"),
        f"{checked}# Datatype: MPI_CHAR.\n1: fatal error\n",
        *(results.recorded(f"osu-{name}") for name in names),
    )


def caliper(_: Path) -> list[bytes]:
    return _texts(
        "Function  Count (min) Count (max) Time (min) Time (max) Time (avg) Time %\n"
        "             4 5 40.000000 90.000000 50.000000 50.000000\n"
        "MPI_Barrier  3 3  0.010000 33.000000 30.000000 30.000000\n"
    )


def memory(_: Path) -> list[bytes]:
    return _texts(
        "nodes,gb_per_node\n10,3.5\n20,5\n40,8\n",
        "| Nodes | RSS per rank |\n|--|--|\n| 1 | 3,5 MB |\n| 8 | 9 MiB |\n",
        "Nodes Memory (GB)\n1 2\n2 4 GB\n",
    )


def measurements(directory: Path) -> list[bytes]:
    (path := directory / "results.txt").write_bytes(imb(directory)[0] + caliper(directory)[0])
    inputs = evidence.read_evidence([path])
    return _texts(evidence.check_evidence(inputs, inputs).as_json())


def spack_specs(_: Path) -> list[bytes]:
    return _texts(
        "mpich@4.1.1+cuda~fortran cuda_arch=80,90 cflags=='-O3 -g' %gcc@12: ^ucx@1.14:1.16,=1.18",
        "hdf5 arch=linux-debian12-zen2 ^[virtuals=mpi] builtin.mpich@git.main=4.2 ++rocm /abc",
    )


def spack_json(_: Path) -> list[bytes]:
    root = spack.mpich(spack.node("ucx", "1.14.0"), cuda=True, cuda_arch=["80"], cflags=["-O3"])
    files = [spack.spec_file(root, form) for form in (1, 2, 5)] + [spack.lockfile(root)]
    return _texts(*map(json.dumps, files))


def spack_yaml(directory: Path) -> list[bytes]:
    return _texts(
        yaml.safe_dump(json.loads(spack_json(directory)[0])),
        "spack:\n  include: [more.yaml]\n  definitions:\n  - compilers: [gcc@12, clang]\n"
        "  specs:\n  - matrix: [[mpich+cuda, mpich], [$%compilers]]\n    exclude: ['%clang']\n"
        "  concretizer: {unify: false}\n  config: {install_tree: {root: $env/store}}\n"
        "  packages:\n    all: {providers: {mpi: [mpich]}, target: [zen2]}\n"
        "    mpich: {require: [{one_of: ['@4.1.1']}], variants: ~fortran}\n"
        "    ucx: {externals: [{spec: ucx@1.14, prefix: /usr}], buildable: false}\n",
    )


def variants(_: Path) -> list[bytes]:
    custom = (
        "extends: cuda11.2\nprefix: /sw/mpich\ngpu: &gpu {archs: [sm_80]}\n"
        "scale: {<<: {nodes: 8}, ranks_per_node: 4}\n"
        "policy: {max_file_size: 50 MB, glibc: '2.28', cpu: zen2, severity: {debug-info: off}}\n"
    )
    shipped = ("cpu-ucx.yaml", "rocm5.2.yaml", "cuda11.2-bloated.yaml")
    return [custom.encode(), *((resources.VARIANTS / name).read_bytes() for name in shipped)]


def waiver_files(_: Path) -> list[bytes]:
    entry = waivers.waiver("debug-info", ["lib/*"], "*", max_size="5 MB", variants="a, b")
    return _texts(yaml.safe_dump({"waivers": [entry | {"expires": "2099-01-01"}]}))


def checklists(_: Path) -> list[bytes]:
    extra = b"evidence: {latency: {files: osu.txt, tolerance: 10%, variant: cpu-ucx}}\n"
    return [resources.RELEASE.read_bytes() + extra]


def matrices(_: Path) -> list[bytes]:
    return _texts(
        "matrix:\n  variant: [cpu-ucx]\n  mpich.version: [4.1.1, 4.0.2]\n"
        "  exclude: [{mpich.version: 4.0.2}]\n  include: [{name: more, variant: cpu-ucx}]\n"
        "set: {scale: {nodes: 8}}\ntimeout: 1h30m\nresources: {cores: 2, memory: 8 GB}\n"
    )
