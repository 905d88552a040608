import pytest

from auditor.build.engines.apptainer import Apptainer
from auditor.build.engines.base import EngineOptions
from auditor.build.toolchains import rootfs
from auditor.spec.toolchain import load_toolchain


@pytest.fixture
def dry_run(mpiaudit, write):
    def run(engine, image, *arguments):
        write(f"extends: cpu\nimage: {image}\n", "site/toolchain.yaml")
        settings = ("--set", "toolchain=site/toolchain.yaml", "--engine", engine, *arguments)
        return mpiaudit("build", "--variant", "cpu-ucx", "--dry-run", *settings).out

    return run


@pytest.mark.parametrize(
    ("engine", "image", "lines"),
    [
        ("docker", "debian:12", "FROM debian:12\nUSER 0\nRUN "),
        ("podman", "docker://example.org:5000/a/b:1", "FROM example.org:5000/a/b:1\n"),
        ("docker", "a.sif", "cannot run this toolchain: only Apptainer can start from"),
        ("docker", r'"debian\nRUN reboot"', "is not an image such as debian:12"),
        ("apptainer", "debian:12", "Bootstrap: docker\nFrom: debian:12\n\n%post\n"),
        ("apptainer", "oras://example.org/a.sif", "Bootstrap: oras\nFrom: example.org/a.sif\n"),
        ("apptainer", "docker-daemon:a:1", "Bootstrap: docker-daemon\nFrom: a:1\n"),
        ("apptainer", "/sw/a b.SIF", "Bootstrap: localimage\nFrom: /sw/a b.SIF\n"),
    ],
)
def test_a_dry_run_shows_the_definition_without_an_engine(engine, image, lines, dry_run):
    assert lines in dry_run(engine, image)


@pytest.mark.parametrize("engine", ["docker", "apptainer"])
def test_the_image_is_used_unless_a_root_is_requested(engine, dry_run):
    assert "mmdebstrap" not in dry_run(engine, "debian:12")
    assert "mmdebstrap" not in dry_run(engine, "vendor/cuda:12")
    plan = dry_run(engine, "vendor/cuda:12", "--toolchain-from", "bootstrap")
    assert "mmdebstrap" in plan
    assert "FROM" not in plan
    assert "From:" not in plan


def test_a_cached_root_does_not_change_the_choice(tmp_path, monkeypatch):
    monkeypatch.setenv("MPIAUDIT_CACHE", str(tmp_path))
    toolchain = load_toolchain("cpu")
    (tmp_path / "toolchains" / rootfs.key(toolchain)).mkdir(parents=True)
    assert Apptainer().readiness(toolchain) == f"from {toolchain.image}"
    assert Apptainer(EngineOptions("bootstrap")).readiness(toolchain) == "ready"


def test_a_sif_path_is_relative_to_the_toolchain_that_names_it(write, tmp_path):
    write("extends: cpu\nimage: a.sif\n", "site/base.yaml")
    toolchain = load_toolchain(str(write("extends: site/base.yaml\n", "mine.yaml")))
    assert toolchain.image_file == tmp_path / "site/a.sif"


@pytest.mark.parametrize("mirror", [".", "https://mirror.example.org/debian"])
def test_a_mirror_that_debians_image_cannot_use_leads_to_a_root(mirror, dry_run):
    assert "FROM" in dry_run("docker", "debian:12", "--debian-mirror=http://mirror.example.org/d")
    assert "FROM" not in dry_run("docker", "debian:12", "--debian-mirror", mirror)


@pytest.mark.parametrize(
    ("toolchain", "engine", "code"),
    [
        ("extends: rocm6", "docker", 0),
        ("extends: rocm6", "bwrap", 3),
        ("extends: cpu\nimage: vendor/tools:1", "bwrap", 3),
        ("extends: cpu\nimage: a.sif", "docker", 3),
        ("extends: cpu\nimage: absent.sif", "auto", 3),
        ("extends: cpu\nimage: rockylinux:9", "docker", 2),
        ("extends: cpu-glibc2.17", "docker", 0),
    ],
)
def test_a_dry_run_fails_if_it_could_not_be_carried_out(toolchain, engine, code, mpiaudit, write):
    write(toolchain, "site.yaml")
    settings = ("--set=toolchain=site.yaml", f"--engine={engine}", "--dry-run")
    outcome = mpiaudit("build", "--variant=cpu-ucx", *settings)
    assert (outcome.code, "./configure" in outcome.out) == (code, code != 2)
