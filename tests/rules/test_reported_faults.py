"""Thirty faults from public bug reports. Each is built twice: with the fault, and without it."""

import pytest

from tests.support import packages
from tests.support.audits import audit, findings, severe_rules
from tests.support.binaries import (
    CALLER,
    archive,
    compile_c,
    cuda_code,
    fatbin,
    fatbin_entry,
    library,
    mpich_record,
    named_library,
    program,
    run,
)
from tests.support.wrappers import wrapper

FAULTS = []


def fault(rule, subject, *settings, **options):
    def register(make):
        FAULTS.append(pytest.param(make, rule, subject, settings, options, id=make.__name__))

    return register


def libmpi(root, *flags, **options):
    named_library(root / "lib/libmpi.so.12", *flags, **options)


def outside(root, *names):
    """Flags that link libraries which are not part of the install."""
    return ["-Wl,--no-as-needed", *(named_library(root.parent / name) for name in names)]


def write_file(root, path, content):
    (root / path).parent.mkdir(parents=True, exist_ok=True)
    (root / path).write_text(content)


@fault("oversized-file", "size", "policy.max_file_size=60kB")
def kernels_for_every_gpu(root, bad):
    sms = (52, 60, 70, 75, 80, 86) if bad else (80,)
    libmpi(root, sections={".nv_fatbin": fatbin(*(fatbin_entry(sm, 20_000) for sm in sms))})


@fault("gpu-driver-dependency", "libcuda.so.1")
def needs_the_driver(root, bad):
    libmpi(root, *outside(root, "libcuda.so.1" if bad else "libcudart.so.11"), source=CALLER)


@fault("gpu-in-cpu-variant", "libXNVCtrl.so.0", "gpu.backend=none")
def gpu_library_through_hwloc(root, bad):
    libmpi(root, *outside(root, "libXNVCtrl.so.0" if bad else "libhwloc.so.15"), source=CALLER)


@fault("rpath-stubs", "/usr/local/cuda/lib64/stubs")
def stub_at_run_time(root, bad):
    libmpi(root, f"-Wl,-rpath{'' if bad else '-link'},/usr/local/cuda/lib64/stubs")


@fault("gpu-code-missing", "cuda", "gpu.backend=cuda")
def built_without_cuda(root, bad):
    libmpi(root, source=mpich_record(), sections=None if bad else cuda_code(80))


@fault("gpu-arch-missing", "sm_90", "gpu.archs=[sm_80, sm_90]")
def no_kernel_for_the_gpu(root, bad):
    libmpi(root, sections=cuda_code(80) if bad else cuda_code(80, 90))


@fault("near-2gib-limit", "loaded span")
def about_to_stop_linking(root, bad):
    size = 1_700_000_000 if bad else 1_000_000_000
    libmpi(root, source=f"static char a[{size}]; char *f(void) {{ return a; }}")


@fault("wrapper-flag-leak", "-flto=auto")
def lto_in_the_wrapper(root, bad):
    wrapper(root, ldflags="-flto=auto -Wl,-z,relro" if bad else "-Wl,-z,relro")


@fault("wrapper-flag-leak", "-fallow-argument-mismatch")
def gfortran_flag_in_the_wrapper(root, bad):
    wrapper(root, "mpifort.mpich", "gfortran", "-fallow-argument-mismatch" if bad else "")


@fault("wrapper-placeholder", "@{libdir}")
def placeholder_in_a_pc_file(root, bad):
    sign = "@" if bad else "$"
    write_file(
        root, "lib/pkgconfig/ompi.pc", f"libdir=/opt/ompi/lib\nLibs: -L{sign}{{libdir}} -lmpi\n"
    )


@fault("wrapper-build-path", "/opt/spack/lib/spack/env/gcc/gcc")
def build_time_compiler(root, bad):
    wrapper(root, compiler="/opt/spack/lib/spack/env/gcc/gcc" if bad else "/usr/bin/gcc")


@fault("wrapper-build-path", "/tmp/mpich/src/mpl")
def la_file_into_the_build_tree(root, bad):
    directory = "/tmp/mpich/src/mpl" if bad else "/opt/mpich/lib"
    write_file(
        root, "lib/libmpi.la", f"dlname='libmpi.so.12'\ndependency_libs=' -L{directory} -lmpl'\n"
    )


@fault("libtool-archive", ".la")
def any_la_file(root, bad):
    libmpi(root)
    if bad:
        write_file(root, "lib/libmpi.la", "dlname='libmpi.so.12'\ndependency_libs=' -lhwloc'\n")


@fault("rpath-forbidden", "/home/me/ucx/lib", profile="rpm")
def rpath_in_a_distribution(root, bad):
    libmpi(root, f"-Wl,-rpath,{'/home/me/ucx/lib' if bad else '/usr/lib64/mpich/lib'}")


@fault("rpath-system-first", "/usr/lib64")
def system_directory_first(root, bad):
    libmpi(root, "-Wl,-rpath," + ":".join(["/opt/gcc/lib64", "/usr/lib64"][:: -1 if bad else 1]))


@fault("rpath-missing", "RPATH", profile="spack")
def rpath_lost_on_the_way(root, bad):
    rpath = [] if bad else ["-Wl,--disable-new-dtags,-rpath,/sw/hip/lib"]
    libmpi(root, *outside(root, "libamdhip64.so.5"), *rpath, source=CALLER)


@fault("rpath-style", "RUNPATH", profile="spack")
def runpath_at_an_rpath_site(root, bad):
    libmpi(root, f"-Wl,--{'enable' if bad else 'disable'}-new-dtags,-rpath,/sw/ucx/lib")


