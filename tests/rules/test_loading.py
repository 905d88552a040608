"""Each fault beside its clean twin. Where the real loader can tell them apart, it does."""

import struct
import subprocess
import sys

import pytest

from tests.support import packages
from tests.support.audits import audit, findings, severe_rules, status, subjects
from tests.support.binaries import CALLER, compile_c, library, mpich_record, named_library, program

HERE, ABOVE = "-Wl,-rpath,$ORIGIN", "-Wl,-rpath,$ORIGIN/.."
OPEN_MPI = "int ompi_mpi_comm_world; int ompi_f(void) { return 0; }"
twins = pytest.mark.parametrize("is_faulty", [True, False])


@pytest.fixture
def root(tmp_path):
    return tmp_path / "root"


def opens(*paths):
    script = "import ctypes, sys; [ctypes.CDLL(p, ctypes.RTLD_GLOBAL) for p in sys.argv[1:]]"
    return (
        subprocess.run([sys.executable, "-c", script, *paths], capture_output=True).returncode == 0
    )


def severities(result, rule):
    return [finding.severity for finding in findings(result, rule)]


def edit(path, offset, layout, value):
    content = bytearray(path.read_bytes())
    struct.pack_into(layout, content, offset, value)
    path.write_bytes(content)


def last_load(path):
    content = path.read_bytes()
    offsets = (64 + 56 * index for index in range(content[56]))
    return [offset for offset in offsets if content[offset : offset + 4] == b"\1\0\0\0"][-1]


@pytest.mark.parametrize(
    ("glibc", "expected"), [("2.28", ["error"]), ("2.35", []), (None, ["warning"])]
)
def test_a_segment_that_old_glibc_refuses(glibc, expected, root):
    libmpi = named_library(root / "lib/libmpi.so.12")
    settings = [f"policy.glibc='{glibc}'"] if glibc else []
    assert severities(audit(root, *settings), "segment-misaligned") == []
    edit(libmpi, last_load(libmpi) + 48, "<Q", 2 << 20)
    assert severities(audit(root, *settings), "segment-misaligned") == expected


def test_a_segment_that_every_glibc_refuses(root):
    libmpi = named_library(root / "lib/libmpi.so.12")
    (address,) = struct.unpack_from("<Q", libmpi.read_bytes(), last_load(libmpi) + 16)
    edit(libmpi, last_load(libmpi) + 16, "<Q", address + 8)
    assert not opens(libmpi)
    assert severe_rules(audit(root, "policy.glibc='2.36'")) == {"segment-misaligned"}


@pytest.mark.parametrize(("size", "expected"), [(4096, ["warning"]), (65536, [])])
def test_arm_nodes_may_have_large_pages(size, expected, root):
    libmpi = named_library(root / "lib/libmpi.so.12", f"-Wl,-z,max-page-size={size}")
    assert severities(audit(root), "alignment-too-small") == []
    edit(libmpi, 18, "<H", 183)
    assert severities(audit(root), "alignment-too-small") == expected


@pytest.mark.parametrize(
    ("model", "sizes"),
    [
        ("initial-exec", [8192]),
        ("initial-exec", [1000, 1000]),
        ("initial-exec", [512]),
        ("global-dynamic", [8192]),
    ],
)
def test_static_tls_is_added_up_for_dlopen(model, sizes, root):
    pools = [
        named_library(
            root / f"p/libpool{n}.so",
            f"-ftls-model={model}",
            source=f"__thread char c{n}[{size}]; char *f{n}(void) {{ return c{n}; }}",
        )
        for n, size in enumerate(sizes)
    ]
    extension = library(root / "p/_core.abi3.so", "-Wl,--no-as-needed", *pools, HERE)
    assert severities(audit(root), "static-tls") == ([] if opens(extension) else ["error"])
    assert opens(extension) == (model == "global-dynamic" or sum(sizes) < 1000)


@pytest.mark.parametrize(("tag", "expected"), [("aarch64", ["x86_64"]), ("x86_64", [])])
def test_a_packages_files_are_for_its_machine(tag, expected, root):
    named_library(root / "p/libf.so")
    assert (
        subjects(audit(packages.wheel(root, f"manylinux_2_28_{tag}")), "wrong-machine") == expected
    )


