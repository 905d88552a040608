"""Toolchains from conda-forge, and from a small channel in a directory."""

import hashlib
import io
import json
import shutil
import tarfile
from pathlib import Path

import pytest

from auditor.build.toolchains import rootfs
from auditor.spec.conda import conda_platform
from tests.support.binaries import run

DATA = Path(__file__).parents[1] / "data"
SMALL = ("--set=mpich={device: ch3, fortran: false, hwloc: false}",)
TOOLCHAINS = ["small-conda.yaml", "small-conda-over-debian.yaml"]
LEAKS = r"""
mkdir -p /opt/mpich/bin /opt/mpich/lib/pkgconfig; cd /opt/mpich
printf '#! /opt/toolchain/bin/bash\nCC="gcc"\nflags="-g -L/opt/toolchain/lib"\n' > bin/mpicc
echo 'Libs: -Wl,-rpath -Wl,/opt/toolchain/cuda/lib -lmpi' > lib/pkgconfig/a.pc
echo 'Cflags: -I/opt/toolchain -I/opt/toolchain-2' >> lib/pkgconfig/a.pc
echo 'int main() {}' | gcc -xc - -o bin/plain
echo 'int main() {}' | gcc -xc - -o bin/old -Wl,-rpath,/opt/mpich/lib,--disable-new-dtags
""".strip().replace("\n", "; ")


@pytest.fixture
def build_in(build):
    def run_build(toolchain, *arguments, **options):
        return build(f"--set=toolchain={toolchain}", *SMALL, *arguments, **options)

    return run_build


@pytest.mark.parametrize("toolchain", TOOLCHAINS)
def test_an_install_needs_only_the_sysroots_glibc_and_names_no_toolchain(toolchain, build_in, runs):
    outcome = build_in(DATA / toolchain, "--set=policy.glibc=2.17", before=LEAKS)
    assert outcome.code == 0, outcome.err
    packages = outcome.json["provenance"]["toolchain"]["packages"]
    assert packages[f"sysroot_{conda_platform()}"].startswith("2.17 ")
    assert ("make (base)" in packages) == ("debian" in toolchain)
    install = runs / "latest/install"
    assert (install / "bin/mpicc").read_text() == '#!/bin/bash\nCC="gcc"\nflags="-g"\n'
    assert (
        install / "lib/pkgconfig/a.pc"
    ).read_text() == "Libs: -lmpi\nCflags: -I/opt/toolchain-2\n"
    assert "PATH)" not in run("readelf", "-d", install / "bin/plain")
    assert "rpath: [/opt/mpich/lib]" in run("readelf", "-d", install / "bin/old")
    assert "runpath: [/opt/mpich/lib]" in run("readelf", "-d", install / "lib/libmpi.so")
    run(install / "bin/plain")


@pytest.mark.parametrize("text", ['X="/opt/toolchain"', "-Wl,-rpath,/opt/toolchain/lib:/sw/lib"])
def test_a_toolchain_path_that_cannot_be_removed_fails_the_build(text, build_in):
    script = f"mkdir /opt/mpich/bin; echo '{text}' > /opt/mpich/bin/mpicc"
    outcome = build_in(DATA / TOOLCHAINS[0], before=script)
    assert outcome.code == 3
    assert "bin/mpicc names /opt/toolchain" in outcome.err


@pytest.mark.parametrize("toolchain", TOOLCHAINS)
def test_the_probe_runs_on_the_sysroots_glibc(toolchain, build_in, write, source):
    write(
        "#include <gnu/libc-version.h>\n#include <stdio.h>\n"
        'int main() { printf("probe: glibc %s\\n", gnu_get_libc_version()); }\n',
        f"{source.name}/stand-in.c",
    )
    wrapper = "printf '#!/bin/sh\\n$MPICH_CC /opt/mpich/stand-in.c -o probe\\n' > mpicc"
    script = f"{wrapper}; install -D mpicc /opt/mpich/bin/mpicc; cp stand-in.c /opt/mpich"
    build_in(DATA / toolchain, "--measure", before=script)
    saved = json.loads((source.parent / "out/tiny/latest/measurement.json").read_text())
    assert saved["measurements"][0]["glibc"] == "2.17"


