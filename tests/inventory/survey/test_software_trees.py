"""Trees that EasyBuild made, and a site's own."""

import os
import shutil
import sys
from pathlib import Path

import pytest

import auditor
from auditor.pipeline.audit import with_baseline
from tests.support import spack, trees
from tests.support.audits import audit, findings, subjects
from tests.support.binaries import (
    CALLER,
    FUNCTION,
    cuda_code,
    library,
    mpich_record,
    named_library,
    run,
)
from tests.support.pages import Page
from tests.support.targets import system_root

EASYCONFIG = """\
easyblock = 'CmdCp'
name = '{name}'
version = '{version}'
homepage = 'https://example.org'
description = 'A test'
toolchain = SYSTEM
sources = ['{name}.tar']
cmds_map = [('.*', 'gcc -O2 -shared -fPIC {name}.c -Wl,-soname,{library} -o {library} {flags}')]
skipsteps = ['sanitycheck']
files_to_copy = [(['{library}'], 'lib')]
"""


@pytest.fixture(scope="module")
def easybuild(tmp_path_factory):
    """Two MPIs for sm_80, with Lua and Tcl modules. Only the second was asked for sm_90."""
    work = tmp_path_factory.mktemp("easybuild")
    kernels = ",".join(map(str, cuda_code(80)[".nv_fatbin"]))
    gpu = f'__attribute__((section(".nv_fatbin"), used)) static const char k[] = {{{kernels}}};\n'
    mpi = mpich_record() + CALLER + gpu
    for name, source in {"hwloc": FUNCTION, "CUDA": FUNCTION, "MPICH": mpi}.items():
        (work / f"{name}.c").write_text(source)
        run("tar", "-cf", f"{name}.tar", f"{name}.c", cwd=work)

    def install(name, version, library, *options, flags="", more=""):
        file = work / f"{name}-{version}.eb"
        fields = {"name": name, "version": version, "library": library, "flags": flags}
        file.write_text(EASYCONFIG.format(**fields) + more)
        options += ("--allow-use-as-root-and-accept-consequences", "--disable-rpath")
        options += (f"--prefix={work}/tree", f"--sourcepath={work}", f"--tmpdir={work}/tmp")
        lmod = "/usr/share/lmod/lmod/libexec/lmod"
        variables = {"PATH": os.environ["PATH"], "HOME": str(work), "LMOD_CMD": lmod}
        run(sys.executable, "-m", "easybuild.main", file, *options, env=variables, cwd=work)

    install("hwloc", "2.9", "libhwloc.so")
    install("CUDA", "12.8", "libtoolkit.so")
    more = "dependencies = [('hwloc', '2.9'), ('CUDA', '12.8')]\n"
    more += "cuda_compute_capabilities = ['8.0']\n"
    install("MPICH", "4.1.1", "libmpi.so.12", flags="-lhwloc", more=more)
    options = ("--module-syntax=Tcl", "--cuda-compute-capabilities=8.0,9.0")
    install("MPICH", "4.2.1", "libmpi.so.12", *options, flags="-lhwloc", more=more)
    return work / "tree"


def by_label(result):
    return {install.label: install for install in result.installs}


@pytest.mark.parametrize("layout", ["whole", "software", "moved", "no modules", "one prefix"])
def test_easybuilds_tree_gives_dependencies_and_gpus(layout, easybuild, tmp_path):
    root = easybuild
    if layout in ("moved", "no modules"):
        root = Path(shutil.copytree(easybuild, tmp_path / "copy", symlinks=True))
    if layout == "no modules":
        shutil.rmtree(root / "modules")
    targets = [system_root(tmp_path / "node")]
    if layout == "one prefix":
        results = [auditor.audit(p, targets=targets) for p in sorted(root.glob("software/MPICH/*"))]
    else:
        result = auditor.audit(root / "software" if layout == "software" else root, targets=targets)
        assert list(by_label(result)) == ["MPICH/4.1.1", "MPICH/4.2.1"]
        assert [(s.spec[:16], s.is_a_gap) for s in result.unaudited] == [
            ("2 other installs", False)
        ]
        results = result.installs
    assert [install.verdict for install in results] == ["pass", "fail"]
    assert [(f.rule, f.subject) for f in results[1].findings if f.severity != "note"] == [
        ("gpu-arch-missing", "sm_90")
    ]
    for install in results:
        assert "../../hwloc/2.9/lib/libhwloc.so" in {file.path for file in install.files}


def test_a_copy_of_a_tree_has_its_own_modules(easybuild, tmp_path):
    root = Path(shutil.copytree(easybuild, tmp_path / "copy", symlinks=True))
    with (root / "modules/all/MPICH/4.1.1.lua").open("a") as module:
        module.write('\nload("gone/1")\n')
    assert subjects(audit(root), "dependency-missing") == ["module gone/1"]