def test_a_cross_compilers_files_are_for_another_machine(root):
    named_library(root / "p/libf.so")
    edit(named_library(root / "p/aarch64/libf.so"), 18, "<H", 183)
    assert status(audit(packages.wheel(root)), "wrong-machine") == "passed"
    (root / "p/aarch64").rename(root / "p/more")
    assert subjects(audit(packages.wheel(root)), "wrong-machine") == ["aarch64"]


@pytest.fixture
def needing(root, tmp_path, write):
    def make(name, version):
        runtime = named_library(
            tmp_path / name, f"-Wl,--version-script,{write(f'{version} {{ f; }};', 'map')}"
        )
        named_library(root / "lib/libg.so.1", runtime, HERE, source=CALLER)
        return runtime

    return make


@pytest.mark.parametrize(
    ("version", "package", "expected"),
    [
        ("GLIBCXX_3.4.29", lambda root: packages.wheel(root, "manylinux_2_28_x86_64"), ["error"]),
        ("GLIBCXX_3.4.29", lambda root: packages.wheel(root, "manylinux_2_34_x86_64"), []),
        ("CXXABI_1.3.9", lambda root: packages.wheel(root, "manylinux2014_x86_64"), ["error"]),
        (
            "GLIBCXX_3.4.30",
            lambda root: packages.conda(root, depends=["libstdcxx-ng >=11.2"]),
            ["error"],
        ),
        ("GLIBCXX_3.4.30", lambda root: packages.conda(root, depends=["libstdcxx >=12"]), []),
        (
            "GLIBCXX_3.4.21",
            lambda root: packages.deb(root, depends="libstdc++6 (>= 4.9)"),
            ["error"],
        ),
        ("GFORTRAN_10", lambda root: packages.deb(root, depends="libgfortran5 (>= 8)"), ["error"]),
        ("GFORTRAN_8", lambda root: packages.deb(root, depends="libgfortran5 (>= 8)"), []),
    ],
)
def test_a_package_promises_a_gcc_runtime(version, package, expected, needing, root):
    needing("libgfortran.so.5" if "FORTRAN" in version else "libstdc++.so.6", version)
    assert severities(audit(package(root)), "runtime-too-new") == expected


def test_a_policy_promises_a_gcc_runtime(needing, root):
    runtime = needing("libstdc++.so.6", "GLIBCXX_3.4.26")
    settings = ("policy.gcc_runtime='8.5'", "policy.gcc_runtime=9", "policy.glibc='2.28'")
    assert [severities(audit(root, s), "runtime-too-new") for s in settings] == [
        ["error"],
        [],
        ["warning"],
    ]
    runtime.rename(root / "lib" / runtime.name)
    assert severities(audit(root, settings[0]), "runtime-too-new") == []
    (root / "lib" / runtime.name).unlink()
    needing("libstdc++.so.6", "GLIBCXX_3.4.99")
    assert audit(root, settings[0]).verdict == "incomplete"


def test_only_a_library_that_is_linked_needs_a_soname(root):
    named_library(root / "lib/libnamed.so")
    library(root / "lib/tool/libplugin.so")
    assert severe_rules(audit(root)) == set()
    library(root / "lib/libf.so")
    assert [f.path for f in findings(audit(root), "soname-missing")] == ["lib/libf.so"]


@pytest.mark.parametrize(
    ("soname", "version", "is_faulty"),
    [
        ("libmpi_abi.so.1", "5.0.1", False),
        ("libmpi_abi.so.0", "5.0.0", True),
        ("libmpi_abi.so.0", "4.3.0", False),
        ("libmpi.so.12", "4.3.0", True),
    ],
)
def test_the_standard_abi_has_one_soname(soname, version, is_faulty, root):
    library(
        root / "lib/libmpi_abi.so.1", f"-Wl,-soname,{soname}", source=mpich_record(version=version)
    )
    assert subjects(audit(root), "soname-mismatch") == [soname] * is_faulty


