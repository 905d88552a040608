from typing import get_args

import pytest

from auditor.core.names import ProfileName
from auditor.core.rule_ids import RuleId
from auditor.rules.analysis.profiles import load_data
from auditor.rules.registry import RULES
from tests.support import packages
from tests.support.audits import audit, findings, severe_rules, status, subjects
from tests.support.binaries import CALLER, library, named_library
from tests.support.wrappers import wrapper


@pytest.fixture
def libmpi(tmp_path):
    return tmp_path / "root/usr/lib/libmpi.so.12"


def test_a_policy_can_name_every_rule_and_profile():
    assert set(get_args(RuleId)) == set(RULES)
    assert set(get_args(ProfileName)) == set(load_data("profiles"))


@pytest.mark.parametrize(
    ("entry", "refused_by"),
    [
        ("$ORIGIN/.", []),
        ("/usr/lib/x86_64-linux-gnu/openmpi/lib", ["conda", "wheel"]),
        ("/usr/lib64", ["conda", "wheel", "debian", "rpm"]),
        ("/usr/local/cuda/lib64", ["conda", "wheel", "debian", "rpm"]),
        ("$ORIGIN/../../../../lib", ["conda", "wheel"]),
    ],
)
def test_which_run_paths_a_profile_allows(entry, refused_by, libmpi, tmp_path):
    library(libmpi, f"-Wl,-rpath,{entry}")
    results = {p: audit(tmp_path / "root", profile=p, prefix="/env") for p in get_args(ProfileName)}
    assert [p for p, result in results.items() if subjects(result, "rpath-forbidden")] == refused_by
    assert (results["debian"].verdict == "fail") == ("debian" in refused_by)


def test_the_profile_comes_from_option_then_policy_then_input(libmpi, tmp_path, mpiaudit):
    library(libmpi, "-Wl,--disable-new-dtags,-rpath,/usr/lib/mpi")
    deb = packages.deb(tmp_path / "root")

    def chosen(*arguments):
        document = mpiaudit("audit", deb, "--json", "-", *arguments).json
        return (
            document["profile"],
            document["profile_from"],
            [finding["rule"] for finding in document["findings"]],
        )

    assert chosen() == ("debian", "input", ["rpath-style"])
    assert chosen("--set", "policy.rpath_style=any") == ("debian", "input", [])
    assert chosen("--set", "policy.profile=spack") == ("spack", "policy", [])
    assert chosen("--set", "policy.profile=spack", "--profile", "generic") == (
        "generic",
        "option",
        [],
    )
    assert "debian profile" in mpiaudit("audit", deb, "--html", "report.html").out
    assert "Profile: debian, chosen from the input" in (tmp_path / "report.html").read_text()


def test_severities_and_limits(libmpi, write, mpiaudit):
    library(libmpi, "-g", "-O2", "-Wl,-z,execstack,-rpath,/build/x")
    site = write(
        "policy:\n  severity: {exec-stack: off, rpath-build-dir: note, debug-info: error}\n"
    )
    document = mpiaudit("audit", libmpi, "--variant", site, "--json", "-").json
    assert [(f["rule"], f["severity"]) for f in document["findings"]] == [
        ("debug-info", "error"),
        ("rpath-build-dir", "note"),
    ]
    raised = "policy.limits={debug-info: 1 MB}"
    assert mpiaudit("audit", libmpi, "--variant", site, "--set", raised).code == 0
    assert status(audit(libmpi, "policy.severity.exec-stack=off"), "exec-stack") == "not-applicable"


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("severity={exec-stak: note}", "Did you mean exec-stack?"),
        ("severity={exec-stack: warn}", "Did you mean warning?"),
        ("severity={unreadable-file: off}", "cannot be off"),
        ("limits={exec-stack: 1 MB}", "dominant-component"),
        ("cpu=zen22", "Did you mean zen2?"),
        ("forbid_flags=Ofast", "is not a flag"),
    ],
)
def test_a_mistake_in_a_policy(setting, words, libmpi, mpiaudit):
    outcome = mpiaudit("audit", library(libmpi), "--set", f"policy.{setting}")
    assert outcome.code == 2
    assert words in outcome.err