def test_an_install_that_has_lost_its_module_is_reported(easybuild, tmp_path):
    root = Path(shutil.copytree(easybuild, tmp_path / "copy", symlinks=True))
    # EasyBuild's links for each class of module still lead to the original tree.
    for file in root.glob("modules/*/MPICH/4.1.1.lua"):
        file.unlink()
    faults = [subjects(install, "dependency-missing") for install in audit(root).installs]
    assert faults == [["a module file"], []]


def test_a_damaged_easyconfig_is_not_a_pass(easybuild, tmp_path):
    root = Path(shutil.copytree(easybuild, tmp_path / "copy", symlinks=True))
    next(root.glob("software/MPICH/4.1.1/easybuild/reprod/*.eb")).write_text("name = (")
    assert [install.verdict for install in audit(root).installs] == ["incomplete", "fail"]


@pytest.fixture
def site_tree(tmp_path):
    root = tmp_path / "sw"
    trees.mpi_with_hwloc(root)
    trees.lua_module(root / "modulefiles/hwloc/2.9.lua", root / "hwloc/2.9")
    trees.lua_module(root / "modulefiles/mpich/4.1.1.lua", root / "mpich/4.1.1", "hwloc")
    return root


def test_a_module_that_forgets_a_dependency_fails_on_a_target(site_tree, tmp_path):
    targets = [system_root(tmp_path / "node")]
    assert auditor.audit(site_tree, targets=targets).verdict == "pass"
    trees.lua_module(site_tree / "modulefiles/mpich/4.1.1.lua", site_tree / "mpich/4.1.1")
    result = auditor.audit(site_tree, targets=targets)
    assert (result.verdict, result.findings[0].subject) == ("fail", "libhwloc.so.15")


def test_a_wrapper_may_name_a_dependencys_files(site_tree, write, tmp_path):
    (site_tree / "hwloc/2.9/include").mkdir()
    (site_tree / "hwloc/2.9/lib/libhwloc.so").symlink_to("libhwloc.so.15")
    text = f"Name: x\nVersion: 1\nCflags: -I{site_tree}/hwloc/2.9/include\nLibs: -lhwloc\n"
    write(text, "sw/mpich/4.1.1/lib/pkgconfig/mpich.pc")
    targets = [system_root(tmp_path / "node")]
    assert not [f for f in auditor.audit(site_tree, targets=targets).findings if "wrap" in f.rule]
    (site_tree / "hwloc/2.9/include").rmdir()
    (site_tree / "hwloc/2.9/lib/libhwloc.so").unlink()
    rules = {finding.rule for finding in auditor.audit(site_tree, targets=targets).findings}
    assert rules >= {"wrapper-library-missing", "wrapper-directory-missing"}


def test_a_module_that_is_not_there_is_reported(site_tree):
    assert not subjects(audit(site_tree), "dependency-missing")
    trees.lua_module(
        site_tree / "modulefiles/mpich/4.1.1.lua", site_tree / "mpich/4.1.1", "hwloc/3"
    )
    assert subjects(audit(site_tree), "dependency-missing") == ["module hwloc/3"]


@pytest.mark.parametrize("path", ["sw", "sw/mpich/4.1.1"])
def test_modules_may_be_elsewhere(path, site_tree, mpiaudit, tmp_path):
    (tmp_path / "etc/deep").mkdir(parents=True)
    (site_tree / "modulefiles").rename(tmp_path / "etc/deep/site")
    document = mpiaudit("audit", path, "--modules=etc/deep/site", "--json=-").json
    install = (document["installs"] or [document])[0]
    assert [package["name"] for package in install["packages"]] == ["hwloc"]


def test_a_tree_with_no_records_has_every_prefix_audited(tmp_path):
    for version in "4.1.1", "4.2.0":
        trees.mpi_prefix(tmp_path / "sw/mpich" / version, version=version)
    (tmp_path / "sw/mpich/default").symlink_to("4.2.0")
    named_library(tmp_path / "sw/nccl/lib/libnccl.so.2", "-Wl,-rpath,/build/nccl")
    result = audit(tmp_path / "sw")
    verdicts = {label: install.verdict for label, install in by_label(result).items()}
    assert verdicts == {"mpich/4.1.1": "pass", "mpich/4.2.0": "pass", "nccl": "fail"}
    assert [f.path for f in findings(result, "rpath-build-dir")] == ["nccl/lib/libnccl.so.2"]


def test_code_outside_every_prefix_is_never_left_out(tmp_path):
    for name in "a", "b":
        trees.mpi_prefix(tmp_path / "sw" / name)
    library(tmp_path / "sw/tools/helper", "-Wl,-rpath,/build/x")
    result = audit(tmp_path / "sw")
    assert (result.installs, subjects(result, "rpath-build-dir")) == ([], ["/build/x"])


