import re
import shlex
import subprocess

import pytest

from auditor.build.mirrors import NO_MIRRORS, read_mirrors
from auditor.build.toolchains.containerfile import install_script
from auditor.spec.toolchain import load_toolchain

MAIN, ARCHIVE = "http://mirror.example.org/debian", "http://mirror.example.org/archive"
ONE_LINE_LIST = f"""\
# deb {ARCHIVE} bullseye main
deb {MAIN} bullseye main
deb {MAIN}-security bullseye-security main
"""
DEB822_LIST = """\
Types: deb
Suites: bookworm bookworm-updates
Components: main

Types: deb
Suites: bookworm-security
Components: main
"""


def archives(mpiaudit, variant, *arguments):
    output = mpiaudit("build", "--dry-run", "--variant", variant, *arguments).out
    (command,) = (line for line in output.splitlines() if line.startswith("mmdebstrap "))
    return [word.split()[2:4] for word in shlex.split(command) if word.startswith("deb ")]


def test_each_suite_can_have_its_own_mirror(mpiaudit, monkeypatch):
    assert archives(mpiaudit, "cpu-ucx") == []
    security = f"bookworm-security={MAIN}-security bullseye-security={MAIN}-security"
    monkeypatch.setenv("MPIAUDIT_DEBIAN_MIRROR", f"{MAIN}/ bullseye={ARCHIVE} {security}")
    assert archives(mpiaudit, "cuda11.2") == [[ARCHIVE, "bullseye"]]
    assert archives(mpiaudit, "cpu-ucx") == [
        [MAIN, "bookworm"],
        [f"{MAIN}-security", "bookworm-security"],
    ]
    assert archives(mpiaudit, "cpu-ucx", f"--debian-mirror=bullseye={ARCHIVE}") == []


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--debian-mirror=mirror.example.org/debian", "neither a URL nor a directory"),
        ("--debian-mirror=~nobody-here/debian", "neither a URL nor a directory"),
        ("--debian-mirror=bullseye=", "neither a URL nor a directory"),
        ("--debian-mirror=http://example.org/a';reboot", "not an http, https or file URL"),
        ("--debian-mirror=http://example.org/a\nRUN b", "not an http, https or file URL"),
        (f"--debian-mirror=bookworm-security={MAIN}", "needs one for bookworm too"),
        ("--source-mirror=https://me:secret@example.org/", "has a login"),
    ],
)
def test_a_bad_mirror_is_refused(option, message, mpiaudit):
    outcome = mpiaudit("build", "--variant", "cpu-ucx", "--dry-run", option)
    assert outcome.code == 2
    assert message in outcome.err
    assert "secret" not in outcome.err


@pytest.fixture
def edit_apt_lists(tmp_path):
    """Run the part of an image's script that edits /etc/apt, on a copy of Debian's lists."""

    def run(toolchain, codename, mirrors=NO_MIRRORS):
        (tmp_path / "os-release").write_text(f"VERSION_CODENAME={codename}\n")
        for directory in ("sources.list.d", "preferences.d"):
            (tmp_path / directory).mkdir()
        (tmp_path / "sources.list").write_text(ONE_LINE_LIST)
        (tmp_path / "sources.list.d/debian.sources").write_text(DEB822_LIST)
        script = "\n".join(install_script(load_toolchain(str(toolchain)), mirrors))
        edits = script.partition("installed; then")[2].partition("export ")[0]
        subprocess.run(["sh", "-ec", re.sub("/etc(/apt)?", str(tmp_path), edits)], check=True)
        return {path.name: path.read_text() for path in tmp_path.rglob("*") if path.is_file()}

    return run


def test_debians_image_gets_the_components_and_loses_the_security_suite(edit_apt_lists, write):
    files = edit_apt_lists(
        write("extends: cuda11.2\nimage: our/debian:11\n", "site.yaml"), "bullseye"
    )
    assert files["sources.list"].splitlines()[1:] == [f"deb {MAIN} bullseye main contrib non-free"]
    assert files["debian.sources"].count("Components: main contrib non-free\n") == 2
    assert "bookworm-security\nEnabled: no\n" in files["debian.sources"]
    assert "Pin-Priority: 1001" in files["suite"]


def test_a_mirror_replaces_the_images_lists(edit_apt_lists):
    files = edit_apt_lists("cpu", "bookworm", read_mirrors([MAIN], None))
    assert files["sources.list"] == f"deb [check-valid-until=no] {MAIN} bookworm main\n"
    assert "debian.sources" not in files


def test_a_vendors_image_keeps_its_lists(edit_apt_lists, write):
    toolchain = write("extends: cuda11.2\nimage: vendor/cuda:11.2\n", "site.yaml")
    files = edit_apt_lists(toolchain, "focal", read_mirrors([MAIN], None))
    assert (files["sources.list"], files["debian.sources"]) == (ONE_LINE_LIST, DEB822_LIST)
