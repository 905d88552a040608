import pytest

from tests.support.audits import audit
from tests.support.binaries import compile_c, constants, library, mpich_record, run

NO_SYMBOLS = ["-fvisibility=hidden", "-s"]
OPEN_MPI = 'int ompi_mpi_comm_world = 1; const char ompi_version_string[] = "v4.1.4";\n'
# Every MPICH has these, whichever engine it was built with.
BARE_NAMES = ("Yaksa library returned an error", "**yaksa", "MPIR_CVAR_DATALOOP_FAST_SEEK")


@pytest.fixture
def identity(tmp_path):
    def identify(source, *flags):
        library(tmp_path / "libmpi.so", *flags, source=source)
        result = audit(tmp_path).identity
        known = {key for key, value in result if value is not None} - {"evidence"}
        assert set(result.evidence) == known
        return result

    return identify


@pytest.mark.parametrize(
    "flags",
    [
        ["-s"],
        ["-fvisibility=hidden"],
        ["-m32", "-nostdlib"],
        [*NO_SYMBOLS, "-O0"],
        [*NO_SYMBOLS, "-O2"],
    ],
    ids=" ".join,
)
@pytest.mark.parametrize("configure", ["--prefix=/x CFLAGS=-O2 -g", ""])
def test_the_record_is_read_with_or_without_symbols(flags, configure, identity):
    source = mpich_record(configure, device="ch4:ofi ucx") + constants("ch4:ofi", "9.9")
    result = identity(source, *flags)
    assert (result.implementation, result.version, result.abi) == ("mpich", "4.1.1", "15:0:3")
    assert (result.device, result.configure) == ("ch4:ofi ucx", configure)
    assert result.compilers == {
        "cc": "gcc -O2",
        "cxx": "g++ -O2",
        "f77": "gfortran",
        "fc": "gfortran -g",
    }


@pytest.mark.parametrize("flags", [[], NO_SYMBOLS])
@pytest.mark.parametrize("blank", ["", "  "])
def test_a_disabled_language_has_no_compiler(flags, blank, identity):
    source = mpich_record(F77=blank, FC=blank, custom="site build")
    assert identity(source, *flags).compilers == {"cc": "gcc -O2", "cxx": "g++ -O2"}
    assert "cxx" not in identity(mpich_record(CXX=blank), *flags).compilers


def test_an_archive_is_identified_too(tmp_path):
    sources = {"info.o": mpich_record(), "pup.o": "void yaksuri_seqi_pack_contig_float(void) {}"}
    objects = [compile_c(tmp_path / name, "-c", source=text) for name, text in sources.items()]
    run("ar", "rc", tmp_path / "libmpich.a", *objects)
    result = audit(tmp_path / "libmpich.a").identity
    assert (result.version, result.datatype_engine, result.yaksa_depth) == ("4.1.1", "yaksa", 1)


def test_a_library_without_a_build_record_has_no_identity(identity):
    assert not identity(constants("ch4:ucx", "4.1.1", *BARE_NAMES)).evidence


@pytest.mark.parametrize(
    ("names", "engine", "depth"),
    [
        (["MPIR_Dataloop_unflatten"], "dataloop", None),
        (["yaksa_gpu_driver"], "yaksa", None),
        (
            ["yaksuri_seqi_op_hvector_blklen_1_char", "yaksuri_seqi_pup_contig_contig_c.c"],
            "yaksa",
            1,
        ),
        (["yaksuri_seqi_op_contig_int8_t", "yaksuri_seqi_op_resized_hindexed_char"], "yaksa", 2),
        (["yaksa_init", "_Z9yaksuri_cudai_kernel_pack_SUM_contig_contig_hvector_char"], "yaksa", 3),
    ],
)
def test_the_engine_comes_from_bytes_not_flags(names, engine, depth, identity):
    result = identity(mpich_record("--without-yaksa") + constants(*BARE_NAMES, *names), "-s")
    assert (result.datatype_engine, result.yaksa_depth) == (engine, depth)


def test_an_external_yaksa_gives_the_depth(identity, tmp_path):
    source = mpich_record() + "void yaksa_init(void); void start(void) { yaksa_init(); }"
    assert identity(source, "-s").yaksa_depth is None
    library(tmp_path / "libyaksa.so.0", source=constants("yaksuri_seqi_op_contig_contig_float"))
    result = identity(source, "-s")
    assert (result.yaksa_depth, result.evidence["yaksa_depth"].path) == (2, "libyaksa.so.0")


@pytest.mark.parametrize(
    ("version", "configure", "expected", "inferred"),
    [
        ("3.4.3", "--enable-thread-cs=per-vci", 1, True),
        ("4.0.2", "", 1, True),
        ("4.0.2", "--enable-thread-cs=per-vci", 64, True),
        ("4.10", "", 64, True),
        ("5.0.1", "--with-ch4-max-vcis=2 --with-ch4-max-vcis=8", 8, False),
    ],
)
def test_max_vcis(version, configure, expected, inferred, identity):
    result = identity(mpich_record(configure, version))
    assert (result.max_vcis, result.evidence["max_vcis"].inferred) == (expected, inferred)


def test_no_default_is_guessed_where_it_would_not_apply(identity):
    assert identity(mpich_record(device="ch3:nemesis")).max_vcis is None
    assert identity(mpich_record(version="3.2.1")).heterogeneous is None
    assert identity(mpich_record(version="3.3")).heterogeneous is False
    result = identity(mpich_record() + constants("MVAPICH Version:   %s"))
    assert (result.derivative, result.max_vcis) == ("MVAPICH", None)


@pytest.mark.parametrize(
    ("strings", "expected"),
    [
        (["help-mpi-runtime.txt", "heterogeneous-support-unavailable"], False),
        (["help-mpi-runtime.txt"], True),
        ([], None),
    ],
)
def test_open_mpi(strings, expected, identity):
    result = identity(OPEN_MPI + constants(*strings), "-s")
    assert (result.implementation, result.version) == ("openmpi", "4.1.4")
    assert result.heterogeneous is expected


def test_open_mpis_configure_line_is_not_romios(identity, tmp_path):
    source = OPEN_MPI + constants(" '--prefix=/romio' 'FROM_OMPI=yes'")
    assert identity(source).configure is None
    line = constants(" '--prefix=/sw/ompi' 'CC=gcc'")
    compile_c(tmp_path / "bin/ompi_info", source=line + "int main(void) {}")
    assert identity(source).configure == "'--prefix=/sw/ompi' 'CC=gcc'"
