import json
import tarfile

import pytest

from auditor.spec.load import load_variant

PATCH = """\
--- a/mpi.c
+++ b/mpi.c
@@ -1 +1 @@
-const char MPII_Version_string[] = "4.1.1";
+const char MPII_Version_string[] = "4.1.1-site";
"""


def test_a_run_keeps_everything(build, runs, variant):
    outcome = build("--tarball")
    assert outcome.code == 0, outcome.err
    run = runs / "latest"
    assert {path.name for path in run.iterdir()} == {
        *("install", "logs", "tiny.tar.gz"),
        *("variant.yaml", "provenance.json", "audit.json", "report.html"),
    }
    assert json.loads((run / "audit.json").read_text()) == outcome.json
    assert [file["path"] for file in outcome.json["files"]] == ["lib/libmpi.so.12"]
    assert outcome.json["location"]["roots"] == [str((run / "install").resolve())]
    assert load_variant(run / "variant.yaml").as_data() == load_variant(variant).as_data()
    assert "gcc -fPIC -c mpi.c" in (run / "logs/build.log").read_text()
    assert "--prefix=/opt/mpich" in (run / "logs/mpich/config.log").read_text()
    assert "make: 1 file compiled" in outcome.err
    provenance = outcome.json["provenance"]
    assert provenance["toolchain"]["packages"]["gcc-12"].startswith("12.2")
    assert "cd /build/mpich && make install" in [step["command"] for step in provenance["steps"]]
    with tarfile.open(run / "tiny.tar.gz") as tar:
        assert tar.getmember("opt/mpich/lib/libmpi.so").linkname == "libmpi.so.12"
        assert tar.getmember("opt/mpich/lib/libmpi.so.12").mode == 0o755


@pytest.mark.parametrize("named", ["install", "."])
def test_build_and_audit_agree(named, build, mpiaudit, runs):
    built = build("--set", "mpich.ldflags=-Wl,-rpath,/build/mpich/lib")
    run = runs / "latest"
    inputs = ("--variant", run / "variant.yaml", "--build-log", run / "logs/build.log")
    inputs += ("--target", run / "logs/toolchain-libraries.json")
    audited = mpiaudit("audit", run / named, *inputs, "--json", "-")
    assert built.code == audited.code == 1
    assert [finding["subject"] for finding in built.json["findings"]] == ["/build/mpich/lib"]
    for field in ("findings", "files", "identity"):
        assert built.json[field] == audited.json[field]
    statuses = [[c["status"] for c in outcome.json["checks"]] for outcome in (built, audited)]
    assert statuses[0] == statuses[1]


def test_only_a_change_to_the_build_builds_again(build, source, runs):
    def is_cached(*arguments):
        return build(*arguments).json["provenance"]["cached"]

    assert not is_cached()
    assert is_cached("--jobs", "7", "--set", "policy.max_file_size=1 kB", "--set", "scale.nodes=9")
    assert "gcc -fPIC" in (runs / "latest/logs/build.log").read_text()
    assert not is_cached("--rebuild")
    assert not is_cached("--set", "mpich.romio=false")
    (source / "mpi.c").write_text("int changed;\n")
    assert not is_cached()


def test_changing_a_run_leaves_the_cache_alone(build, runs):
    first = build().json["files"]
    (runs / "latest/install/lib/libmpi.so.12").write_bytes(b"spoilt")
    assert build().json["files"] == first


def test_patches_apply_to_a_copy(build, write, source):
    outcome = build("--set", f"mpich.patches={write(PATCH, 'site.patch')}")
    assert outcome.json["identity"]["version"] == "4.1.1-site"
    assert "site" not in (source / "mpi.c").read_text()
    write(PATCH.replace("4.1.1-site", "4.1.1-other"), "site.patch")
    assert build("--set", "mpich.patches=site.patch").json["identity"]["version"] == "4.1.1-other"


@pytest.mark.parametrize("prefix", ["/usr", "/usr/lib/x86_64-linux-gnu/mpich", "/tmp/site/mpich"])
def test_any_prefix_installs_and_is_no_build_directory(prefix, build):
    outcome = build("--set", f"prefix={prefix}")
    assert outcome.code == 0, outcome.err
    (path,) = outcome.json["files"][0]["search_paths"]
    assert (path["entry"], path["inside"]) == (f"{prefix}/lib", "lib")


def test_an_engine_that_cannot_run_the_toolchain_reports_why(mpiaudit, cache):
    outcome = mpiaudit("build", "--variant", "rocm5.4.3", "--engine", "bwrap")
    assert outcome.code == 3
    assert "exists only as the image rocm/dev-ubuntu-20.04:5.4.3" in outcome.err


def test_a_missing_engine_names_its_packages(build, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    outcome = build("--engine", "bwrap")
    assert outcome.code == 3
    assert "apt-get install bubblewrap mmdebstrap" in outcome.err


@pytest.mark.parametrize("timeout", ["30d", "999999d"])
def test_a_very_long_timeout_is_accepted(timeout, mpiaudit, variant):
    assert mpiaudit("build", "--variant", variant, f"--timeout={timeout}").code == 0
