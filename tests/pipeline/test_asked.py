"""An audit passes only if every check that the user asked for could be made."""

import gzip
import json

import pytest
import zstandard

from auditor.inventory import logs
from auditor.pipeline.store import with_installs
from tests.support import formats
from tests.support.audits import audit, findings, status, subjects
from tests.support.binaries import archive, compile_c, library
from tests.support.results import imb, osu
from tests.support.runs import small_mpi

FORBID = "policy.forbid_flags=-Wl,--allow-multiple-definition"
LOG = "gcc -O2 -c a.c -o a.o\ngcc -shared a.o -o libmpl.so\ngcc -shared a.o -o .libs/libmpi.so.12\n"


def unmet(result):
    return {check.rule: check.asked_by for check in result.checks if check.is_unmet}


@pytest.fixture
def root(tmp_path):
    small_mpi(tmp_path / "mpi", source="const char table[50000] = {1};")
    return tmp_path / "mpi"


@pytest.mark.parametrize(
    ("setting", "rule"),
    [
        ("policy.max_size_of={libmpi: 1 MB}", "oversized-file"),
        ("policy.max_size_of={libmpi.so: 1 MB, libmpifort.so: 1 MB}", "oversized-file"),
        (FORBID, "forbidden-flag"),
        ("policy.require_flags=-D_FORTIFY_SOURCE=2", "required-flag-missing"),
        ("mpich.yaksa_depth=2", "spec-mismatch"),
        ("scale.nodes=10", "address-table"),
    ],
)
def test_a_check_that_was_asked_for_and_not_made_is_incomplete(root, setting, rule):
    assert audit(root).verdict == "pass"
    result = audit(root, setting)
    assert (result.verdict, list(unmet(result))) == ("incomplete", [rule])


@pytest.mark.parametrize(
    "setting",
    [
        "policy.forbid_flags=-Ofast",
        "policy.cpu=x86_64_v2",
        "policy.severity.unoptimized=error",
        "policy.max_component_size={yaksa: 1 kB}",
    ],
)
def test_a_stripped_library_shows_neither_flags_nor_components(tmp_path, setting):
    path = library(tmp_path / "libmpi.so.12", "-s")
    assert (audit(path).verdict, audit(path, setting).verdict) == ("pass", "incomplete")
    assert audit(library(path, "-g", "-O2"), setting).verdict == "pass"


@pytest.mark.parametrize("setting", ["policy.glibc=2.17", "policy.require_libraries=libucp"])
def test_having_nothing_to_check_is_no_pass(tmp_path, setting):
    assert audit(archive(tmp_path / "libmpi.a"), setting).verdict == "incomplete"


def test_libmpi_does_not_vouch_for_a_large_library_beside_it(root):
    assert audit(root, "policy.forbid_flags=-Ofast").verdict == "pass"
    library(
        root / "lib/libucp.so.0", "-Ofast", source='void f(void) { asm(".fill 9000, 1, 0x90"); }'
    )
    assert list(unmet(audit(root, "policy.forbid_flags=-Ofast"))) == ["forbidden-flag"]


def test_every_report_gives_the_reason(root, mpiaudit, tmp_path):
    files = ["--html=r.html", "--markdown=r.md", "--junit=r.xml", "--sarif=r.sarif"]
    outcome = mpiaudit("audit", root, "--set=policy.max_size_of={libmpi: 1 MB}", *files)
    texts = [outcome.out, *((tmp_path / f.partition("=")[2]).read_text() for f in files)]
    assert outcome.code == 4
    assert all("did you mean libmpi.so" in " ".join(text.split()) for text in texts)
    assert formats.junit(tmp_path / "r.xml")["mpi", "oversized-file"] == ["error"]


def test_a_waived_finding_does_not_hide_a_mistyped_budget(root, mpiaudit):
    budget = "--set=policy.max_size_of={libmpi.so: 1 kB, libmpich: 1 kB}"
    mpiaudit("waivers", "write", root, budget, "--owner=me", "--reason=known")
    assert mpiaudit("audit", root, budget, "--waivers=waivers.yaml").code == 4


@pytest.mark.parametrize(
    ("content", "verdict"),
    [
        (LOG.encode(), "pass"),
        (LOG.rstrip().encode(), "pass"),
        (LOG.replace("\n", "\r\n").encode("utf-8-sig"), "pass"),
        (b"a.c: warning: caf\xe9\n" + LOG.encode(), "pass"),
        (zstandard.compress(LOG.encode()) * 2, "pass"),
        (LOG.encode()[:70], "incomplete"),
        ((LOG + "gcc -shared b.o -Wl,--allow-mul").encode(), "incomplete"),
        ("".join(LOG.splitlines(keepends=True)[:2]).encode(), "incomplete"),
        (LOG.encode("utf-16"), "incomplete"),
        (LOG.encode() + LOG.encode("utf-16-le"), "incomplete"),
        (LOG.encode() + bytes(4096) + b"\n", "incomplete"),
        (gzip.compress(LOG.encode())[:-5], "incomplete"),
        (zstandard.compress(LOG.encode()) + zstandard.compress(LOG.encode())[:-5], "incomplete"),
        (b"", "incomplete"),
    ],
    ids=range(14),
)
def test_a_log_must_be_complete_and_readable(root, write, content, verdict):
    assert audit(root, FORBID, build_logs=[write(content, "make.log")]).verdict == verdict


