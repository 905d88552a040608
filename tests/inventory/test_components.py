import pytest

from auditor.pipeline.audit import audit_install
from tests.support.audits import audit
from tests.support.binaries import (
    bundle,
    compile_c,
    compressed_bundle,
    fatbin,
    fatbin_image,
    library,
    run,
)

KERNEL = b"\0.text._Z44yaksuri_cudai_kernel_pack_SUM_contig_doublePKv\0".ljust(400, b"k")
IN_ORDER = "-fno-toplevel-reorder"


def data(**sizes):
    return "".join(f"const char {name}[{size}] = {{1}};\n" for name, size in sizes.items())


def component_sizes(file):
    assert sum(file.components.values()) == sum(file.symbols.values()) == file.bytes
    return {name: size for name, size in file.components.items() if name != "[unattributed]"}


@pytest.fixture
def scan(tmp_path):
    def scan_library(source, *flags, **options):
        path = library(tmp_path / "libmpi.so", IN_ORDER, *flags, source=source, **options)
        return audit(path).files[0]

    return scan_library


@pytest.mark.parametrize("flags", [[], ["-m32", "-nostdlib"]])
def test_each_component_has_its_symbols(flags, scan):
    sizes = {
        "yaksa": {"yaksuri_seqi_pack_contig_char": 900},
        "romio": {"ADIO_Open": 80, "MPI_File_open": 8},
        "hwloc": {"hwloc_topology_load": 70},
        "json-c": {"json_tokener_parse": 60, "lh_table_new": 6},
        "libfabric": {"fi_getinfo": 50, "ofi_buf_alloc": 5},
        "ucx": {"ucp_init_version": 40},
        "mpich": {"MPIR_Typerep_get_yaksa_type": 30, "PMPI_Send": 3},
        "fortran": {"mpi_file_open_": 20},
    }
    file = scan("".join(data(**symbols) for symbols in sizes.values()), *flags)
    assert component_sizes(file) == {name: sum(symbols.values()) for name, symbols in sizes.items()}
    assert file.attribution.source == "symbols"


def test_a_name_alone_makes_no_component(scan):
    assert component_sizes(scan(data(MPIR_Init=10, ofi_do_send=200, MPID_Send=20))) == {
        "mpich": 230
    }
    assert component_sizes(scan(data(ompi_mpi_init=10, MPI_Send=20))) == {"openmpi": 30}
    assert component_sizes(scan(data(MPI_Send=20, json_dump=30))) == {}


def test_aliases_count_once_and_bss_not_at_all(scan):
    alias = 'extern const char MPI_SEND[64] __attribute__((alias("mpi_send_")));'
    file = scan(data(mpi_send_=64) + alias + "char MPIR_Process[1 << 20];" + data(MPIR_Fint=4))
    assert component_sizes(file) == {"fortran": 64, "mpich": 4}


def test_unmatched_names_go_with_their_neighbours(scan):
    file = scan(data(yaksa_a=1, inner=10, yaksa_b=2, between=100, MPIR_a=4, far=300_000, MPIR_b=8))
    assert component_sizes(file) == {"yaksa": 13, "mpich": 12}


def test_the_largest_symbols_are_listed_demangled(scan):
    file = scan(data(_ZN3MPI4Comm4sendEv=5000, f=4000, **{f"s{n}": 100 + n for n in range(30)}))
    assert (file.symbols["MPI::Comm::send()"], file.symbols["f"]) == (5000, 4000)
    assert file.symbols["[smaller symbols]"] >= sum(range(100, 112))


@pytest.mark.parametrize("codec", [None, "lz4", "zstd"])
def test_cuda_images_belong_to_their_kernels(codec, scan):
    yaksa_images = [fatbin_image(sm, KERNEL, codec) for sm in (70, 80)]
    other = fatbin_image(80, b".text.saxpy".ljust(800), codec)
    file = scan("", "-s", sections={".nv_fatbin": fatbin(*yaksa_images) + fatbin(other)})
    stored = sum(len(entry) - 64 for entry in yaksa_images)
    assert component_sizes(file) == {"yaksa": stored}
    assert file.gpu_components == {"yaksa": stored, "[unattributed]": len(other) - 64}


