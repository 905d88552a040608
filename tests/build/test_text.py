"""Text from a spec is never interpreted as shell or make syntax."""

import json
import shlex
import shutil
import subprocess

import pytest

from auditor.build.mirrors import NO_MIRRORS
from auditor.build.toolchains import rootfs
from auditor.build.toolchains.containerfile import containerfile
from auditor.spec.toolchain import load_toolchain

SHELL_TEXT = "-a \"b\" 'c' $(touch ran) `touch ran`; d:e,f\\tg\ntouch ran #"
PATCH = "--- /dev/null\n+++ b/new\n@@ -0,0 +1 @@\n+text\n"


@pytest.fixture
def shell_text_variant(write, tarball, source):
    shutil.copy(tarball, tarball.with_name(f"{SHELL_TEXT}.tar.gz"))
    write(PATCH, f"{SHELL_TEXT}.patch")
    write(json.dumps({"extends": "cpu", "description": SHELL_TEXT}), "kit.yaml")
    mpich = {
        "version": "4.1.1",
        "source": f"{SHELL_TEXT}.tar.gz",
        "patches": [f"{SHELL_TEXT}.patch"],
    }
    mpich |= {"configure_args": [f"--with-note={SHELL_TEXT}", f"SETTING={SHELL_TEXT}"]}
    return write(json.dumps({"name": "odd", "toolchain": "kit.yaml", "mpich": mpich}), "odd.yaml")


def test_paths_and_arguments_arrive_as_they_are(mpiaudit, shell_text_variant, cache, monkeypatch):
    monkeypatch.setenv("MPIAUDIT_CACHE", str(cache.rename(cache.with_name(SHELL_TEXT))))
    outcome = mpiaudit(
        "build", "--variant", shell_text_variant, f"--out={SHELL_TEXT}.out", "--tarball"
    )
    assert outcome.code == 0, outcome.err
    log = (cache.with_name(f"{SHELL_TEXT}.out") / "odd/latest/logs/mpich/config.log").read_text()
    # dash's echo has turned the \t into a tab.
    assert f"--with-note={SHELL_TEXT} SETTING={SHELL_TEXT}".replace("\\t", "\t") in log
    assert not list(cache.parent.rglob("ran"))


def test_a_dry_run_is_comments_and_quoted_commands(mpiaudit, shell_text_variant, cache):
    output = mpiaudit("build", "--variant", shell_text_variant, "--dry-run").out
    words = shlex.split(output, comments=True)
    assert [word for word in words if "touch" in word] == [
        f"--with-note={SHELL_TEXT}",
        f"SETTING={SHELL_TEXT}",
    ]


@pytest.mark.parametrize(
    ("key", "flag"),
    [
        ("mpich.cflags", "-DX=$(shell touch ran)"),
        ("mpich.cflags", "-DX='`touch ran`'"),
        ("mpich.cppflags", "-DX=1;touch ran"),
        ("mpich.cxxflags", "-DX=1\nall: ran"),
        ("mpich.fflags", "-DX=it's"),
        ("mpich.ldflags", "-Wl,-rpath,$ORIGIN"),
        ("gpu.flags", "-DX=a>ran"),
    ],
)
def test_a_flag_that_make_would_interpret_is_refused(key, flag, mpiaudit):
    setting = f"--set={key}={json.dumps([flag])}"
    outcome = mpiaudit("build", "--variant=cuda11.2", setting, "--dry-run")
    assert outcome.code == 2
    assert f"{key.partition('.')[2]} has" in outcome.err


def test_a_flag_that_is_escaped_for_make_reaches_the_linker(build):
    flags = [r"-Wl,-rpath,\$$ORIGIN/a\;b", "-Wl,-rpath,'/c&d'"]
    (library,) = build(f"--set=mpich.ldflags={json.dumps(flags)}").json["files"]
    assert [path["entry"] for path in library["search_paths"]][1:] == ["$ORIGIN/a;b", "/c&d"]


@pytest.mark.parametrize("text", ["a b", "-x", "$(id)", "a'b", "a\nRUN id", "%post"])
@pytest.mark.parametrize(
    "place",
    [
        "packages: [TEXT]",
        "bootstrap: {suite: TEXT}",
        "bootstrap: {components: [TEXT]}",
        "compilers: {cc: TEXT}",
        "libraries: {ucx: TEXT}",
    ],
)
def test_a_toolchain_takes_only_plain_words(place, text, mpiaudit, write):
    write(f"extends: cpu\n{place.replace('TEXT', json.dumps(text))}", "kit.yaml")
    outcome = mpiaudit("build", "--variant=cpu-ucx", "--set=toolchain=kit.yaml", "--dry-run")
    assert (outcome.code, f"{text!r} is not" in outcome.err) == (2, True)


@pytest.mark.parametrize("key", ["name", "prefix", "gpu.archs", "mpich.version"])
def test_directory_and_target_names_must_be_plain(key, mpiaudit):
    setting = f"--set={key}={json.dumps('/a$(id)')}"
    assert mpiaudit("build", "--variant=cuda11.2", setting, "--dry-run").code == 2


@pytest.mark.parametrize("engine", ["docker", "apptainer"])
@pytest.mark.parametrize(
    "image", ["a b", "-x", "$(id)", "a\n%post\nid", "a\n%post\n.sif", "{{a}}.sif"]
)
def test_an_image_cannot_add_to_its_definition(image, engine, mpiaudit, write):
    write(json.dumps({"extends": "cpu", "image": image}), "kit.yaml")
    settings = ("--set=toolchain=kit.yaml", f"--engine={engine}")
    output = mpiaudit("build", "--variant=cpu-ucx", "--dry-run", *settings).out
    assert "cannot run this toolchain" in output
    assert "\n%post" not in output


def test_every_package_name_reaches_apt_unchanged(write, tmp_path):
    packages = ["g++", "libc6:arm64", "gcc=4:12.2.0-3~bpo+1", "make/bookworm", "long" * 30]
    kit = write(json.dumps({"image": "a", "packages": packages, "compilers": {"gcc": "12"}}))
    script = containerfile(load_toolchain(str(kit)), NO_MIRRORS).partition("RUN ")[2]
    for name, body in {
        "apt-get": 'printf "%s\\n" "$@"',
        "dpkg-query": "",
        "grep": "",
        "rm": "",
    }.items():
        write(f"#!/bin/sh\n{body}\n", f"bin/{name}").chmod(0o755)
    argv = ["/bin/sh", "-c", script.replace("\\\n", "")]
    arguments = subprocess.check_output(
        argv, env={"PATH": f"{tmp_path}/bin"}, text=True
    ).splitlines()
    assert arguments[arguments.index("--no-install-recommends") + 1 :] == [*packages, "clean"]


def test_a_suite_cannot_lead_out_of_the_cache(write):
    kit = write("extends: cpu\nbootstrap: {suite: /a/../b}")
    assert rootfs.key(load_toolchain(str(kit))).startswith("_a_.._b-")
