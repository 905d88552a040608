import pytest

from auditor.spec.toolchain import load_toolchain


@pytest.fixture
def shown(mpiaudit, write):
    def dry_run(engine, image, *arguments):
        write(f"extends: cpu\nimage: {image}\n", "site/toolchain.yaml")
        settings = ("--set", "toolchain=site/toolchain.yaml", "--engine", engine, *arguments)
        return mpiaudit("build", "--variant", "cpu-ucx", "--dry-run", *settings).out

    return dry_run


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
def test_a_dry_run_shows_the_definition_without_an_engine(engine, image, lines, shown):
    assert lines in shown(engine, image)


def test_only_debians_own_image_has_a_root_to_fall_back_on(shown):
    assert "mmdebstrap" in shown("docker", "debian:12")
    assert "mmdebstrap" not in shown("docker", "debian:12", "--toolchain-from", "image")
    assert "mmdebstrap" not in shown("docker", "vendor/cuda:12")
    assert "FROM" not in shown("docker", "vendor/cuda:12", "--toolchain-from", "bootstrap")


def test_a_sif_file_starts_from_the_toolchain_that_names_it(write, tmp_path):
    write("extends: cpu\nimage: a.sif\n", "site/base.yaml")
    toolchain = load_toolchain(str(write("extends: site/base.yaml\n", "mine.yaml")))
    assert toolchain.image_file == tmp_path / "site/a.sif"


@pytest.mark.parametrize("mirror", [".", "https://mirror.example.org/debian"])
def test_a_mirror_that_debians_image_cannot_use_leads_to_a_root(mirror, shown):
    assert "FROM" in shown("docker", "debian:12", "--debian-mirror=http://mirror.example.org/d")
    assert "FROM" not in shown("docker", "debian:12", "--debian-mirror", mirror)
