import gzip
import shutil

import pytest
import yaml

from auditor.pipeline.audit import audit_install
from tests.support.audits import audit, findings, severe_rules, status, subjects
from tests.support.binaries import cuda_code, named_library
from tests.support.spack import Store, mpich, node, spec_file

ARCH_IGNORED = "spack-arch-ignored"


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


def cuda_install(store, *archs, yaksa_arch="80", version="0.3"):
    yaksa = node("yaksa", version, cuda=True, cuda_arch=[yaksa_arch])
    engine = store.library(yaksa, "libyaksa.so.0", sections=cuda_code(*archs) if archs else None)
    return store.mpich(mpich(yaksa, cuda=True, cuda_arch=["80"]), engine)


def test_the_kernels_are_found_in_yaksas_prefix(store):
    result = audit(cuda_install(store, 80))
    (gpu_file,) = (file for file in result.files if file.gpu)
    assert gpu_file.path == f"{result.packages[1].folder}/lib/libyaksa.so.0.0.0"
    assert gpu_file.path.startswith("../yaksa-0.3-")
    assert result.variant["gpu"] == {"backend": "cuda", "archs": ["sm_80"]}
    assert severe_rules(result) == set()
    passed = (
        ARCH_IGNORED,
        "gpu-code-missing",
        "gpu-arch-missing",
        "needed-unresolved",
        "spec-mismatch",
    )
    assert {status(result, rule) for rule in passed} == {"passed"}
    assert all(link.inside for link in result.links)


def test_architectures_on_mpich_alone_are_lost(store):
    result = audit(cuda_install(store, 52, 60, 70, yaksa_arch="none"))
    assert severe_rules(result) == {ARCH_IGNORED, "gpu-arch-missing", "gpu-arch-surplus"}
    assert findings(result, ARCH_IGNORED)[0].remedy == "Add ^yaksa cuda_arch=80 to the spec."


def test_a_yaksa_without_kernels_fails_and_keeps_its_fingerprint(store):
    results = [audit(cuda_install(store, version=version)) for version in ("0.2", "0.3")]
    (old,), (new,) = (findings(result, "gpu-code-missing") for result in results)
    assert (old.severity, old.fingerprint) == ("error", new.fingerprint)
    assert old.path != new.path


def test_the_library_is_checked_against_the_spec(store):
    prefix = store.mpich(mpich(netmod="ofi"), version="4.2.3")
    assert subjects(audit(prefix), "spec-mismatch") == ["mpich.version", "mpich.device"]
    assert len(subjects(audit(prefix, "policy.glibc=2.28"), "spec-mismatch")) == 2
    assert subjects(audit(prefix, "mpich.version=4.2.3"), "spec-mismatch") == ["mpich.device"]


def test_a_setting_replaces_only_its_own_key(store):
    prefix = cuda_install(store, 70)
    assert "gpu-arch-missing" in severe_rules(audit(prefix, "gpu.compress=true"))
    assert severe_rules(audit(prefix, "gpu.archs=sm_70")) == set()
    assert severe_rules(audit(prefix, "gpu.backend=none")) == {"gpu-in-cpu-variant"}


def test_a_dependency_that_is_missing_is_incomplete(store):
    prefix = cuda_install(store, 80)
    shutil.rmtree(yaksa := next(prefix.parent.glob("yaksa-*")))
    result = audit(prefix)
    assert (result.verdict, result.findings[0].path) == ("incomplete", f"../{yaksa.name}")


def test_a_view_of_copies_is_checked_against_its_mpich(store, tmp_path):
    prefix = cuda_install(store, 70)
    for package in prefix.parent.iterdir():
        shutil.copytree(package / "lib", tmp_path / "view/lib", symlinks=True, dirs_exist_ok=True)
    shutil.copytree(prefix / ".spack", tmp_path / "view/.spack/mpich")
    assert "gpu-arch-missing" in severe_rules(audit(tmp_path / "view"))


def test_a_branch_is_no_mismatch(store):
    assert status(audit(store.mpich(mpich(version="develop"))), "spec-mismatch") == "passed"