def test_a_soname_must_name_a_file(root):
    library(root / "lib/libf.so", "-Wl,-soname,libf.so.2")
    assert severities(audit(root), "soname-mismatch") == ["warning"]
    (root / "lib/libf.so.2").symlink_to("libf.so")
    assert severe_rules(audit(root)) == set()


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("libhwloc.so.15", "libhwloc.so.5", ["error"]),
        ("libhwloc.so.15", "libhwloc-0123abcd.so.15.6.2", []),
        ("libpmix.so.2", "libpmix.so.0", ["error"]),
        ("libevent_core-2.1.so.7", "libevent-2.0.so.5", ["error"]),
        ("libevent_core-2.1.so.7", "libevent_pthreads-2.1.so.7", []),
        ("libcudart.so.12", "libcudart.so.13", ["warning"]),
    ],
)
def test_two_majors_in_one_process_through_a_plugin(first, second, expected, root, tmp_path):
    first, second = (named_library(tmp_path / name) for name in (first, second))
    libuct = named_library(root / "lib/libuct.so.0", source="int uct_init;")
    named_library(root / "lib/libmpi.so.12", "-Wl,--no-as-needed", first, libuct, HERE)
    named_library(root / "lib/libunrelated.so", second, source=CALLER)
    assert severities(audit(root), "mixed-versions") == []
    named_library(root / "lib/ucx/libuct_x.so.0", second, source=CALLER)
    assert severities(audit(root), "mixed-versions") == expected


@twins
def test_romio_and_mpl_are_hidden(is_faulty, root):
    flags = [] if is_faulty else ["-fvisibility=hidden"]
    source = 'int ADIOI_Init, MPL_strdup; __attribute__((visibility("default"))) int MPL_gpu_f;'
    named_library(root / "lib/libmpi.so.40", *flags, source=source)
    assert subjects(audit(root), "leaked-symbols") == ["ADIO*", "MPL_*"] * is_faulty


@twins
def test_a_plugin_has_its_hosts_symbols_and_no_others(is_faulty, root, tmp_path):
    external = [
        "-Wl,--no-as-needed",
        named_library(tmp_path / "libhwloc.so.15"),
        f"-Wl,-rpath,{tmp_path}",
    ]
    libmpi = named_library(root / "lib/libmpi.so.40", *external, source=OPEN_MPI)
    helper = named_library(root / "lib/libmca_common_io.so.41", source="int mca_common_f;")
    source = (
        "extern int mca_common_f; int ompi_f(void); int g(void) { return ompi_f() + mca_common_f; }"
    )
    plugin = library(
        root / "lib/openmpi/mca_io.so", *([] if is_faulty else [helper, ABOVE]), source=source
    )
    assert opens(libmpi, plugin) != is_faulty
    assert subjects(audit(root), "plugin-unloadable") == ["mca_common_f"] * is_faulty


@twins
def test_a_plugin_must_reach_what_its_host_has_not_loaded(is_faulty, root):
    host = named_library(root / "lib/libuct.so.0", source="int uct_init;")
    flags = [
        "-Wl,--no-as-needed",
        host,
        named_library(root / "lib/libf.so.1"),
        *([] if is_faulty else [ABOVE]),
    ]
    plugin = named_library(root / "lib/ucx/libuct_x.so.0", *flags, source=CALLER)
    assert opens(host, plugin) != is_faulty
    assert subjects(audit(root), "plugin-unloadable") == ["libf.so.1"] * is_faulty


def test_an_undefined_symbol_matters_if_something_uses_the_file(root):
    named_library(root / "lib/libmpi.so.12", source="int MPI_Init;")
    source = "int a(void), b(void); int f(void) { return a() + b(); }"
    extra = named_library(root / "lib/libextra.so.7", source=source)
    assert severities(audit(root), "symbol-undefined") == ["note"]
    (link := root / "lib/libextra.so").symlink_to(extra.name)
    assert severities(audit(root), "symbol-undefined") == ["error", "error"]
    link.unlink()
    program(root / "bin/app", extra, "-Wl,--allow-shlib-undefined,-rpath,$ORIGIN/../lib")
    assert severities(audit(root), "symbol-undefined") == ["error", "error"]


@pytest.mark.parametrize(
    ("symbol", "expected"), [("puts", []), ("dlopen", ["warning"]), ("putz", ["error"])]
)
def test_every_program_brings_libc(symbol, expected, root):
    source = f"int {symbol}(); int g(void) {{ return {symbol}(); }}"
    named_library(root / "lib/libmpi.so.12", "-nostdlib", "-fno-builtin", source=source)
    assert severities(audit(root), "symbol-undefined") == expected


