import shutil

import pytest

from tests.support.binaries import library
from tests.support.pages import Page
from tests.support.waivers import day, waiver, waiver_file

STUBS = "/opt/cuda-11.2/lib64/stubs"
STUBS_WAIVER = waiver("rpath-stubs", "lib/libmpi.so.12.2.2", STUBS)


@pytest.fixture
def install(tmp_path):
    def make(name="libmpi.so.12.2.2", *paths, size=1):
        shutil.rmtree(tmp_path / "mpi", ignore_errors=True)
        rpath = f"-Wl,-rpath,{':'.join(paths or [STUBS])}"
        source = f"const char table[{size}] = {{1}};"
        library(tmp_path / "mpi/lib" / name, rpath, source=source)

    make()
    return make


@pytest.fixture
def audit(mpiaudit, write, install):
    def run(*waivers, options=()):
        if waivers:
            write(waiver_file(*waivers), "waivers.yaml")
        outcome = mpiaudit("audit", "mpi", "--waivers=waivers.yaml", "--json=-", *options)
        findings = outcome.json["findings"] if outcome.out else []
        outcome.reported = [(f["rule"], f["waived"]) for f in findings if f["severity"] != "note"]
        return outcome

    return run


def test_a_waived_finding_passes_and_stays_visible(audit, tmp_path):
    outcome = audit(STUBS_WAIVER, options=["--html=page.html", "--fail-on=warning"])
    assert (outcome.code, outcome.reported) == (0, [("rpath-stubs", True)])
    notice = f"Waived by packaging until {day(30)}: Known upstream"
    assert notice in outcome.err
    assert notice in Page((tmp_path / "page.html").read_text()).text


def test_a_waiver_survives_a_version_bump(audit, install):
    install("libmpi.so.12.4.3", "/opt/cuda-12.4/lib64/stubs")
    assert audit(STUBS_WAIVER).reported == [("rpath-stubs", True)]


def test_a_version_may_be_a_directory(audit, install):
    install("libmpi.so.12.4.3", "/sw/cuda/12.4.1/stubs")
    assert audit(STUBS_WAIVER | {"subject": "/sw/cuda/11.2/stubs"}).reported == [
        ("rpath-stubs", True)
    ]


def test_a_waiver_hides_nothing_new(audit, install, tmp_path):
    install("libmpi.so.12.2.2", STUBS, "/opt/cuda-10.1/lib64/stubs")
    library(tmp_path / "mpi/lib/libmpifort.so.12", f"-Wl,-rpath,{STUBS}")
    outcome = audit(STUBS_WAIVER)
    assert (outcome.code, sorted(waived for _, waived in outcome.reported)) == (
        1,
        [False, False, True],
    )


@pytest.mark.parametrize(
    ("days", "reported"),
    [(0, [("rpath-stubs", True)]), (-1, [("waiver-expired", False), ("rpath-stubs", False)])],
)
def test_a_waiver_is_valid_through_its_expiry_day(audit, days, reported):
    assert audit(STUBS_WAIVER | {"expires": day(days)}).reported == reported


@pytest.mark.parametrize(
    ("other", "is_unused"),
    [
        (waiver("exec-stack", "lib/libmpi.so", "stack"), True),
        (waiver("gpu-arch-missing", "lib/libmpi.so", "sm_80"), True),
        (waiver("rpath-stubs", "bin/*", STUBS), True),
        (waiver("exec-stack", "lib/libmpi.so", "stack", variants=["cuda*"]), False),
        (waiver("size-regression", "lib/libmpi.so", "size"), False),
        (waiver("load-imbalance", "profile.txt", "MPI_Barrier"), False),
    ],
)
def test_an_unused_waiver_is_a_warning(audit, other, is_unused):
    outcome = audit(STUBS_WAIVER, other)
    assert (outcome.code, ("waiver-unused", False) in outcome.reported) == (0, is_unused)
    unused = [f for f in outcome.json["findings"] if f["rule"] == "waiver-unused"]
    assert [(f["path"], f["line"]) for f in unused] == ([("waivers.yaml", 3)] if is_unused else [])


@pytest.mark.parametrize(("size", "code"), [(200_000, 0), (400_000, 1)])
def test_max_size_limits_what_is_waived(audit, install, size, code):
    install(size=size)
    capped = waiver("oversized-file", "lib/libmpi.so", "size", max_size="300 kB")
    outcome = audit(STUBS_WAIVER, capped, options=["--set=policy.max_file_size=100kB"])
    assert (outcome.code, len(outcome.reported)) == (code, 2)
    assert ("no more than 300.0 kB" in " ".join(outcome.err.split())) == bool(code)