@pytest.mark.parametrize("is_compressed", [False, True])
def test_hip_images_belong_to_their_kernels(is_compressed, scan):
    plain = bundle({"gfx908": 500, "gfx90a": 600}, kernel=b"yaksuri_hipi_kernel_pack")
    file = scan(
        "", sections={".hip_fatbin": compressed_bundle(plain, 2) if is_compressed else plain}
    )
    assert component_sizes(file) == {"yaksa": sum(code.bytes for code in file.gpu)}


def test_an_object_with_more_sections_than_a_symbol_can_number(write, tmp_path):
    text = "".join(f'.section .s{n},"a"\n' for n in range(65_300))
    run(
        "as",
        write(f"{text}yaksa_last: .zero 7\n.size yaksa_last, 7\n", "x.s"),
        "-o",
        tmp_path / "x.o",
    )
    assert component_sizes(audit(tmp_path / "x.o").files[0]) == {"yaksa": 7}


@pytest.fixture
def objects(tmp_path):
    sources = {"pup.o": data(table=50, yaksa_pack=4000), "init.o": data(MPIR_Init=300)}
    flags = ("-c", "-fPIC", "-fvisibility=hidden")
    return [compile_c(tmp_path / name, *flags, source=text) for name, text in sources.items()]


def test_an_archives_members_have_components(objects, write, tmp_path):
    run("ar", "rc", tmp_path / "libmpi.a", write("text", "notes.txt"), *objects)
    (file,) = audit(tmp_path / "libmpi.a").files
    assert component_sizes(file) == {"yaksa": 4050, "mpich": 300}
    assert [member.component for member in file.members] == [None, "yaksa", "mpich"]
    assert file.members[2].loaded_bytes == 300


def test_a_stripped_library_borrows_from_its_archive(objects, tmp_path):
    runtime, devel = tmp_path / "runtime", tmp_path / "devel"
    library(runtime / "lib/libmpi.so.12.2", "-s", *objects)
    (alone,) = audit(runtime).files
    assert (component_sizes(alone), alone.attribution.source) == ({}, "exports")

    (devel / "lib").mkdir(parents=True)
    run("ar", "rc", devel / "lib/libmpi.a", *objects)
    _, with_archive = audit_install([runtime, devel]).files
    assert component_sizes(with_archive) == {"yaksa": 4050, "mpich": 300}
    assert (with_archive.attribution.source, with_archive.attribution.path) == (
        "archive",
        "lib/libmpi.a",
    )

    larger = compile_c(tmp_path / "big.o", "-c", source=data(yaksa_more=1 << 20))
    run("ar", "r", devel / "lib/libmpi.a", larger)
    assert audit_install([runtime, devel]).files[1].attribution.source == "exports"


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_a_stripped_library_reads_its_own_debug_file(build_id, objects, tmp_path):
    root, option = tmp_path / "root", f"-Wl,--build-id={build_id}"
    path, debug = library(root / "libmpi.so", option, *objects), root / "libmpi.so.debug"
    unstripped = component_sizes(audit(path).files[0])
    run("objcopy", "--only-keep-debug", path, debug)
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", path)
    stripped = audit(root).files[0]
    assert (component_sizes(stripped), stripped.attribution.source) == (unstripped, "debug-file")
    assert stripped.symbols["yaksa_pack"] == 4000

    other = library(
        tmp_path / "other.so", option, *objects, source="int g(int x) { return x / 3; }"
    )
    run("objcopy", "--only-keep-debug", other, debug)
    assert audit(root).files[0].attribution.source == "exports"
