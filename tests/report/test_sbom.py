import json
from pathlib import Path

from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator

from auditor.core.files import file_digest
from tests.support import packages, trees, yaksa
from tests.support.binaries import CALLER, constants, named_library


def sbom(mpiaudit, path):
    mpiaudit("audit", path, "--sbom=sbom.json")
    text = Path("sbom.json").read_text()
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(text) is None
    return json.loads(text)


def flattened(parent):
    for component in parent.get("components", ()):
        yield from (component, *flattened(component))


def test_files_packages_and_requirements(mpiaudit, tmp_path):
    hwloc = named_library(tmp_path / "libhwloc.so.15")
    prefix = trees.mpi_prefix(tmp_path / "mpi", "-Wl,--no-as-needed", hwloc, source=CALLER)
    document = sbom(mpiaudit, package := packages.conda(prefix))
    by_name = {component["name"]: component for component in flattened(document)}
    assert (by_name["MPICH"]["version"], by_name["mpi"]["purl"]) == ("4.1.1", "pkg:conda/mpi@1.0")
    for name, path in {"mpi": package, "lib/libmpi.so.12": prefix / "lib/libmpi.so.12"}.items():
        assert by_name[name]["hashes"] == [{"alg": "SHA-256", "content": file_digest(path)}]
    edges = {entry["ref"]: entry.get("dependsOn") for entry in document["dependencies"]}
    assert by_name["libhwloc.so.15"]["bom-ref"] in edges[by_name["MPICH"]["bom-ref"]]
    assert "version" not in by_name["libhwloc.so.15"]


def test_embedded_libraries_have_a_version_only_with_evidence(mpiaudit, tmp_path):
    def embedded(*strings):
        trees.mpi_prefix(tmp_path / "mpi", "-s", source=constants(*strings))
        (file,) = (c for c in flattened(sbom(mpiaudit, "mpi")) if c["type"] == "file")
        return {c["name"]: c.get("version") for c in flattened(file)}

    assert embedded("2.9.0") == {}
    assert embedded("hwlocVersion", "2.9.0", "romio_cb_read") == {"hwloc": "2.9.0", "ROMIO": None}
    assert embedded("hwlocVersion", "2.9.0", "2.1.0") == {"hwloc": None}
    assert embedded("provider_path", "1.18.0") == {"libfabric": None}
    yaksa.libmpi(tmp_path / "generated/lib/libmpi.so.12")
    assert "yaksa" in {component["name"] for component in flattened(sbom(mpiaudit, "generated"))}


def test_a_tree_has_one_component_for_each_install(mpiaudit, tmp_path):
    for version in "4.1.1", "4.2.0":
        trees.mpi_prefix(tmp_path / "sw" / version, version=version)
    document = sbom(mpiaudit, "sw")
    assert [c["version"] for c in document["components"] if c["name"] == "MPICH"] == [
        "4.1.1",
        "4.2.0",
    ]
    references = [component["bom-ref"] for component in flattened(document)]
    assert len(references) == len(set(references))
    assert mpiaudit("audit", "sw", "--sbom=sw/sbom.json").code == 0
    assert mpiaudit("audit", "sw", "--sbom=sw/sbom.json").code == 0
