import platform

import pytest

from auditor.spec.conda import conda_platform
from auditor.spec.load import load_variant
from auditor.spec.problems import SpecError
from auditor.spec.toolchain import load_toolchain, shipped_toolchains

SHA256 = "ab" * 32
CONDA = "compilers: {gcc: 13}\nconda: {packages: [sysroot_$PLATFORM=2.28, ucx=1.18]%s}\n"


@pytest.fixture
def load(write):
    return lambda text: load_toolchain(str(write(text, "site/toolchain.yaml")))


def lock(*names):
    names = (*names, "patchelf-1%210.18-h0_1")
    urls = (f"https://example.org/c/{conda_platform()}/{name}.conda#{SHA256}" for name in names)
    return "\n".join(["# a comment", "@EXPLICIT", *urls, ""])


def test_every_shipped_toolchain_knows_its_glibc():
    glibc = {toolchain.name: toolchain.target_glibc for toolchain in shipped_toolchains()}
    assert None not in glibc.values()
    assert [glibc[name] for name in ("cpu", "cuda11.2", "cuda11.2-glibc2.17", "cuda13")] == [
        *("2.36", "2.31", "2.17", "2.28")
    ]


@pytest.mark.parametrize("parent", ["cpu", "rocm6"])
def test_another_image_does_not_inherit_a_glibc(parent, load):
    assert load(f"extends: {parent}\nimage: vendor/tools:1").target_glibc is None
    assert load(f"extends: {parent}\nimage: vendor/tools:1\nglibc: 2.28").target_glibc == "2.28"


def test_another_manager_drops_what_was_debians(load):
    toolchain = load("extends: cpu\nimage: rockylinux:9\nmanager: dnf\npackages: [gcc-c++]")
    assert (toolchain.packages, toolchain.bootstrap) == (["gcc-c++"], None)
    assert set(toolchain.libraries.model_dump().values()) == {None}


def test_a_conda_package_replaces_the_inherited_one_of_its_name(load):
    packages = load("extends: cuda12.9\nconda: {packages: ['ucx >=1.19', pmix]}").conda.packages
    assert [spec for spec in packages if spec.startswith(("ucx", "pmix"))] == ["ucx >=1.19", "pmix"]


def test_nothing_is_fixed_to_one_machine(monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "ppc64le")
    assert load_toolchain("cpu").libraries.pmix == "/usr/lib/powerpc64le-linux-gnu/pmix2"
    assert "sysroot_linux-ppc64le=2.28" in load_toolchain("cuda12.9").conda.packages


@pytest.mark.parametrize(
    ("compilers", "expected"),
    [
        ("{gcc: 12, cc: gcc-12}", ("gcc", "g++", "12")),
        ("{gcc: 12, cc: clang-16, cxx: clang++-16}", ("clang", "clang++-16", None)),
        ("{family: oneapi, version: 2024.1, fc: ifx}", ("oneapi", "icpx", "2024.1")),
        ("{cc: /opt/nvidia/bin/nvc, version: 24.7}", ("nvhpc", "nvc++", "24.7")),
    ],
)
def test_the_family_and_its_programs_follow_from_each_other(compilers, expected, load):
    found = load(f"image: a\ncompilers: {compilers}").compilers
    assert (found.family, found.cxx, found.release) == expected


def test_mounts_are_a_list_or_a_mapping_from_the_files_directory(load, tmp_path):
    assert load("extends: cpu\nmounts: [/sw/ucx/]").mounts == {"/sw/ucx": "/sw/ucx"}
    assert load("extends: cpu\nmounts: {/sw/ucx: u}").mounts == {"/sw/ucx": f"{tmp_path}/site/u"}


