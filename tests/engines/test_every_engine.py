import shutil
import signal
from pathlib import Path

import pytest

from tests.support.binaries import run
from tests.support.workplace import sleeping

pytestmark = pytest.mark.engines
AS_ROOT = ["docker", "podman", "apptainer", "bwrap"]
AS_USER = [f"{name}-user" for name in AS_ROOT]
with_every_engine = pytest.mark.parametrize("engine", AS_USER)


def finished_builds(here):
    return [path for path in (here.cache / "builds").iterdir() if path.suffix != ".lock"]


@pytest.mark.parametrize("engine", AS_ROOT + AS_USER)
def test_an_autotools_project_builds_and_belongs_to_the_caller(here, autotools_project):
    here.account.own(shutil.copytree(autotools_project, here.directory / 'a, "project": 1'))
    outcome = here.build("--set", "mpich.source='a, \"project\": 1'")
    assert outcome.code == 0, outcome.err
    assert f"building tiny with {here.engine}" in outcome.err
    provenance = outcome.json["provenance"]
    assert provenance["engine"] == here.engine
    assert provenance["toolchain"]["packages"]["gcc-12"].startswith("12.2")
    assert "--with-device=ch3:nemesis:tcp" in provenance["unknown_options"]
    assert "--disable-static" not in provenance["unknown_options"]
    assert [file["soname"] for file in outcome.json["files"]] == ["libmpi.so.12"]
    run = here.runs / "latest"
    assert (run / "install/lib/libmpi.so").readlink() == Path("libmpi.so.12.0.0")
    assert "--prefix=/opt/mpich" in (run / "logs/mpich/config.log").read_text()
    created = [*here.runs.rglob("*"), *(here.cache / "builds").rglob("*")]
    assert {path.lstat().st_uid for path in created} == {here.account.uid}
    assert not here.leftovers()
    assert not list((here.directory / "tmp").iterdir())


@with_every_engine
def test_a_build_reaches_neither_the_network_nor_the_host(here):
    here.env |= {"SETTING": "leaked", "APPTAINERENV_SETTING": "leaked"}
    here.env |= {"APPTAINER_BIND": str(here.directory)}
    # The site's registry listens there.
    script = "bash -c 'echo > /dev/tcp/127.0.0.1/5000'; touch /usr/bin/x; "
    script += f"ls {here.directory}/tiny.yaml; head -c 99M /dev/zero > /tmp/large && echo room; "
    script += r"printf 'bytes \377\n' >&2; echo setting=$SETTING. $MAKEFLAGS"
    outcome = here.build("--jobs=3", "--set=prefix=/tmp/site/mpich", before=script)
    assert outcome.code == 0, outcome.err
    for evidence in ("Connection refused", "Read-only file system", "tiny.yaml': No such file"):
        assert evidence in here.log
    assert "\nroom\nbytes \N{REPLACEMENT CHARACTER}\nsetting=. -j3" in here.log
    assert [file["path"] for file in outcome.json["files"]] == ["lib/libmpi.so.12"]


@with_every_engine
def test_a_prefix_that_would_cover_the_toolchain_is_staged(here):
    here.env["MPIAUDIT_CACHE"] += '/odd, "name": 1'
    (cache := Path(here.env["MPIAUDIT_CACHE"])).mkdir()
    (cache / "toolchains").symlink_to(here.cache / "toolchains")
    here.account.own(cache)
    outcome = here.build("--set=prefix=/usr")
    assert [file["path"] for file in outcome.json["files"]] == ["lib/libmpi.so.12"]


@with_every_engine
def test_a_failure_is_quoted_and_its_logs_are_kept(here):
    outcome = here.build("--set=mpich.configure_args=--refuse")
    assert outcome.code == 3
    assert "phase 'configure': the first error is\n    configure: error: refused" in outcome.err
    assert list(here.runs.glob("*-failed/logs/mpich/config.log"))
    assert not finished_builds(here)
    assert not here.leftovers()


@with_every_engine
def test_a_timeout_is_named_and_stops_everything(here, sleeper):
    marker, command = sleeper
    with here.building(marker, "--timeout=6s", before=command) as process:
        assert "phase 'make': timed out after 6 s" in process.stderr.read()
        assert process.wait() == 3
    assert not sleeping(marker)
    assert not here.leftovers()