@twins
def test_an_mpi_library_loads_without_a_programs_rpath(is_faulty, root):
    libmpi = named_library(root / "lib/libmpi.so.12")
    binding = named_library(
        root / "lib/libmpifort.so.12", libmpi, *([] if is_faulty else [HERE]), source=CALLER
    )
    program(
        root / "bin/tool",
        binding,
        "-Wl,--disable-new-dtags,-rpath,$ORIGIN/../lib",
        f"-Wl,-rpath-link,{libmpi.parent}",
        calls="g",
    )
    assert opens(binding) != is_faulty
    assert severities(audit(root), "needed-unresolved") == ["error"] * is_faulty


def test_a_private_library_of_a_program_elsewhere(root):
    shared = named_library(root / "lib/systemd/libsystemd-shared-252.so")
    named_library(root / "lib/systemd/libsystemd-core-252.so", shared, source=CALLER)
    assert severe_rules(audit(root)) == severe_rules(audit(root / "lib")) == set()


@pytest.mark.parametrize(
    ("entry", "home"),
    [("$LIB", "lib64"), ("lib", "lib/x86_64"), ("lib", "lib/glibc-hwcaps/x86-64-v3")],
)
def test_what_depends_on_the_distribution_is_unknown(entry, home, root):
    program(
        root / "bin/app", named_library(root / home / "libf.so.1"), f"-Wl,-rpath,$ORIGIN/../{entry}"
    )
    assert status(audit(root), "needed-unresolved") == "unknown"


def test_an_invented_hwcaps_directory_is_never_searched(root):
    needed = named_library(root / "lib/glibc-hwcaps/fast/libf.so.1")
    program(root / "bin/app", needed, "-Wl,-rpath,$ORIGIN/../lib")
    assert subjects(audit(root), "needed-unresolved") == ["libf.so.1"]


def test_a_wheel_is_for_any_x86_64(root):
    named_library(root / "p/libf.so", "-g", "-O2", "-march=x86-64-v2")
    assert (severe_rules(audit(root)), severe_rules(audit(packages.wheel(root)))) == (
        set(),
        {"host-specific-isa"},
    )


@pytest.fixture
def hydra(root):
    (root / "bin").mkdir(parents=True)
    (root / "bin/mpiexec").symlink_to("mpiexec.hydra")
    return [
        compile_c(root / "bin" / name, source="int main() {}")
        for name in ("mpiexec.hydra", "hydra_pmi_proxy")
    ]


@pytest.mark.parametrize(
    ("source", "is_faulty"),
    [
        (mpich_record(), False),
        (mpich_record() + "int PMIx_Init(void); int g(void) { return PMIx_Init(); }", True),
        (
            mpich_record()
            + 'int PMIx_Init(char *); int g(void) { return PMIx_Init("pmi_version"); }',
            False,
        ),
        (OPEN_MPI, True),
    ],
)
def test_hydra_must_be_able_to_start_the_library(source, is_faulty, hydra, root, tmp_path):
    pmix = named_library(tmp_path / "libpmix.so.2", source="int PMIx_Init(void) { return 0; }")
    named_library(root / "lib/libmpi.so.12", pmix, source=source)
    assert subjects(audit(root), "launcher-mismatch") == ["hydra"] * is_faulty


def test_open_mpis_launcher_cannot_start_a_plain_mpich(root):
    named_library(root / "lib/libmpi.so.12", source=mpich_record())
    compile_c(root / "bin/orterun", source="int main() {}")
    assert severe_rules(audit(root)) == {"launcher-mismatch", "launcher-incomplete"}
    named_library(root / "lib/libmpi.so.12", source=OPEN_MPI)
    compile_c(root / "bin/orted", source="int main() {}")
    assert severe_rules(audit(root)) == set()


def test_hydra_needs_its_proxy(hydra, root):
    named_library(root / "lib/libmpi.so.12", source=mpich_record())
    assert status(audit(root), "launcher-incomplete") == "passed"
    hydra[1].chmod(0o644)
    assert subjects(audit(root), "launcher-incomplete") == ["mode"]
    hydra[1].unlink()
    assert subjects(audit(root), "launcher-incomplete") == ["hydra_pmi_proxy"]
    hydra[0].unlink()
    assert subjects(audit(root), "launcher-incomplete") == ["target"]