def test_a_finding_that_became_more_severe_is_new(audit):
    assert audit(STUBS_WAIVER | {"severity": "warning"}).reported == [("rpath-stubs", False)]


def test_a_newer_glibc_is_another_fault(audit, tmp_path):
    source = "int dlclose(void *); int f(void) { return dlclose(0); }"
    library(tmp_path / "mpi/lib/libmpi.so.12.2.2", source=source)
    older = waiver("glibc-too-new", "lib/libmpi.so", "GLIBC_2.28")
    assert ("glibc-too-new", False) in audit(older, options=["--set=policy.glibc=2.17"]).reported


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rule": "rpath-stub"}, "Did you mean rpath-stubs?"),
        ({"rule": "unreadable-file"}, "cannot be waived"),
        ({"owner": " "}, "owner: has no value"),
        ({"subject": None}, "subject: is missing"),
        ({"expires": "03/04/2027"}, "is not a date"),
        ({"max_size": "1 MB"}, "does not report a size"),
    ],
)
def test_mistakes_name_their_line(audit, change, message):
    outcome = audit(STUBS_WAIVER, STUBS_WAIVER | change)
    assert (outcome.code, "waivers.yaml:3" in outcome.err, message in outcome.err) == (
        2,
        True,
        True,
    )


def test_todays_findings_can_be_waived(mpiaudit, audit, install, write):
    budget = "--set=policy.max_file_size=100kB"
    command = ["waivers", "write", "mpi", "--owner=yes", "--reason=a: b # c", budget]
    install(size=200_000)
    file = write("# Ours.\r\nwaivers:\r\n", "waivers.yaml")
    assert "2 more findings" in mpiaudit(*command).out
    assert "Nothing to waive" in mpiaudit(*command).out
    install("libmpi.so.12.4.3", STUBS, "/tmp/build/lib", size=205_000)
    assert [rule for rule, waived in audit(options=[budget]).reported if not waived] == [
        "rpath-build-dir"
    ]
    assert "1 more finding" in mpiaudit(*command).out
    outcome = audit(options=[budget, "--fail-on=warning"])
    entry = outcome.json["waivers"][0]
    assert (outcome.code, entry["owner"], entry["reason"]) == (0, "yes", "a: b # c")
    assert (entry["expires"], file.read_text().startswith("# Ours.")) == (day(90), True)
    install("libmpi.so.12.4.3", STUBS, "/tmp/build/lib", size=400_000)
    assert "Not waived: oversized-file" in mpiaudit(*command).err
    assert audit(options=[budget]).code == 1


def test_a_file_that_cannot_be_added_to_is_kept(mpiaudit, install, write):
    file = write(text := "{waivers: []}", "waivers.yaml")
    outcome = mpiaudit("waivers", "write", "mpi", "--owner=o", "--reason=r")
    assert (outcome.code, file.read_text()) == (2, text)


def test_a_pattern_waives_one_subject_in_many_files_and_counts_them(audit, tmp_path):
    for path, entry in (
        ("lib/x/liba.so.1", STUBS),
        ("lib/libb.so.1", "/b/stubs"),
        ("bin/c.so", STUBS),
    ):
        library(tmp_path / "mpi" / path, f"-Wl,-rpath,{entry}")
    outcome = audit(waiver("rpath-stubs", "lib/*.so", STUBS))
    unwaived = [
        f["path"]
        for f in outcome.json["findings"]
        if f["rule"] == "rpath-stubs" and not f["waived"]
    ]
    assert (outcome.code, unwaived) == (1, ["bin/c.so", "lib/libb.so.1"])
    assert [each["matched"] for each in outcome.json["waivers"]] == [2]
    assert "lib/*.so matches 2 findings" in " ".join(outcome.err.split())
    assert ("waiver-unused", False) in audit(waiver("rpath-stubs", "lib/*", "/b/*")).reported


def test_a_written_waiver_is_never_a_pattern(audit, mpiaudit, tmp_path):
    library(tmp_path / "mpi/lib/*.so", f"-Wl,-rpath,{STUBS}")
    assert mpiaudit("waivers", "write", "mpi", "--owner=a", "--reason=b").code == 0
    assert audit().code == 0
    library(tmp_path / "mpi/lib/new.so", f"-Wl,-rpath,{STUBS}")
    assert audit().code == 1