def test_the_overview_compares_the_installs(mpiaudit, tmp_path):
    trees.mpi_prefix(tmp_path / "sw/gpu", sections=cuda_code(90))
    trees.mpi_prefix(tmp_path / "sw/debug", "-g")
    (trees.mpi_prefix(tmp_path / "sw/damaged") / "lib/libmpi.so.12").write_bytes(b"\x7fELF")
    outcome = mpiaudit("audit", "sw", "--html=a.html", "--markdown=a.md", "--json=a.json")
    assert outcome.code == 4
    for text in outcome.out, Page(Path("a.html").read_text()).text, Path("a.md").read_text():
        assert all(word in text for word in ("Reclaimable", "H100", "INCOMPLETE", "damaged"))
    in_memory, saved = auditor.audit("sw"), auditor.load_audit("a.json")
    assert (saved.files, saved.findings) == (in_memory.files, in_memory.findings)
    assert saved.as_json() == saved.model_dump_json(indent=1) + "\n" == Path("a.json").read_text()


def test_each_install_is_compared_with_its_own_baseline(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    for root in old, new:
        trees.mpi_prefix(root / "small")
        trees.mpi_prefix(root / "large", source="char big[3000000] = {1};")
    assert auditor.audit(new, baseline=old).verdict == "pass"
    trees.mpi_prefix(new / "small", source="char big[3000000] = {1};")
    result = auditor.audit(new, baseline=old)
    assert [f.path for f in findings(result, "size-regression")] == ["small/lib/libmpi.so.12"]


def test_an_older_version_is_not_compared_with_a_newer_one(tmp_path):
    for root in "old", "new":
        for version in "4.2.1", "4.3.0":
            trees.mpi_prefix(tmp_path / root / version, version=version, source="int MPI_New;")
    for version in "4.1.1", "4.3.1":
        trees.mpi_prefix(tmp_path / "new" / version, version=version)
    result = auditor.audit(tmp_path / "new", baseline=tmp_path / "old")
    assert [f.path for f in findings(result, "abi-break")] == ["4.3.1/lib/libmpi.so.12"]


def test_no_mpi_of_a_tree_is_passed_over(site_tree, write):
    named_library(site_tree / "gcc/12/lib64/libgcc_s.so.1")
    for name in "gcc/12/mpich/4.2", "modules/mpich/4.3":
        trees.mpi_prefix(site_tree / name)
    write("", "sw/mpich/lost/include/mpi.h")
    (site_tree / "mpich/lost/lib").mkdir()
    result = audit(site_tree)
    assert set(by_label(result)) == {"mpich/4.1.1", "gcc/12/mpich/4.2", "modules/mpich/4.3"}
    assert [skipped.spec for skipped in result.unaudited if skipped.is_a_gap] == ["mpich/lost"]


def test_an_install_that_is_gone_since_the_baseline_is_no_pass(tmp_path):
    for name in "old/a", "old/b", "old/c", "new/a", "new/b":
        trees.mpi_prefix(tmp_path / name)
    result = auditor.audit(tmp_path / "new", baseline=tmp_path / "old")
    assert (result.verdict, [skipped.spec for skipped in result.unaudited]) == ("incomplete", ["c"])
    assert with_baseline(result, audit(tmp_path / "new"), "accepted").verdict == "pass"


def test_a_damaged_easyconfig_may_hide_an_mpi(site_tree, write):
    write("name = (", "sw/impi/2021/easybuild/impi-2021.eb")
    result = audit(site_tree)
    assert result.verdict == "incomplete"
    assert [skipped.spec for skipped in result.unaudited if skipped.is_a_gap] == ["impi/2021"]


@pytest.mark.parametrize("kind", ["tree", "conda", "cache"])
def test_an_unreadable_directory_may_hide_an_mpi(kind, site_tree, tmp_path, monkeypatch):
    named_library(site_tree / "gcc/12/lib/libgcc_s.so.1")
    base = trees.conda_install(tmp_path / "base", "mpich", trees.mpi_prefix(tmp_path / "mpi"))
    store, spec = spack.Store(tmp_path / "store"), spack.mpich()
    store.mpich(spec)
    trees.push(tmp_path / "mirror", store, spec, 3)
    root, name = {
        "tree": (site_tree, "gcc/12/openmpi"),
        "conda": (base, "envs"),
        "cache": (tmp_path / "mirror", "v3/manifests/spec/openmpi"),
    }[kind]
    (root / name).mkdir()
    assert audit(root).verdict == "pass"
    # Permissions do not stop root, who runs these tests in CI.
    access = os.access
    monkeypatch.setattr(os, "access", lambda path, mode: path != root / name and access(path, mode))
    assert audit(root).verdict == "incomplete"