@fault("needed-unresolved", "libcudart.so.12")
def wheel_misses_its_dependency(root, bad):
    cudart = named_library(root / "nvidia/runtime/lib/libcudart.so.12")
    rpath = "$ORIGIN" if bad else "$ORIGIN/../../nvidia/runtime/lib"
    named_library(root / "torch/lib/libtorch.so", cudart, f"-Wl,-rpath,{rpath}", source=CALLER)
    return packages.wheel(root)


@fault("exec-stack", "GNU_STACK")
def assembly_without_a_stack_note(root, bad):
    write_file(root.parent, "z.s", ".text\n" if bad else '.section .note.GNU-stack,"",@progbits\n')
    libmpi(root, root.parent / "z.s")


@fault("text-relocations", "TEXTREL")
def an_address_in_the_code(root, bad):
    assembly = f'asm(".{"text" if bad else "data"}; .quad f; .text"); int f(void) {{ return 1; }}'
    libmpi(root, "-Wl,-z,notext", source=assembly)


@fault("archive-not-pic", "R_X86_64_32")
def archive_without_pic(root, bad):
    source = "int x; int *f(void) { return &x; }"
    archive(root / "lib/libmpich.a", "-fno-pic" if bad else "-fPIC", "-g", "-O2", source=source)


@fault("glibc-too-new", "GLIBC_2.36", "policy.glibc=2.28")
def newer_glibc_than_the_sysroot(root, bad):
    call = "arc4random" if bad else "rand"
    libmpi(root, source=f"int {call}(void); int f(void) {{ return {call}(); }}")


@fault("leaked-symbols", "hwloc_*")
def embedded_hwloc(root, bad):
    hidden = "" if bad else '__attribute__((visibility("hidden")))'
    libmpi(root, source=f"{hidden} void hwloc_topology_init(void) {{}} int MPI_Init;")


@fault("leaked-symbols", "json_*")
def embedded_json_c(root, bad):
    libmpi(root, source=f"void {'' if bad else 'MPL_'}json_object_get(void) {{}}")


@fault("mixed-mpi", "libmpi.so.12, libmpi_cxx.so.40")
def two_mpis(root, bad):
    other = "libmpi_cxx.so.40" if bad else "libmpicxx.so.12"
    library(root / "lib/_hoomd.so", *outside(root, "libmpi.so.12", other), source=CALLER)


@fault("symbol-undefined", "f")
def underlinking(root, bad):
    mpl = named_library(root / "lib/libmpl.so.1")
    libmpi(root, *([] if bad else [mpl, "-Wl,-rpath,$ORIGIN"]), source=CALLER)


@fault("needed-unused", "libucp.so.0")
def overlinking(root, bad):
    ucp = named_library(root.parent / "libucp.so.0")
    link = "-Wl,--no-as-needed" if bad else "-Wl,--as-needed"
    compile_c(root / "bin/mpichversion", link, ucp, source="int main(void) {}")


@fault("host-specific-isa", "-march=native")
def the_build_hosts_cpu(root, bad):
    libmpi(root, "-g", "-O2", "-march=native" if bad else "-mtune=native")


@fault("needed-unresolved", "libopen-pal.so.20")
def an_older_sibling(root, bad):
    shipped = named_library(root / "lib/libopen-pal.so.40")
    linked = named_library(root.parent / "libopen-pal.so.20") if bad else shipped
    program(root / "bin/ompi_info", linked, "-Wl,-rpath,$ORIGIN/../lib")


@fault("unoptimized", "-O0")
def forced_o0(root, bad):
    compile_c(root / "bin/IMB", "-g", *["-O0", "-O3"][:: -1 if bad else 1], source="int main() {}")


@pytest.mark.parametrize(("make", "rule", "subject", "settings", "options"), FAULTS)
def test_the_fault_is_found_and_the_clean_build_passes(
    make, rule, subject, settings, options, tmp_path
):
    def audited(bad):
        root = tmp_path / str(bad) / "root"
        root.mkdir(parents=True)
        return audit(make(root, bad) or root, *settings, **options)

    faulty, clean = audited(True), audited(False)
    (found,) = findings(faulty, rule)
    assert found.subject == subject
    assert severe_rules(faulty) <= {rule}
    assert (findings(clean, rule), severe_rules(clean)) == ([], set())


@pytest.mark.parametrize(
    ("flags", "severities"),
    [
        ("-fno-pic -DOF=", ["warning"]),
        ("-fPIE -DOF=", ["note"]),
        ("-fPIE -DOF=static", []),
        ("-fPIE -DOF=__thread", ["note"]),
        ("-fPIC -DOF=__thread", []),
    ],
)
def test_the_linker_agrees_about_archives(flags, severities, tmp_path):
    source = "OF int x; int *f(void) { return &x; }"
    path = archive(tmp_path / "liba.a", *flags.split(), source=source)
    link = f"gcc -shared -o {tmp_path}/a.so -Wl,--whole-archive {path} -Wl,--no-whole-archive"
    assert ("with -fPIC" in run("sh", "-c", f"{link} 2>&1 || true")) == bool(severities)
    assert [finding.severity for finding in findings(audit(path), "archive-not-pic")] == severities


def test_split_dwarf_has_no_stack(tmp_path):
    compile_c(tmp_path / "a.o", "-c", "-g", "-O2", "-gsplit-dwarf")
    assert severe_rules(audit(tmp_path / "a.dwo")) == set()


def test_a_thin_archive(tmp_path):
    assert severe_rules(audit(archive(tmp_path / "thin/liba.a", thin=True))) == {"thin-archive"}
    assert severe_rules(audit(archive(tmp_path / "whole/liba.a"))) == set()