def test_forbidden_flags(libmpi, tmp_path, write):
    library(libmpi, "-g", "-O2", "-funroll-loops", "-ftrapv", "-fno-trapv")
    wrapper(tmp_path / "root", ldflags="-Wl,-z,lazy")
    logs = [write("gcc -DDEBUG=1 -c a.c\ngcc -o a a.o\n", "build.log")]
    policy = "policy.forbid_flags=-funroll-* -ftrapv -z lazy -DDEBUG*"
    found = findings(audit(tmp_path / "root", policy, build_logs=logs), "forbidden-flag")
    assert {finding.subject for finding in found} == {"-funroll-loops", "-Wl,-z,lazy", "-DDEBUG=1"}
    assert status(audit(libmpi, "policy.forbid_flags=-ftrapv"), "forbidden-flag") == "passed"
    assert status(audit(libmpi, "policy.forbid_flags=-DDEBUG"), "forbidden-flag") == "unknown"


def test_flags_as_a_site_writes_them(libmpi, write):
    library(libmpi, "-g", "-O2", "-march=native")
    logs = [write("gcc -o a a.o -Wl,--allow-multiple-definition,-z,execstack\n", "build.log")]
    policy = "policy.forbid_flags=[-march=native, --allow-multiple-definition, -z execstack]"
    assert len(findings(audit(libmpi, policy, build_logs=logs), "forbidden-flag")) == 3


def test_a_config_log_does_not_show_every_flag(libmpi, write):
    logs = [write("It was created by MPICH configure 4.1\nCFLAGS='-O2'\n", "config.log")]
    result = audit(library(libmpi), "policy.require_flags=-fPIC", build_logs=logs)
    assert status(result, "required-flag-missing") == "unknown"


def test_a_site_can_raise_what_a_rule_lowered(libmpi, tmp_path):
    named_library(libmpi.with_name("libf.so.2"))
    library(libmpi, named_library(tmp_path / "libf.so.1"), source=CALLER)
    assert audit(tmp_path / "root").verdict == "pass"
    assert audit(tmp_path / "root", "policy.severity.needed-unresolved=error").verdict == "fail"


def test_required_flags(libmpi, write):
    rule, policy = "required-flag-missing", "policy.require_flags=-fstack-protector* -Wl,-z,now"
    assert subjects(audit(library(libmpi, "-g", "-O2"), policy), rule) == ["-fstack-protector*"]
    assert status(audit(library(libmpi, "-g", "-fstack-protector-all"), policy), rule) == "unknown"
    for flag, missing in (("now", []), ("lazy", ["-Wl,-z,now"])):
        logs = [write(f"gcc -o a a.o -z {flag}\n", "build.log")]
        assert subjects(audit(libmpi, policy, build_logs=logs), rule) == missing


@pytest.mark.parametrize(
    ("flag", "command", "verdict"),
    [
        ("-D_FORTIFY_SOURCE=2", "-c a.c", "pass"),
        ("-D_FORTIFY_SOURCE=2", "-c b.c", "fail"),
        ("-D_FORTIFY_SOURCE=2", "-c x.cpp", "fail"),
        ("-Wno-deprecated", "-c x.cpp", "pass"),
        ("-Wl,-z,now", "-o libmpi.so.12", "pass"),
        ("-Wl,-z,now", "-o mpiexec", "fail"),
    ],
)
def test_a_required_flag_must_reach_the_library(libmpi, write, flag, command, verdict):
    commands = [*["-c a.c"] * 4, "-c b.c", "-c x.cpp", "-o libmpi.so.12", "-o mpiexec"]
    log = write(
        "".join(f"gcc {line} {flag if line == command else ''}\n" for line in commands), "b.log"
    )
    result = audit(library(libmpi), f"policy.require_flags={flag}", build_logs=[log])
    assert result.verdict == verdict


def test_forbidden_and_required_libraries(libmpi, tmp_path):
    library(libmpi, named_library(tmp_path / "libxpmem.so.0"), source=CALLER)
    for name in ("xpmem", "-lxpmem", "libxpmem", "libxpmem.so", "libxp*"):
        assert severe_rules(audit(libmpi, f"policy.forbid_libraries={name}")) == {
            "forbidden-library"
        }
        assert severe_rules(audit(libmpi, f"policy.require_libraries={name}")) == set()
    assert severe_rules(audit(libmpi, "policy.forbid_libraries=libx")) == set()
    assert severe_rules(audit(libmpi, "policy.require_libraries=libx")) == {
        "required-library-missing"
    }