@pytest.mark.parametrize(
    ("announced", "verdict"),
    [
        ("  CC       src/b.lo\n", "incomplete"),
        ("[ 5%] Building C object b.o\n" * 2, "incomplete"),
        ("[ 5%] Building C object a.o\n", "pass"),
    ],
)
def test_a_log_must_show_the_compiles_that_it_announces(tmp_path, write, announced, verdict):
    path, log = library(tmp_path / "libmpi.so.12", "-s"), write(announced + LOG, "make.log")
    assert audit(path, "policy.forbid_flags=-Ofast", build_logs=[log]).verdict == verdict


def test_a_log_must_link_each_of_mpis_libraries(root, write):
    library(root / "lib/libmpifort.so.12")
    logs = [write(LOG, "make.log")]
    assert audit(root, FORBID, build_logs=logs).verdict == "incomplete"
    write(LOG + "gfortran -shared f.o -o libmpifort.so.12.0.1\n", "make.log")
    assert audit(root, FORBID, build_logs=logs).verdict == "pass"


def test_a_log_must_link_hydra_if_the_install_has_it(root, write):
    compile_c(root / "bin/hydra_pmi_proxy", "-O2", source="int main(void) {}")
    logs = [write(LOG, "make.log")]
    assert audit(root, FORBID, build_logs=logs).verdict == "incomplete"
    write(LOG + "gcc proxy.o -o hydra_pmi_proxy\n", "make.log")
    assert audit(root, FORBID, build_logs=logs).verdict == "pass"


def test_what_a_cut_log_does_show_still_fails(root, write):
    log = write("gcc -shared -Wl,--allow-multiple-definition a.o -o liba.so\ngcc -sh", "make.log")
    assert audit(root, FORBID, build_logs=[log]).verdict == "fail"


def test_a_named_log_with_no_command_is_incomplete(root, write):
    result = audit(root, build_logs=[write("  CC a.o\n  CCLD libmpi.la\n", "make.log")])
    assert unmet(result) == {"suspicious-link-flag": "--build-log"}


def test_a_log_over_the_limit_is_refused_before_it_is_parsed(root, write, monkeypatch):
    monkeypatch.setattr(logs, "MAX_LINES", 5)
    monkeypatch.setattr("auditor.inventory.logs.read_log", lambda *_: pytest.fail("parsed"))
    log = write(gzip.compress(LOG.encode() * 2), "make.log.gz")
    assert "5 lines" in findings(audit(root, build_logs=[log]), "unreadable-file")[0].message


def test_yaml_over_the_limit_is_refused_before_it_is_composed(mpiaudit, write, monkeypatch):
    monkeypatch.setattr("yaml.compose", lambda *_: pytest.fail("composed"))
    path = write(json.dumps({"mpich": {"cflags": ["-g"] * 200_000}}))
    assert "more than 100,000 values" in mpiaudit("variants", "validate", path).err


def test_a_baseline_that_shares_nothing_or_is_damaged_is_no_pass(root, mpiaudit, write, tmp_path):
    library(tmp_path / "other/libother.so")
    library(tmp_path / "other/libmore.so")
    assert mpiaudit("audit", root, "--baseline=other").code == 4
    write((root / "lib/libmpi.so.12").read_bytes()[:900], "cut/lib/libmpi.so.12")
    assert mpiaudit("audit", root, "--baseline=cut").code == 4


def test_a_baseline_needs_libmpi(root, mpiaudit, tmp_path):
    for prefix in (root, tmp_path / "tools"):
        compile_c(prefix / "bin/mpiexec", source="int main(void) {}")
    assert mpiaudit("audit", root, "--baseline=tools").code == 4


@pytest.mark.parametrize(
    ("now", "before", "code"),
    [
        (imb(), imb(factor=1.01), 0),
        (imb(sizes=[0, 4, 8]), imb(), 0),
        (imb(sizes=[4]), imb(), 4),
        (imb(), imb(sizes=[4]), 4),
        (imb(ranks=4), imb(), 4),
        (imb(), imb() + imb("Bcast"), 4),
        (imb(), imb(factor=0), 4),
        (osu(factor=9).replace("# Size", "# Datatype: MPI_CHAR.\n# Size"), osu(), 1),
    ],
    ids=range(8),
)
def test_a_benchmark_must_pair_with_its_baseline(mpiaudit, write, now, before, code):
    files = write(now, "now.txt"), "--baseline", write(before, "before.txt")
    assert mpiaudit("evidence", *files).code == code