def test_an_old_prefix_has_its_spec_in_yaml(store):
    prefix = store.mpich(spec := mpich(netmod="ofi"))
    (prefix / ".spack/spec.json").unlink()
    (prefix / ".spack/spec.yaml").write_text(yaml.safe_dump(spec_file(spec, 1)))
    assert subjects(audit(prefix), "spec-mismatch") == ["mpich.device"]


def test_a_damaged_spec_is_incomplete(store):
    prefix = store.mpich(mpich())
    (prefix / ".spack/spec.json").write_text('{"spec": ')
    result = audit(prefix)
    assert (result.verdict, result.findings[0].path) == ("incomplete", ".spack/spec.json")


def test_the_archived_logs_are_read(store):
    prefix = store.mpich(mpich())
    link = b"gcc -shared a.o -o libmpi.so -Wl,--allow-multiple-definition\n"
    (prefix / ".spack/spack-build-out.txt.gz").write_bytes(gzip.compress(link))
    (prefix / ".spack/archived-files").mkdir()
    (prefix / ".spack/archived-files/config.log").write_text("  $ ./configure --enable-shared\n")
    result = audit(prefix)
    assert (len(result.build_logs), severe_rules(result)) == (2, {"suspicious-link-flag"})


@pytest.mark.parametrize("has_module", [True, False])
def test_ucx_comes_with_its_modules(has_module, store):
    ucx = node("ucx", "1.14.1")
    transports = store.library(ucx, "libuct.so.0")
    if has_module:
        named_library(transports.parent / "ucx/libuct_rocm.so.0")
    protocols = store.library(ucx, "libucp.so.0", "-Wl,--no-as-needed", transports)
    result = audit(store.mpich(mpich(ucx, rocm=True), protocols))
    assert ("gpu-transport-missing" in severe_rules(result)) != has_module


def test_a_gpu_in_a_dependency_that_asked_for_it_is_no_fault(store):
    for is_asked in (True, False):
        ucx = node("ucx", "1.14.1", cuda=is_asked)
        library = store.library(ucx, "libucp.so.0", sections=cuda_code(80))
        assert (
            "gpu-in-cpu-variant" in severe_rules(audit(store.mpich(mpich(ucx), library)))
        ) != is_asked


@pytest.mark.parametrize(("name", "severity"), [("yaksa", "error"), ("cuda", "note")])
def test_only_what_mpich_could_embed_keeps_its_severity(name, severity, store):
    library = store.library(dependency := node(name, "1"), f"lib{name}.so.1", "-Wl,-z,execstack")
    result = audit(store.mpich(mpich(dependency), library))
    assert [finding.severity for finding in findings(result, "exec-stack")] == [severity]


def test_a_copy_of_a_store_is_audited_without_the_original(store, tmp_path):
    prefix = cuda_install(store, 80)
    copy = shutil.copytree(store.root, tmp_path / "mnt/copy", symlinks=True)
    copied = copy / prefix.relative_to(store.root)
    shutil.rmtree(store.root)
    result = audit(copied)
    assert (severe_rules(result), status(result, "gpu-arch-missing")) == (set(), "passed")


def test_nothing_outside_the_store_is_read(store, tmp_path):
    yaksa = node("yaksa", "0.3")
    elsewhere = Store(tmp_path / "other").library(yaksa, "libyaksa.so.0", sections=cuda_code(80))
    spec = mpich(yaksa, cuda=True)
    (store.prefix(yaksa) / "lib").symlink_to(elsewhere.parent)
    result = audit(store.mpich(spec, elsewhere, f"-Wl,-rpath,{elsewhere.parent}"))
    assert [file.path for file in result.files if "yaksa" in file.path] == []
    assert status(result, "gpu-code-missing") == "unknown"


def test_a_dependency_that_is_named_too_is_read_once(store):
    prefix = cuda_install(store, 80)
    result = audit_install([prefix, next(prefix.parent.glob("yaksa-*"))])
    assert [file.path for file in result.files if file.gpu] == ["lib/libyaksa.so.0.0.0"]
    assert severe_rules(result) == set()