def test_a_pc_file_may_supply_what_a_library_lacks(root, write):
    named_library(root / "lib/libf.so")
    named_library(root / "lib/libg.so", source=CALLER)
    write("Libs: -lf\n", "root/lib/pkgconfig/f.pc")
    assert subjects(audit(root), "symbol-undefined") == ["f"]
    write("Requires: f >= 1\nLibs: -lg\n", "root/lib/pkgconfig/g.pc")
    assert subjects(audit(root), "symbol-undefined") == []


@pytest.mark.parametrize(
    ("directory", "prefix"), [("usr/lib/x86_64-linux-gnu", "/usr"), ("lib", "/opt/mpich")]
)
def test_a_library_directory_is_audited_in_its_place(directory, prefix, root):
    lib = root / directory
    libmpi = named_library(
        lib / "libmpi.so.12", source=mpich_record(f"--prefix={prefix}") + "int f;"
    )
    program(lib / "tools/app", libmpi, *([] if prefix == "/usr" else [f"-Wl,-rpath,{prefix}/lib"]))
    assert severe_rules(audit(lib)) == set()


def test_open_mpis_components_see_each_others_libraries(root):
    named_library(root / "lib/libmpi.so.40", source=OPEN_MPI + "int hwloc_to_tm;")
    helper = named_library(root / "lib/libmca_common_cuda.so.40")
    library(root / "lib/openmpi/mca_io.so", source=CALLER)
    assert severe_rules(audit(root)) == {"plugin-unloadable"}
    library(root / "lib/openmpi/mca_btl.so", helper, ABOVE, source=CALLER)
    assert severe_rules(audit(root)) == set()


def test_a_library_that_users_link_is_complete_without_the_installs_programs(root):
    source = "double cos(double); double f(double x) { return cos(x); }"
    for flags, expected in (([], ["cos"]), (["-lm"], [])):
        needed = named_library(root / "lib/libf.so", *flags, source=source)
        program(root / "bin/app", needed, "-Wl,--no-as-needed", "-lm", "-Wl,-rpath,$ORIGIN/../lib")
        assert subjects(audit(root), "symbol-undefined") == expected


@pytest.mark.parametrize(
    ("path", "symbol", "expected"),
    [
        ("p/MPI.abi3.so", "MPI_Session_init", ["error"]),
        ("p/MPI.abi3.so", "site_function", ["warning"]),
        ("p/MPI.abi3.so", "PyLong_FromLong", []),
        ("lib/libtool.so", "MPI_Comm_rank", []),
        ("lib/libtool.so", "unw_step", ["error"]),
    ],
)
def test_an_extension_and_a_profiler_get_only_their_hosts_symbols(path, symbol, expected, root):
    wrapper = "int PMPI_Init(); int MPI_Init() { return PMPI_Init(); }" * path.startswith("lib")
    named_library(root / path, source=f"{wrapper} int {symbol}(); int g() {{ return {symbol}(); }}")
    assert severities(audit(root), "symbol-undefined") == expected


def test_a_pc_file_makes_a_library_in_a_subdirectory_public(root, write):
    named_library(root / "lib/g/libg.so", source=CALLER)
    assert severe_rules(audit(root)) == set()
    write("Libs: -lg\n", "root/lib/pkgconfig/g.pc")
    assert severe_rules(audit(root)) == {"symbol-undefined"}


def test_static_tls_in_a_dependency_that_does_not_ask_for_it(root):
    data = named_library(root / "p/libdata.so", source="__thread char big[40000];")
    source = "extern __thread char big[]; char *f(void) { return big; }"
    extension = library(root / "p/x.abi3.so", data, HERE, "-ftls-model=initial-exec", source=source)
    assert not opens(extension)
    assert [finding.path for finding in findings(audit(root), "static-tls")] == ["p/libdata.so"]


def test_hydra_beside_another_launchers_pmi_library(hydra, root, tmp_path):
    pmi = named_library(tmp_path / "libpmi.so.0")
    named_library(root / "lib/libmpi.so.12", pmi, HERE, source=mpich_record() + CALLER)
    assert severities(audit(root), "launcher-mismatch") == ["warning"]
    pmi.rename(root / "lib" / pmi.name)
    assert severe_rules(audit(root)) == set()
