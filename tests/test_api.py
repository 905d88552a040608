import json
import multiprocessing
import subprocess
import sys
from pathlib import Path

import pytest

import auditor
from tests.support.binaries import library, mpich_record
from tests.support.waivers import waiver, waiver_file


@pytest.fixture
def root(tmp_path):
    library(tmp_path / "root/lib/libmpi.so.12", "-Wl,-z,execstack", source=mpich_record())
    return tmp_path / "root"


@pytest.mark.parametrize(
    "as_input", [str, Path, lambda path: [path], lambda path: iter([str(path)])]
)
def test_the_function_and_the_command_give_the_same_audit(as_input, root, mpiaudit, capsys):
    result = auditor.audit(as_input(root), "cpu-ucx", fail_on="warning")
    assert capsys.readouterr() == ("", "")
    printed = mpiaudit("audit", root, "--variant=cpu-ucx", "--fail-on=warning", "--json=-").json
    assert json.loads(auditor.render(result, "json")) | {"created": 0} == printed | {"created": 0}
    assert isinstance(result.findings[0], auditor.Finding)


def test_waivers_and_a_baseline_in_memory(root, write):
    before = auditor.audit(root)
    (error,) = (finding for finding in before.findings if finding.severity == "error")
    waivers = write(waiver_file(waiver(error.rule, error.path, error.subject)))
    assert auditor.audit(root, waivers=waivers, baseline=before).verdict == "pass"
    (root / "data").write_bytes(bytes(2_000_000))
    (root / "lib/libmpi.so.12").write_bytes((root / "lib/libmpi.so.12").read_bytes() * 200)
    after = auditor.audit(root, waivers=waivers, baseline=before)
    assert {f.rule for f in after.findings if not f.waived} >= {"size-regression"}
    deltas = {change.new: change.delta_bytes for change in auditor.diff(before, root).files}
    assert deltas["data"] == 2_000_000


def test_a_saved_audit_opens_as_a_file_or_a_directory(root, write, tmp_path):
    result = auditor.audit(root)
    saved = write(auditor.render(result, "json"), "run/audit.json")
    assert auditor.load_audit(str(saved)) == auditor.load_audit(tmp_path / "run") == result


@pytest.mark.parametrize(
    "overrides",
    [
        {"gpu.archs": ["sm_80"], "mpich.static": True, "description": "a: b # é"},
        ["gpu.archs=[sm_80]", "mpich.static=true", "description='a: b # é'"],
    ],
)
def test_overrides(overrides):
    variant = auditor.load_variant("cuda11.2", overrides)
    assert (variant.gpu.archs, variant.mpich.static) == (["sm_80"], True)
    assert variant.description == "a: b # é"


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda root: auditor.audit([]), auditor.MpiauditError, "no path"),
        (lambda root: auditor.audit(root / "absent"), auditor.MpiauditError, "does not exist"),
        (lambda root: auditor.audit(root, fail_on="all"), auditor.MpiauditError, "'warning'"),
        (lambda root: auditor.audit(root, profile="deb"), auditor.MpiauditError, "'debian'"),
        (lambda root: auditor.render(auditor.audit(root), "pdf"), auditor.MpiauditError, "'html'"),
        (lambda root: auditor.load_variant("cpu-ucx", "gpu.arch=1"), auditor.SpecError, "archs"),
        (lambda root: auditor.absent, AttributeError, "absent"),
    ],
)
def test_mistakes_name_their_cause(call, error, cause, root):
    with pytest.raises(error, match=cause):
        call(root)


def test_an_audit_works_in_a_worker_of_the_callers_pool(root):
    for number in range(70):
        (root / f"{number}.txt").touch()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert len(pool.apply(auditor.audit, [root], {"jobs": 2}).files) == 71


def test_every_public_name_exists_and_is_documented():
    page = (Path(__file__).parents[1] / "docs/reference/python.md").read_text()
    for name in auditor.__all__:
        assert getattr(auditor, name).__name__ == name
        assert f"`{name}`" in page or f"`{name}(" in page


def test_help_loads_no_heavy_library():
    argv = [sys.executable, "-X", "importtime", "-m", "auditor", "--help"]
    imports = subprocess.run(argv, capture_output=True, text=True, check=True).stderr
    loaded = {line.split()[-1] for line in imports.splitlines()}
    assert "typer" in loaded
    assert loaded.isdisjoint({"docker", "elftools", "jinja2", "pydantic", "rich", "yaml"})
