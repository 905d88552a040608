import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from auditor.core.model.audit import Audit
from tests.support.audits import audit
from tests.support.binaries import library, named_library
from tests.support.pages import Page
from tests.support.spack import Store, lockfile, mpich, node


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A store with a good MPICH, a faulty one, and a package that is not an MPI."""
    monkeypatch.delenv("SPACK_ROOT", raising=False)
    store = Store(tmp_path / "spack/opt/spack")
    yaksa = node("yaksa", "0.3")
    engine = store.library(yaksa, "libyaksa.so.0")
    store.library(node("zlib", "1.3"), "libz.so.1", "-Wl,-z,execstack")
    good, faulty = mpich(yaksa), mpich(yaksa, version="4.2.3")
    store.mpich(good, engine)
    store.mpich(faulty, engine, "-Wl,-z,execstack", version="4.2.3")
    return SimpleNamespace(store=store, good=good, faulty=faulty)


def verdicts(result):
    return {install.identity.version: install.verdict for install in result.installs}


@pytest.mark.parametrize("part", ["spack", "spack/opt/spack", "spack/opt/spack/linux-x86_64"])
def test_every_mpi_of_a_store_is_audited(part, site, tmp_path):
    result = audit(tmp_path / part)
    assert (result.verdict, verdicts(result)) == ("fail", {"4.1.1": "pass", "4.2.3": "fail"})
    (error,) = (finding for finding in result.findings if finding.severity == "error")
    assert tmp_path / part / error.path == site.store.prefix(site.faulty) / "lib/libmpi.so.12.0.0"
    assert sum(file.name.startswith("libyaksa") for file in result.files) == 1
    assert Audit.model_validate_json(result.as_json()) == result


def test_a_padded_store_and_a_sites_own_mpi_are_found(tmp_path):
    store = Store(tmp_path.joinpath("store", *["__spack_path_placeholder__"] * 9, "__spack_pa"))
    prefix = store.mpich(node("site-mpi", "1.0"))
    (prefix / "include").mkdir()
    (prefix / "include/mpi.h").touch()
    assert verdicts(audit(tmp_path / "store")) == {"4.1.1": "pass"}


def test_the_screen_and_the_page_show_each_install(site, mpiaudit, tmp_path):
    outcome = mpiaudit("audit", site.store.root, "--html", "page.html")
    assert outcome.code == 1
    assert re.search(rf"PASS +mpich@4.1.1 /{site.good['hash'][:7]}", outcome.out)
    assert "error exec-stack" in outcome.out
    page = (tmp_path / "page.html").read_text()
    ids = re.findall(' id="(.*?)"', page)
    assert len(ids) == len(set(ids))
    assert {"install1-top", "install2-top"} <= set(re.findall('href="#(.*?)"', page)) <= set(ids)


def environment(directory, *roots, settings=""):
    directory.mkdir(parents=True)
    (directory / "spack.yaml").write_text(f"spack:\n  specs: [mpich]\n  {settings}\n")
    (directory / "spack.lock").write_text(json.dumps(lockfile(*roots)))
    return directory


@pytest.mark.parametrize("source", ["option", "variable", "place", "config", "include", "view"])
def test_an_environment_has_only_its_own_mpis(source, site, tmp_path, monkeypatch):
    place = "spack/var/spack/environments/e" if source == "place" else "e"
    config = "config: {install_tree: {root: $env/../spack/opt/spack}}" if source == "config" else ""
    directory = environment(tmp_path / place, node("hdf5", "1.14", site.good), settings=config)
    if source == "include":
        (directory / "spack.yaml").write_text("spack: {include: [config.yaml]}")
        (directory / "config.yaml").write_text("config: {install_tree: ../spack/opt/spack}")
    if source == "variable":
        monkeypatch.setenv("SPACK_ROOT", str(tmp_path / "spack"))
    if source == "view":
        (record := directory / ".spack-env/view/.spack/mpich").mkdir(parents=True)
        (record / "spec.json").symlink_to(site.store.prefix(site.good) / ".spack/spec.json")
        assert verdicts(audit(directory / ".spack-env/view")) == {"4.1.1": "pass"}
    store = site.store.root if source == "option" else None
    for path in (directory, directory / "spack.lock"):
        assert verdicts(audit(path, spack_store=store)) == {"4.1.1": "pass"}


def test_an_mpi_that_is_not_installed_is_incomplete(site, tmp_path, mpiaudit):
    directory = environment(tmp_path / "e", site.good, site.faulty)
    shutil.rmtree(site.store.prefix(site.faulty))
    outcome = mpiaudit("audit", directory, "--spack-store", site.store.root)
    assert outcome.code == 4
    assert "Not audited: mpich@4.2.3 is not installed" in outcome.out


def test_an_external_mpi_is_named(site, tmp_path):
    external = node("openmpi", "4.1.4") | {"external": {"path": "/usr"}}
    result = audit(environment(tmp_path / "e", site.good, external), spack_store=site.store.root)
    assert (result.verdict, [item.spec for item in result.unaudited]) == ("pass", ["openmpi@4.1.4"])


def test_mistakes_are_named(site, tmp_path, mpiaudit):
    def usage_error(*arguments):
        outcome = mpiaudit("audit", *arguments)
        assert outcome.code == 2
        return outcome.err

    directory = environment(tmp_path / "e", site.good)
    assert "--spack-store" in usage_error(directory)
    (directory / "spack.lock").write_text(json.dumps(lockfile(node("zlib", "1.3"))))
    assert "names no MPI" in usage_error(directory)
    (directory / "spack.lock").unlink()
    assert "has no spack.lock" in usage_error(directory)
    assert "no package that Spack installed" in usage_error(Store(tmp_path / "empty").root)
    assert "for one install" in usage_error(site.store.root, "--prefix", "/opt")
    assert "for one install" in usage_error(site.store.root, "--suggest", "slim.yaml")


def test_a_prefix_that_is_unreadable_is_incomplete(site):
    licensed = site.store.prefix(node("vasp", "6.4"))
    locked = [site.store.prefix(site.faulty), licensed]
    # Root can read everything, unless it drops these capabilities.
    caps = "-dac_override,-dac_read_search"
    setpriv = [] if os.geteuid() else ["setpriv", f"--bounding-set={caps}", f"--inh-caps={caps}"]
    command = [Path(sys.executable).with_name("mpiaudit"), "audit", site.store.root, "--json", "-"]
    for prefix in locked:
        prefix.chmod(0)
    done = subprocess.run([*setpriv, *command], capture_output=True, check=False)
    for prefix in locked:
        prefix.chmod(0o755)
    assert done.returncode == 4
    assert [item["spec"] for item in json.loads(done.stdout)["unaudited"]] == [str(locked[0])]


def test_an_empty_prefix_does_not_stop_the_others(site):
    site.store.prefix(empty := node("mpt", "2.25"))
    result = audit(site.store.root)
    assert len(result.installs) == 2
    assert [item.spec for item in result.unaudited] == [f"mpt@2.25 /{empty['hash'][:7]}"]


def test_a_stores_directory_may_be_a_link(site, tmp_path):
    directory = site.store.root / "linux-x86_64"
    directory.symlink_to(directory.rename(tmp_path / "disk2"))
    (site.store.root / "loop").symlink_to(".")
    assert len(audit(site.store.root).installs) == 2


@pytest.mark.parametrize("beside", ["prefixes", "manifest"])
def test_a_directory_with_libraries_of_its_own_is_not_a_store(beside, site, tmp_path):
    named_library(tmp_path / "dist/usr/lib/libmpi.so.12")
    if beside == "prefixes":
        for spec in (site.good, site.faulty):
            shutil.copytree(site.store.prefix(spec), tmp_path / "dist" / spec["hash"])
    else:
        (tmp_path / "dist/spack.yaml").write_text("spack: {specs: [mpich]}")
    result = audit(tmp_path / "dist")
    assert "usr/lib/libmpi.so.12" in [file.path for file in result.files]


def test_a_store_with_one_mpi_takes_a_baseline_and_keeps_its_shape(site, mpiaudit, tmp_path):
    several = mpiaudit("audit", site.store.root, "--baseline", site.store.prefix(site.good))
    assert (several.code, "cannot compare one install with" in several.err) == (2, True)
    named_library(tmp_path / "old/libmpi.so.12", source="void MPI_Gone(void) {}")
    store = Store(tmp_path / "other")
    prefix = store.mpich(mpich())
    library(prefix / "lib/libmpi.so.12.0.0", "-Wl,-soname,libmpi.so.12")
    result = mpiaudit("audit", store.root, "--baseline", "old", "--json=-").json
    for document, root in ((result, store.root), (*result["installs"], prefix)):
        (lost,) = (f for f in document["findings"] if f["rule"] == "abi-break")
        assert (document["verdict"], (root / lost["path"]).is_file()) == ("fail", True)


def test_small_increases_add_up_in_a_store_with_a_renewed_baseline(mpiaudit, tmp_path):
    store, codes = Store(tmp_path / "store"), []
    libmpl = store.mpich(mpich()) / "lib/libmpl.so"
    for step, size in enumerate((20_000_000, 21_800_000, 23_700_000)):
        library(libmpl, source=f"const char table[{size}] = {{1}};")
        baseline = ["--baseline=last.json"] if step else []
        outcome = mpiaudit("audit", store.root, *baseline, "--json=last.json")
        codes.append((outcome.code, "size-regression" in outcome.out))
    assert codes == [(0, False), (0, False), (1, True)]


def test_an_expired_waiver_that_fails_a_store_is_shown(site, mpiaudit, write, tmp_path):
    shutil.rmtree(site.store.prefix(site.faulty))
    entry = "rule: exec-stack, path: a, subject: b, reason: r, owner: me, expires: 2020-01-01"
    waivers = write(f"waivers: [{{{entry}}}]")
    outcome = mpiaudit("audit", site.store.root, "--waivers", waivers, "--html", "page.html")
    page = Page((tmp_path / "page.html").read_text()).text
    assert (outcome.code, "error waiver-expired" in outcome.out) == (1, True)
    assert "Do not ship until the waivers are fixed." in page
    assert "2020-01-01" in page


def test_an_install_that_fails_by_a_note_is_shown_in_full(site, mpiaudit):
    (site.store.prefix(site.good) / "lib/libgone.so").symlink_to("nowhere")
    assert "dangling-symlink" not in mpiaudit("audit", site.store.root).out
    assert "dangling-symlink" in mpiaudit("audit", site.store.root, "--fail-on", "note").out