class Channel:
    def __init__(self, directory):
        self.directory, self._packages = directory, {}
        self.add("patchelf", "1.0")

    def add(self, name, version, depends=()):
        subdir, file = conda_platform(), f"{name}-{version}-0.tar.bz2"
        index = {"name": name, "version": version, "build": "0", "build_number": 0}
        index |= {"subdir": subdir, "depends": list(depends)}
        script = f"#!/bin/sh\necho {name} {version} ran; exit 1\n"
        members = {"info/index.json": json.dumps(index), "info/files": f"bin/{name}\n"}
        (self.directory / subdir).mkdir(parents=True, exist_ok=True)
        with tarfile.open(path := self.directory / subdir / file, "w:bz2") as tar:
            for member, text in (members | {f"bin/{name}": script}).items():
                info = tarfile.TarInfo(member)
                info.size, info.mode = len(text), 0o755
                tar.addfile(info, io.BytesIO(text.encode()))
        self._packages[file] = index | {"sha256": hashlib.sha256(path.read_bytes()).hexdigest()}
        for directory, packages in ((subdir, self._packages), ("noarch", {})):
            (self.directory / directory).mkdir(exist_ok=True)
            repodata = {"info": {"subdir": directory}, "packages": packages}
            (self.directory / directory / "repodata.json").write_text(json.dumps(repodata))
        return path


@pytest.fixture
def channel(tmp_path, monkeypatch, build, cache):
    """A mirror with small packages, and a cache of toolchains that has only Debian's root."""
    assert build().code == 0
    shared = (cache / "toolchains").resolve()
    (cache / "toolchains").unlink()
    (cache / "toolchains").mkdir()
    for root in shared.glob("bookworm-*/"):
        (cache / "toolchains" / root.name).symlink_to(root)
    monkeypatch.setenv("MPIAUDIT_CONDA_MIRROR", str(tmp_path / "our mirror"))
    return Channel(tmp_path / "our mirror")


def test_the_solved_packages_are_the_key_and_a_lock_repeats_them(
    build_in, channel, write, runs, monkeypatch
):
    # Refreshing the Debian root would take minutes, and hold up every test that shares it.
    open_root = rootfs.open_root
    monkeypatch.setattr(rootfs, "open_root", lambda *arguments: open_root(*arguments[:-1], False))

    def build_with(toolchain, *arguments):
        outcome = build_in(toolchain, *arguments, before="tool || true")
        assert outcome.code == 0, outcome.err
        provenance = outcome.json["provenance"]
        return provenance["toolchain"]["packages"]["tool"], provenance["cached"]

    channel.add("tool", "1.0")
    channel.add("tool", "3.0", ["__glibc >=2.99"])
    write("extends: cpu\nconda: {packages: [tool]}", "site.yaml")
    assert build_with("site.yaml") == ("1.0 0", False)
    assert "\ntool 1.0 ran\n" in (runs / "latest/logs/build.log").read_text()
    lock = shutil.copy(runs / "latest/logs/conda.lock", runs.parents[1] / "site.lock")
    assert "mirror" not in lock.read_text()
    assert build_with("site.yaml", "--refresh-toolchain") == ("1.0 0", True)
    channel.add("tool", "2.0")
    assert build_with("site.yaml") == ("1.0 0", True)
    assert build_with("site.yaml", "--refresh-toolchain") == ("2.0 0", False)
    write("extends: site.yaml\nconda: {lock: site.lock}", "locked.yaml")
    assert build_with("locked.yaml") == ("1.0 0", True)


def test_link_only_packages_come_without_their_dependencies(build_in, channel, write):
    channel.add("runtime", "1.0")
    channel.add("runtime", "2.0")
    channel.add("verbs", "1.0", ["runtime >=2"])
    write("extends: cpu\nconda: {packages: [runtime=1.0, verbs]}", "site.yaml")
    outcome = build_in("site.yaml")
    assert (outcome.code, "cannot solve the conda packages" in outcome.err) == (3, True)
    write("extends: cpu\nconda: {packages: [runtime=1.0], link_only: [verbs]}", "site.yaml")
    packages = build_in("site.yaml").json["provenance"]["toolchain"]["packages"]
    assert (packages["runtime"], packages["verbs"]) == ("1.0 0", "1.0 0")


def test_a_package_with_another_checksum_is_refused(build_in, channel, write, cache):
    wanted, other = channel.add("tool", "1.0"), channel.add("other", "1.0")
    wanted.write_bytes(other.read_bytes())
    write("extends: cpu\nconda: {packages: [tool]}", "site.yaml")
    outcome = build_in("site.yaml")
    assert outcome.code == 3
    assert "tool-1.0-0.tar.bz2" in outcome.err
    assert not list(cache.glob("toolchains/conda-*/"))


def test_the_cuda_that_is_linked_from_the_base_counts_in_the_key(build_in, channel, write):
    channel.add("tool", "1.0")
    for package, header in (("libhwloc-dev", "hwloc.h"), ("libnuma-dev", "numa.h")):
        write(f"extends: cpu\nconda: {{packages: [tool], base_cuda: [{package}]}}", "site.yaml")
        outcome = build_in("site.yaml", before="cp -rL /opt/toolchain/cuda/include /opt/mpich")
        assert not outcome.json["provenance"]["cached"]
        headers = {path.name for path in Path("out/tiny/latest/install/include").iterdir()}
        assert headers & {"hwloc.h", "numa.h", "stdio.h"} == {header}