@pytest.mark.parametrize("option", ["--tolerance=5%", "--nodes=100"])
def test_an_option_of_evidence_with_nothing_to_apply_to(mpiaudit, write, option):
    assert mpiaudit("evidence", write(imb(), "imb.txt"), option).code == 4


def test_an_osu_run_that_stops_early_is_not_called_finished(mpiaudit, write):
    def outcome(sizes):
        checks = mpiaudit("evidence", write(osu(sizes=sizes), "osu.txt"), "--json=-").json["checks"]
        return next(check["status"] for check in checks if check["rule"] == "benchmark-incomplete")

    assert (outcome([1, 2, 4]), outcome([2**n for n in range(23)])) == ("unknown", "passed")


def test_files_for_another_family_of_processors_fail(root):
    result = audit(root, "policy.cpu=neoverse_v2")
    assert (result.verdict, subjects(result, "host-specific-isa")) == ("fail", ["x86_64"])


def test_code_beyond_the_processor_that_was_asked_for_fails(tmp_path, write):
    path = library(tmp_path / "libmpi.so.12", "-g", "-O2", "-march=skylake-avx512")
    assert (audit(path).verdict, audit(path, "policy.cpu=zen2").verdict) == ("pass", "fail")
    library(path, "-s")
    for flag, verdict in (("-march=haswell", "pass"), ("-march=skylake-avx512", "fail")):
        log = write(LOG.replace("-O2", flag), "make.log")
        assert audit(path, "policy.cpu=zen2", build_logs=[log]).verdict == verdict


@pytest.mark.parametrize(
    ("version", "verdict"),
    [("GLIBC_2.3", "pass"), ("GLIBC_ABI_GNU2_TLS", "fail"), ("GLIBC_ABI_NEW", "incomplete")],
)
def test_glibc_versions_with_no_number(tmp_path, write, version, verdict):
    script = write(f"{version} {{ global: f; }};", "versions")
    libc = library(tmp_path / "libc.so.6", "-nostdlib", f"-Wl,--version-script={script}")
    caller = "int f(void); int g(void) { return f(); }"
    path = library(tmp_path / "mpi/libx.so", "-nostdlib", libc, source=caller)
    assert audit(path, "policy.glibc=2.28").verdict == verdict


def test_a_gap_in_one_install_of_a_store_is_not_hidden_by_another(root):
    clean, gap = audit(root), audit(root, FORBID)
    clean.checks = [
        check.model_copy(update={"status": "failed", "reason": None}) for check in clean.checks
    ]
    assert with_installs(clean, [clean, gap]).verdict == "incomplete"


def test_audit_of_a_run_asks_what_its_build_did(mpiaudit, variant, tmp_path):
    def codes(*options):
        built = mpiaudit("build", "--variant", variant, "--out=out", *options)
        return built.code, mpiaudit("audit", "out/tiny/latest").code

    assert codes() == (0, 0)
    assert mpiaudit("audit", "out/tiny/latest", "--set=policy.max_file_size=1kB").code == 1
    assert codes("--set=policy.max_file_size=1kB") == (1, 1)
    assert mpiaudit("audit", "out/tiny/latest", "--set=policy.forbid_flags=-Ofast").code == 1
    assert codes("--set=policy.forbid_flags=-Wl,-rpath*") == (1, 1)
    assert codes("--set=mpich.ldflags=-Wl,-z,muldefs", "--fail-on=warning") == (1, 1)
    assert codes("--measure") == (1, 1)
    assert status(audit(tmp_path / "out/tiny/latest/install"), "probe-failed") == "not-applicable"


def test_a_prefix_named_after_an_extension_does_not_exempt_its_code(tmp_path):
    library(tmp_path / "mpich-avx512/lib/libmpi.so.12", "-g", "-O2", "-march=skylake-avx512")
    assert audit(tmp_path, "policy.cpu=zen2").verdict == "fail"


@pytest.mark.parametrize("is_compressed", [True, False])
def test_a_runs_findings_outlast_its_plain_log(mpiaudit, variant, tmp_path, is_compressed):
    options = "--set=mpich.ldflags=-Wl,-z,muldefs", "--fail-on=warning"
    assert mpiaudit("build", "--variant", variant, "--out=out", *options).code == 1
    log = tmp_path / "out/tiny/latest/logs/build.log"
    if is_compressed:
        log.with_name("build.log.gz").write_bytes(gzip.compress(log.read_bytes()))
    log.unlink()
    assert mpiaudit("audit", "out/tiny/latest").code == 1
    for above in ("out", "out/tiny"):
        assert "name one, such as out/tiny/latest" in mpiaudit("audit", above).err