def test_a_lock_decides_the_glibc_and_is_read_as_people_save_it(load, write):
    text = lock(f"sysroot_{conda_platform()}-2.17-h0_1", "make-4.4-h0_1")
    write(b"\xef\xbb\xbf" + text.replace("\n", " \r\n").encode(), "site/a.lock")
    toolchain = load("compilers: {gcc: 13}\nconda: {lock: a.lock}")
    assert (toolchain.target_glibc, toolchain.conda.locked[1].name) == ("2.17", "make")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (lock(f"sysroot_{conda_platform()}-2.28-h0_1", "ucx-1.14.1-h0_1"), "has no ucx=1.18"),
        (lock("ucx-1.18.0-h0_1").replace(conda_platform(), "osx-64"), "is for osx-64"),
        (lock("ucx-1.18.0-h0_1").replace(SHA256, "ab" * 16), "line 3 is not"),
        (lock("ucx-1..18-h0_1"), "cannot read the lock"),
        (
            lock(f"sysroot_{conda_platform()}-2.28-h0_1", "ucx-1.18.0-h0_1").replace(
                "patchelf", "a"
            ),
            "has no patchelf",
        ),
        ("@EXPLICIT\n", "lists no packages"),
        (None, "No such file"),
    ],
)
def test_a_lock_that_cannot_be_trusted_is_refused(text, message, load, write):
    if text:
        write(text, "site/a.lock")
    with pytest.raises(SpecError, match=message):
        load(CONDA % ", lock: a.lock")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("compilers: {gcc: 13}", "image: is required"),
        ("compilers: {gcc: 13}\nconda: {packages: [make]}", "have no sysroot"),
        ("extends: cuda12.9\nconda: {packages: [sysroot_$PLATFORM>=2.17]}", "exact version"),
        (CONDA % "" + "packages: [make]", "need an `image`"),
        ("extends: cpu\nconda: {packages: ['a; reboot']}", "a conda package such as"),
        ("extends: cpu\nrepositories: [crb]", "are for dnf and zypper"),
        ("extends: cpu\nmanager: dnf\nbootstrap: {suite: trixie}", "has no dnf"),
        ("image: a\ncompilers: {cc: clang, fc: gfortran}", "needs the version of gcc"),
        ("extends: cpu\nmounts: [/usr]", "/usr overlaps /usr/bin"),
        ("extends: cpu\nmounts: [/etc/site]", "overlaps /etc"),
        ("extends: cpu\nmounts: [/sw, /sw/ucx]", "/sw overlaps /sw/ucx"),
        ("extends: cuda12.9\nmounts: [/opt/toolchain/x]", "overlaps /opt/toolchain"),
        ("extends: cpu\nenv: {'A B': c}", "a variable name"),
    ],
)
def test_a_mistake_in_a_toolchain_is_named(text, message, load):
    with pytest.raises(SpecError, match=message):
        load(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image: rockylinux:9", "Set manager: dnf"),
        ("image: nvidia/cuda:12.4.1-devel-ubi8", "Set manager: dnf"),
        ("image: registry.example.org/bci/bci-base:15.6", "Set manager: zypper"),
        ("image: rhel.example.org/debian:12", None),
        ("image: rocky/debian-tools\nmanager: apt", None),
        ("conda: {packages: [gcc_impl_$PLATFORM=12]}", None),
        ("conda: {packages: [gcc_impl_$PLATFORM=14]}", 'Set compilers.gcc: "14"'),
        (
            "conda: {packages: [cuda-version=13.0]}\ncuda: {version: 12.9, prefix: /a}",
            "cuda.version",
        ),
        ("mounts: [/sw/absent]", "mounts /sw/absent, which is not a directory"),
        ("mounts: {/opt: .}", "has /opt read-only"),
    ],
)
def test_a_toolchain_that_cannot_be_made_is_refused_for_a_build(text, message, write):
    setting = f"toolchain={write(f'extends: cpu{chr(10)}{text}', 'site.yaml')}"
    if message:
        with pytest.raises(SpecError, match=message):
            load_variant("cpu-ucx", [setting], for_build=True)
    else:
        assert load_variant("cpu-ucx", [setting], for_build=True).name == "cpu-ucx"


def test_mounts_replace_inherited_ones_and_default_to_the_same_path(load, write):
    write("extends: cpu\nmounts: [/sw/a]", "site/parent.yaml")
    assert load("extends: parent.yaml\nmounts: []").mounts == {}
    assert load("extends: parent.yaml\nmounts:\n  /sw/b:").mounts == {"/sw/b": "/sw/b"}


def test_a_malformed_spec_beside_a_lock_is_named(load, write):
    write(lock("ucx-1.18.0-h0_1"), "site/a.lock")
    with pytest.raises(SpecError, match="'ucx=>1' is not a conda package"):
        load("extends: cpu\nconda: {packages: [ucx=>1], lock: a.lock}")
