import hashlib
import json
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml

from auditor.core import resources
from auditor.core.model.audit import Audit
from auditor.rules.registry import RULES, rules_in_scope
from auditor.spec import shipped
from tests.support.binaries import cuda_code, library, run

SHIPPED = shipped.names(resources.VARIANTS)


@pytest.fixture
def libmpi(tmp_path):
    return library(tmp_path / "install/lib/libmpi.so.12", sections=cuda_code(70, 80))


def test_the_audit_document(mpiaudit, libmpi):
    outcome = mpiaudit("audit", "install", "--set", "gpu.archs=sm_80", "--json", "-")
    document = outcome.json
    assert (outcome.code, document["schema"], document["verdict"]) == (0, 1, "pass")
    assert set(document["identity"]) == {
        *("implementation", "version", "device", "configure"),
        *("derivative", "abi", "compilers", "evidence"),
        *("datatype_engine", "yaksa_depth", "max_vcis", "heterogeneous", "embedded"),
    }
    (file,) = document["files"]
    assert file["path"] == "lib/libmpi.so.12"
    assert file["sha256"] == hashlib.sha256(libmpi.read_bytes()).hexdigest()
    assert (
        file["gpu"][1].items()
        >= {"arch": "sm_80", "kind": "cubin", "images": 1, "bytes": 64}.items()
    )
    (finding,) = document["findings"]
    expected = {
        "rule": "gpu-arch-surplus",
        "severity": "warning",
        "subject": "sm_70",
        "waived": False,
    }
    assert finding.items() >= expected.items()
    assert {check["rule"] for check in document["checks"]} == RULES.keys() - rules_in_scope(
        "evidence"
    )
    assert json.loads(Audit.model_validate(document).as_json()) == document
    assert "PASS" in outcome.err


def test_a_single_file_is_listed_by_its_name(mpiaudit, libmpi):
    assert mpiaudit("audit", libmpi, "--json", "-").json["files"][0]["path"] == "libmpi.so.12"


def test_exit_codes(mpiaudit, libmpi, write):
    def code(*arguments):
        return mpiaudit("audit", "install", *arguments).code

    assert code("--set", "gpu.archs=sm_70,sm_80") == 0
    # The library does not record its MPICH version.
    assert code("--variant", "cuda11.2") == 4
    assert code("--variant", "cuda11.8") == 1
    assert code("--set", "gpu.archs=sm_80", "--fail-on", "warning") == 1
    write(libmpi.read_bytes()[:900], "install/lib/libcut.so")
    assert code() == code("--fail-on", "note") == 4
    assert code("--variant", "cpu-ucx") == 1


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["audit", "absent"], "does not exist"),
        (["audit", ""], "a path is empty"),
        (["audit", "notes.txt"], "nothing to audit"),
        (["audit", "install", "--build-log", "absent.log"], "does not exist"),
        (["audit", "install", "--build-log", "install"], "contains no *.log"),
        (["audit", "install", "--profile", "gentoo"], "'generic', 'spack'"),
        (["audit", "install", "--max-unpacked", "much"], "is not a size"),
        (["audit", "install", "--variant", "cuda11"], "Did you mean"),
        (["audit", "install", "--json", "install"], "is a directory"),
        (["audit", "install", "--html", "notes.txt/x"], "is not a directory"),
        (["audit", "install", "--prefix", "opt"], "absolute path"),
        (["audit", "install", "--prefix", "/\udcff", "--json", "-"], "is not UTF-8"),
        (["waivers", "write", "install", "--owner=M\udcfcller", "--reason=r"], "is not UTF-8"),
        (["signoff", "approve", ".", "--checklist=release", "--by=M\udcfcller"], "is not UTF-8"),
        (["build", "--variant", "notes.txt"], "names no toolchain"),
        (["build", "--variant", "cpu-ucx", "--timeout", "soon"], "not a duration"),
        (["rules", "exec-stak"], "Did you mean exec-stack?"),
    ],
)
def test_bad_usage_exits_2_with_the_cause(arguments, words, mpiaudit, libmpi, write):
    write("name: notes\n", "notes.txt")
    outcome = mpiaudit(*arguments)
    assert (outcome.code, outcome.out) == (2, "")
    assert words in outcome.err


@pytest.mark.parametrize("name", SHIPPED)
def test_a_dry_run_prints_a_script_and_touches_nothing(name, mpiaudit, tmp_path, monkeypatch):
    monkeypatch.setenv("MPIAUDIT_CACHE", str(tmp_path / "cache"))
    outcome = mpiaudit("build", "--variant", name, "--dry-run")
    # The tests use bubblewrap, which cannot run a vendor's image.
    assert outcome.code == (3 if name in ("rocm5.4.3", "rocm6") else 0)
    assert "# Toolchain " in outcome.out
    assert "./configure --prefix=/opt/mpich" in outcome.out
    assert not list(tmp_path.iterdir())
    run("sh", "-n", input=outcome.out)


def test_variants_list_show_and_schema_agree(mpiaudit):
    listing = mpiaudit("variants", "list").out
    schema = mpiaudit("variants", "schema").json
    for name in SHIPPED:
        assert f"\n{name} " in listing
        jsonschema.validate(
            yaml.safe_load((resources.VARIANTS / f"{name}.yaml").read_text()), schema
        )
        jsonschema.validate(yaml.safe_load(mpiaudit("variants", "show", name).out), schema)
    jsonschema.validate({"mpich": {"source": "x.tgz"}, "policy": {"max_file_size": "1 GB"}}, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"gpu": {"backend": "metal"}}, schema)


def test_validate_checks_every_file(mpiaudit, write):
    write("name: a\ngpus: {}\n", "a.yaml")
    write("scale: {nodes: 0}\n", "b.yaml")
    outcome = mpiaudit("variants", "validate", "a.yaml", "cpu-ucx", "b.yaml")
    assert (outcome.code, outcome.out) == (2, "cpu-ucx: valid\n")
    assert outcome.err.startswith(
        "a.yaml:2: gpus: is not a known key\n    Did you mean gpu?\nb.yaml:1: "
    )


def test_no_command_summary_is_truncated(mpiaudit):
    for group in ([], ["cache"], ["history"], ["signoff"], ["variants"], ["waivers"]):
        summaries = mpiaudit(*group, "--help").out.partition("Commands:")[2]
        assert summaries
        assert "..." not in summaries


def test_every_rule_explains_itself(mpiaudit):
    listing = mpiaudit("rules").out
    for rule in RULES.values():
        assert rule.id in listing
        assert rule.explanation
        assert rule.explanation in " ".join(mpiaudit("rules", rule.id).out.split())


def test_output_is_utf_8_in_any_locale(write):
    command = [Path(sys.executable).with_name("mpiaudit"), "variants", "show"]
    shown = run(
        "env", "PYTHONIOENCODING=ascii", *command, write("description: Café"), encoding="utf-8"
    )
    assert "Café" in shown


def test_measuring_a_run_whose_toolchain_is_gone_is_bad_usage(mpiaudit, libmpi, write):
    saved = mpiaudit("audit", "install", "--json", "-").json
    write(json.dumps(saved | {"variant": {"toolchain": "/site/gone.yaml"}}), "audit.json")
    outcome = mpiaudit("measure", ".")
    assert outcome.code == 2
    assert outcome.err == "mpiaudit: '/site/gone.yaml' is neither a shipped name nor a file\n"
