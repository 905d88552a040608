"""Nightlies and sign-offs of packages, images, prefixes and trees. None needs a container."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support import packages, spack, trees
from tests.support.binaries import cuda_code, named_library, run
from tests.support.pages import reached_from
from tests.support.targets import image_archive, system_root
from tests.support.waivers import waiver, waiver_file

BIG = "char big[3000000] = {1};"
APPROVE = ("signoff", "approve", "--checklist=release.yaml", "--by=release@example.org")


def unmet(outcome):
    return {
        i["name"]: i["status"]
        for i in outcome.json["items"]
        if i["status"] not in ("passed", "waived")
    }


@pytest.fixture
def make(tmp_path):
    """Make, or make again with other code, an install of one kind. Return its relative path."""

    def make_install(kind, source=""):
        if kind == "tree":
            trees.mpi_prefix(tmp_path / "sw/mpich/4.2.0", version="4.2.0")
            trees.mpi_prefix(tmp_path / "sw/mpich/4.1.1", source=source)
            return "sw"
        prefix = trees.mpi_prefix(tmp_path / "mpi", source=source)
        if kind in ("image", "oci"):
            shutil.rmtree(tmp_path / "root", ignore_errors=True)
            layer = {".": system_root(tmp_path / "root"), str(prefix)[1:]: prefix}
            image_archive(tmp_path / "image.tar", layer)
            run("tar", "-xf", tmp_path / "image.tar", f"--one-top-level={tmp_path}/oci")
        if kind == "package":
            return packages.conda(prefix).name
        return {
            "prefix": "mpi",
            "image": "image.tar",
            "oci": "oci",
            "file": "mpi/lib/libmpi.so.12",
        }[kind]

    return make_install


KINDS = ["package", "prefix", "file", "tree", "image", "oci"]


@pytest.mark.parametrize("kind", KINDS)
def test_the_record_binds_the_bytes(kind, make, write, mpiaudit):
    write(f"variants: {{site: {{install: {make(kind)}}}}}", "release.yaml")
    assert mpiaudit(*APPROVE, "--record=out/signoff.json", "--html=out/a.html").code == 0
    assert mpiaudit("signoff", "verify", "out/signoff.json").code == 0
    make(kind, "int changed;")
    outcome = mpiaudit("signoff", "verify", "out/signoff.json", "--json=-")
    name = "site/mpich/4.1.1" if kind == "tree" else "site"
    assert (outcome.code, unmet(outcome)) == (1, {f"{name}: as approved": "failed"})


@pytest.mark.parametrize("kind", ["package", "prefix", "tree", "image"])
def test_a_nightly_watches_an_install(kind, make, write, mpiaudit, tmp_path):
    write(f"matrix: {{include: [{{name: site, install: ../{make(kind)}}}]}}", "ci/watch.yaml")

    def night(name):
        outcome = mpiaudit(
            "matrix", "ci/watch.yaml", f"--night={name}", "--engine=docker", "--json=-"
        )
        return outcome.json["cells"][0]

    assert night(1)["verdict"] == "pass"
    make(kind, BIG)
    for name in 2, 3:
        cell = night(name)
        assert (cell["verdict"], cell["regressed"], cell["baseline"]["night"]) == (
            "fail",
            True,
            "1",
        )
    make(kind)
    assert night(3)["verdict"] == "pass"
    site = tmp_path / "mpiaudit-out/watch/site"
    assert site / "nights/2/site/changes.html" in reached_from(site / "index.html")


def test_a_missing_install_fails_only_its_cell(make, write, mpiaudit):
    write(f"matrix: {{install: [{make('package')}, gone.conda]}}", "watch.yaml")
    cells = mpiaudit("matrix", "watch.yaml", "--json=-").json["cells"]
    assert [(c["cell"], c["verdict"]) for c in cells] == [("mpi-1.0-0", "pass"), ("gone", "error")]
    assert "can be measured" in mpiaudit("matrix", "watch.yaml", "--measure").err


def test_a_package_goes_from_a_nightly_to_a_signed_release(make, write, mpiaudit, tmp_path):
    write(f"matrix: {{include: [{{name: conda, install: {make('package')}}}]}}", "watch.yaml")
    write("variants: [conda]\nrules: [rpath-build-dir]", "release.yaml")
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "key")
    write(f"release@example.org {(tmp_path / 'key.pub').read_text()}", "signers")
    assert mpiaudit("matrix", "watch.yaml").code == 0
    approved = Path("mpi-1.0-0.conda").read_bytes()
    make("package", "int changed;")
    assert unmet(mpiaudit(*APPROVE, "mpiaudit-out/watch", "--json=-")) == {
        "conda: unchanged since its audit": "failed"
    }
    write(approved, "mpi-1.0-0.conda")
    assert mpiaudit(*APPROVE, "mpiaudit-out/watch", "--key=key", "--sbom=sbom.json").code == 0
    verify = ("signoff", "verify", "--allowed-signers=signers")
    assert mpiaudit(*verify).code == 0
    assert mpiaudit(*verify, f"--install=conda={write(approved, 'download.conda')}").code == 0
    assert mpiaudit(*verify, "--install=conda=key").code == 1
    assert json.loads(Path("sbom.json").read_text())["bomFormat"] == "CycloneDX"
    write("{}", "sbom.json")
    assert unmet(mpiaudit(*verify, "--json=-")) == {"Record: sbom.json": "failed"}


def test_dependencies_and_modules_are_bound_too(write, mpiaudit, tmp_path):
    root = tmp_path / "sw"
    trees.mpi_with_hwloc(root)
    trees.lua_module(root / "modules/hwloc/2.9.lua", root / "hwloc/2.9")
    module = trees.lua_module(root / "modules/mpich/4.1.1.lua", root / "mpich/4.1.1", "hwloc")
    write("variants: {site: {install: sw}}", "release.yaml")
    assert mpiaudit(*APPROVE).code == 0
    module.write_text("")
    named_library(root / "hwloc/2.9/lib/libhwloc.so.15", source="int other;")
    (item,) = (
        i
        for i in mpiaudit("signoff", "verify", "--json=-").json["items"]
        if i["status"] == "failed"
    )
    assert "4.1.1.lua has changed" in item["detail"]
    assert "libhwloc.so.15 has changed" in item["detail"]


def test_variants_baselines_targets_and_waivers_apply(write, mpiaudit, tmp_path):
    (trees.mpi_prefix(tmp_path / "old") / "data").touch()
    trees.mpi_with_hwloc(tmp_path / "sw", sections=cuda_code(80))
    (tmp_path / "sw/mpich/4.1.1/data").write_bytes(bytes(3_000_000))
    system_root(tmp_path / "node")
    write("gpu: {archs: [sm_90]}", "site.yaml")
    entry = "{install: sw/mpich/4.1.1, variant: site.yaml, baseline: old, targets: node}"
    write(f"variants: {{site: {entry}}}", "release.yaml")
    check = ("signoff", "check", "--checklist=release.yaml", "--json=-")
    failed = {"site: audit", "site: runs on node", "site: baseline"}
    assert unmet(mpiaudit(*check)) == dict.fromkeys(failed, "failed")
    accepted = waiver("gpu-arch-missing", "lib/libmpi.so", "sm_90", variants=["site"])
    write(waiver_file(accepted), "w.yaml")
    assert unmet(mpiaudit(*check, "--waivers=w.yaml")).keys() == failed - {"site: audit"}


@pytest.mark.parametrize(
    ("variants", "code", "words"),
    [
        ("{site: {install: gone}}", 1, "does not exist"),
        ("{site: {install: [mpi, other]}}", 1, "one of several directories"),
        ("{site: {install: other}}", 1, "no MPI library"),
        ("{site: {install: mpi}, built: }", 2, "name the runs of built"),
        ("{site: {install: mpi, variant: ''}}", 2, "has no value"),
        ("{site: {variant: cpu-ucx}}", 2, "only for an `install`"),
        ("{site: {install: mpi, baseline: mpi}}", 2, "is the run itself"),
    ],
)
def test_what_cannot_be_approved(variants, code, words, make, write, mpiaudit, tmp_path):
    make("prefix")
    named_library(tmp_path / "other/lib/libother.so.1")
    write(f"variants: {variants}", "release.yaml")
    outcome = mpiaudit(*APPROVE)
    assert (outcome.code, words in " ".join((outcome.out + outcome.err).split())) == (code, True)
    assert not Path("signoff.json").exists()


@pytest.mark.parametrize("change", ["link", "new package", "default module", "shadow", "pushed"])
def test_verify_sees_what_users_would_get_instead(change, make, write, mpiaudit, tmp_path):
    root, store, spec = tmp_path / "sw", spack.Store(tmp_path / "store"), spack.mpich()
    trees.mpi_with_hwloc(root)
    module = trees.lua_module(root / "modules/hwloc/2.9.lua", root / "hwloc/2.9")
    module.write_text(f'{module.read_text()}\nprepend_path("LD_LIBRARY_PATH", root .. "/lib64")')
    trees.lua_module(root / "modules/mpich/4.1.1.lua", root / "mpich/4.1.1", "hwloc")
    write(Path(make("package")).read_bytes(), "channel/a.conda")
    Path("latest.conda").symlink_to("channel/a.conda")
    store.mpich(spec)
    trees.push(tmp_path / "mirror", store, spec, 3)
    paths = {"link": "latest.conda", "new package": "channel", "pushed": "mirror"}
    write(f"variants: {{site: {{install: {paths.get(change, 'sw')}}}}}", "release.yaml")
    assert (mpiaudit(*APPROVE).code, mpiaudit("signoff", "verify").code) == (0, 0)

    write(Path(make("package", "int changed;")).read_bytes(), "channel/b.conda")
    Path("latest.conda").unlink()
    Path("latest.conda").symlink_to("channel/b.conda")
    (store.prefix(spec) / "extra").touch()
    trees.push(tmp_path / "mirror", store, spec, 3)
    if change == "shadow":
        named_library(root / "hwloc/2.9/lib64/libhwloc.so.15")
    else:
        trees.lua_module(root / "modules/hwloc/3.0.lua", root / "hwloc/3.0")
    assert unmet(mpiaudit("signoff", "verify", "--json=-")) == {"site: as approved": "failed"}


def test_links_base_environments_and_copies_of_images_are_approved(make, write, mpiaudit, tmp_path):
    Path("current").symlink_to(make("prefix"))
    trees.conda_install(tmp_path / "base", "mpich", tmp_path / "mpi")
    entries = f"a: {{install: current}}, b: {{install: base}}, c: {{install: {make('oci')}}}"
    write(f"variants: {{{entries}}}", "release.yaml")
    write("", "base/pkgs/urls.txt")
    assert (mpiaudit(*APPROVE).code, mpiaudit("signoff", "verify").code) == (0, 0)
    shutil.copytree("oci", "copy")
    assert mpiaudit("signoff", "verify", "--install=c=copy").code == 0
    write("{}", "copy/index.json")
    assert mpiaudit("signoff", "verify", "--install=c=copy").code == 1