@with_every_engine
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM], ids=["INT", "TERM"])
def test_the_log_streams_and_an_interrupt_leaves_nothing(here, sleeper, signal_number):
    marker, command = sleeper
    with here.building(marker, before=f"echo streamed; sleep 0.5; {command}") as process:
        assert "\nstreamed\n" in next(here.runs.glob(".*/logs/build.log")).read_text()
        process.send_signal(signal_number)
        assert process.wait(50) == 130
        assert "Traceback" not in process.stderr.read()
    assert not sleeping(marker)
    assert not list(here.runs.iterdir())
    assert not finished_builds(here)
    assert not here.leftovers()
    assert not list((here.directory / "tmp").iterdir())


@pytest.mark.parametrize("engine", ["docker-user", "podman", "apptainer"])
def test_limits_are_enforced(here):
    if here.engine == "apptainer":
        here.write("apptainer.conf", "systemd cgroups = no\n")
        here.env["APPTAINER_CONFIG_FILE"] = str(here.directory / "apptainer.conf")
    cgroup = "/sys/fs/cgroup/cpu$(sed -n 's/^[0-9]*:cpu[,:][^/]*//p' /proc/self/cgroup)"
    quota = f"cat /sys/fs/cgroup/cpu.max {{/sys/fs/cgroup/cpu,{cgroup}}}/cpu.cfs_quota_us"
    here.write("source/quota.sh", f"echo quota $({quota} 2>/dev/null) $MAKEFLAGS")
    script = "bash quota.sh; perl -e '$x = 1 x $ARGV[0]' 400000000"
    outcome = here.build("--cpus=0.75", "--memory=200MB", before=script)
    assert outcome.code == 3
    assert "phase 'make': out of memory" in outcome.err
    log = next(here.runs.glob("*-failed/logs/build.log")).read_text()
    seen = next(line.split() for line in log.splitlines() if line.startswith("quota "))
    assert [word for word in seen if word.startswith("-j")] == ["-j1"]
    assert here.engine == "apptainer" or "75000" in seen
    assert here.build("--memory=2GB", before=script).code == 0


@pytest.mark.parametrize("engine", ["podman-user", "apptainer-user", "bwrap-user"])
def test_a_limit_that_cannot_be_enforced_is_refused(here):
    if here.engine != "bwrap" and Path("/sys/fs/cgroup/cgroup.controllers").exists():
        pytest.skip("with cgroup v2, a user may be allowed limits")
    outcome = here.build("--memory=1GB")
    assert outcome.code == 3
    assert "cannot limit CPUs or memory" in outcome.err


def test_engines_share_a_root_and_so_a_build(workplace):
    here = workplace("docker-user")
    assert not here.build("--engine=bwrap").json["provenance"]["cached"]
    assert here.build("--engine=docker").json["provenance"]["cached"]


@pytest.mark.parametrize("engine", ["podman-user", "apptainer-user"])
def test_compiled_objects_outlast_the_container(here):
    assert here.build().json["provenance"]["ccache"]["hits"] == 0
    assert here.build(before="true").json["provenance"]["ccache"]["hits"] == 1


@with_every_engine
def test_condas_packages_are_a_root_or_lie_over_one_with_a_sites_directory(here, conda_root):
    if not (cached := here.cache / "toolchains" / conda_root.parent.name).exists():
        run("cp", "-a", conda_root.parent, cached)
    for name in ("small-conda.yaml", "small-conda-over-debian.yaml"):
        shutil.copy(Path(__file__).parents[1] / "data" / name, here.directory)
    (here.directory / "site").mkdir()
    here.write("site/greeting", "from the site\n")
    here.account.own(cached.resolve())
    here.account.own(here.directory)
    script = 'cat "$SITE/greeting"; touch "$SITE/a" /opt/toolchain/a; gcc -dumpmachine'
    for parent, has_debian in (("small-conda.yaml", False), ("small-conda-over-debian.yaml", True)):
        here.write("site.yaml", f"extends: {parent}\nmounts: {{/sw/a: site}}\nenv: {{SITE: /sw/a}}")
        settings = (
            "--set=toolchain=site.yaml",
            "--set=debug_info=split",
            "--set=policy.glibc=2.17",
        )
        outcome = here.build(*settings, "--set=mpich.ldflags=-g -xc mpi.c -zmuldefs", before=script)
        assert outcome.code == 0, outcome.err
        assert "\nfrom the site\n" in here.log
        assert here.log.count("Read-only file system") == 2
        assert "-conda-linux-gnu\n" in here.log
        packages = outcome.json["provenance"]["toolchain"]["packages"]
        assert ("patchelf" in packages, "dpkg" in packages) == (True, has_debian)
        assert (here.runs / "latest/debug/opt/mpich/lib/libmpi.so.12.debug").is_file()
        assert "@EXPLICIT" in (here.runs / "latest/logs/conda.lock").read_text()
    assert not here.leftovers()
