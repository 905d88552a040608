import pytest

from auditor.core.model.install import Location
from auditor.inventory.install import scan_install
from auditor.inventory.source import Source
from auditor.rules.context import RuleContext
from auditor.rules.rpath import rpath_build_dir
from tests.support.audits import audit, status, subjects
from tests.support.binaries import library, mpich_record

RULES = ("rpath-build-dir", "rpath-stubs", "rpath-insecure")


def fired(result):
    return {rule: subjects(result, rule) for rule in RULES if status(result, rule) != "passed"}


def with_rpath(root, entries, *flags, **options):
    library(root / "lib/libmpi.so.12", f"-Wl,-rpath,{entries}", *flags, **options)
    return root


@pytest.mark.parametrize(
    ("rule", "entry"),
    [
        ("rpath-build-dir", "/build/mpich-4.0/lib"),
        ("rpath-build-dir", "/tmp/mpich/lib"),
        ("rpath-build-dir", "/scratch/me/spack-stage/spack-stage-mpich/spack-src/lib"),
        ("rpath-build-dir", "/__w/wheels/lib"),
        ("rpath-build-dir", "/builddir/build/BUILD/mpich"),
        ("rpath-build-dir", "/home/me/mpich/src/.libs"),
        ("rpath-build-dir", "/home/me/openmpi-4.1/opal"),
        ("rpath-build-dir", "/opt/mpich/../../tmp/x"),
        ("rpath-build-dir", "$ORIGIN/../../../build/lib"),
        ("rpath-stubs", "/usr/local/cuda/lib64/stubs"),
        ("rpath-stubs", "/usr/local/cuda/lib64/stubs/"),
        ("rpath-stubs", "$ORIGIN/stubs"),
        ("rpath-insecure", ""),
        ("rpath-insecure", "."),
        ("rpath-insecure", "RIGIN/../lib"),
        ("rpath-insecure", "$ORIGINAL/lib"),
    ],
)
@pytest.mark.parametrize("tags", ["enable", "disable"])
def test_a_bad_entry_fires_its_rule_alone(rule, entry, tags, tmp_path):
    root = with_rpath(tmp_path, f"/opt/mpich/lib:{entry}:/opt/ucx/lib", f"-Wl,--{tags}-new-dtags")
    assert fired(audit(root, prefix="/opt/mpich")) == {rule: [entry]}


@pytest.mark.parametrize(
    ("prefix", "entries"),
    [
        ("/opt/mpich", "$ORIGIN:${ORIGIN}/.:$ORIGIN/../lib:$ORIGIN/../.libs:$ORIGIN/../../x.libs"),
        (
            "/opt/mpich",
            "/usr/lib/x86_64-linux-gnu/openmpi/lib:/home/me/ucx/lib:/opt/buildtools/lib",
        ),
        ("/tmp/spack/opt/mpich-abc", "/tmp/spack/opt/mpich-abc/lib:/tmp/spack/opt/ucx-def/lib"),
        ("/home/me/build/mpich", "/home/me/build/mpich/lib"),
        ("/opt/stubs", "/opt/stubs/lib"),
    ],
)
def test_normal_entries_are_not_reported(prefix, entries, tmp_path):
    assert fired(audit(with_rpath(tmp_path, entries), prefix=prefix)) == {}


def test_the_audited_directory_is_allowed_only_if_it_is_the_prefix(tmp_path):
    root = tmp_path / "build/stage"
    with_rpath(root, f"{root}/lib")
    assert fired(audit(root)) == {}
    with_rpath(root, f"{root}/lib", source=mpich_record(f"--prefix={root}"))
    assert fired(audit(root)) == {}
    with_rpath(root, f"{root}/lib", source=mpich_record("--prefix=/opt/mpich"))
    assert fired(audit(root)) == {"rpath-build-dir": [f"{root}/lib"]}


def test_a_build_directory_inside_an_assumed_prefix_is_reported(tmp_path):
    with_rpath(tmp_path, f"{tmp_path}/build/lib")
    assert fired(audit(tmp_path)) == {"rpath-build-dir": [f"{tmp_path}/build/lib"]}


@pytest.mark.parametrize(
    ("prefix", "is_fault"),
    [("/__w/wheel/build/ucx", True), ("/conda/build_artifacts/_h_env_placehold_pl", False)],
)
def test_a_recorded_prefix_that_is_itself_a_build_directory(prefix, is_fault, tmp_path):
    with_rpath(tmp_path, f"{prefix}/lib", source=mpich_record(f"--prefix={prefix}"))
    assert bool(fired(audit(tmp_path))) == is_fault


def test_a_fingerprint_survives_a_version_bump_and_a_move(tmp_path):
    def fingerprint(version, prefix, directory="stubs"):
        path = library(
            tmp_path / version / f"libmpi.so.{version}", f"-Wl,-rpath,{prefix}/{directory}"
        )
        return audit(path, prefix=prefix).findings[0].fingerprint

    assert fingerprint("12.2.2", "/opt/a") == fingerprint("12.4.0", "/sw/b")
    assert fingerprint("12.2.2", "/opt/a") != fingerprint("12.2.2", "/opt/a", "lib/stubs")


@pytest.mark.parametrize(
    ("prefix_from", "entry", "is_fault"),
    [
        ("variant", "/mnt/dest/opt/mpich/lib", True),
        ("configure", "/mnt/dest/opt/mpich/lib", True),
        ("variant", "/mnt/dest/lib", True),
        ("configure", "/mnt/dest/lib", False),
    ],
)
def test_a_staging_directory_of_any_name(prefix_from, entry, is_fault, tmp_path):
    install = scan_install(Source([with_rpath(tmp_path, entry)]), None, None)
    location = Location(roots=["/mnt/dest"], prefix="/opt/mpich", prefix_from=prefix_from)
    context = RuleContext(install.model_copy(update={"location": location}))
    assert bool(list(rpath_build_dir(context))) == is_fault


def test_a_library_still_in_its_build_tree(tmp_path):
    path = library(tmp_path / ".libs/libmpi.so", f"-Wl,-rpath,{tmp_path}/.libs")
    assert fired(audit(path)) == {"rpath-build-dir": [f"{tmp_path}/.libs"]}


def test_an_origin_lost_to_the_shell_triggers_one_rule(tmp_path):
    path = library(tmp_path / "lib/libf.so", "-Wl,-rpath,:/..:/../lib:/../lib/release")
    result = audit(path, "policy.profile=wheel")
    assert [finding.rule for finding in result.findings] == ["rpath-insecure"] * 4
    assert "lost its $ORIGIN" in result.findings[-1].message
