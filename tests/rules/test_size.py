import os

from tests.support.audits import audit, status
from tests.support.binaries import fatbin, fatbin_entry, library


def oversized(result):
    return [finding for finding in result.findings if finding.rule == "oversized-file"]


def test_by_default_only_mpi_libraries_are_limited_to_200_mb(tmp_path):
    sizes = {"libmpi.so.12": 200_000_001, "libyaksa.so.0": 200_000_000, "libnccl.so.2": 200_000_001}
    for name, size in sizes.items():
        os.truncate(library(tmp_path / name), size)
    assert [finding.path for finding in oversized(audit(tmp_path))] == ["libmpi.so.12"]


def test_a_policy_limits_every_file(tmp_path, write):
    library(tmp_path / "libother.so")
    write("x" * 100_001, "manual.txt")
    assert status(audit(tmp_path), "oversized-file") == "not-applicable"
    (finding,) = oversized(audit(tmp_path, "policy.max_file_size=100 kB"))
    assert finding.path == "manual.txt"


def test_the_remedy_fits_what_is_in_the_file(tmp_path):
    def finding_for(*entries):
        library(tmp_path / "libmpi.so", sections={".nv_fatbin": fatbin(*entries)})
        return oversized(audit(tmp_path, "policy.max_file_size=20 kB"))[0]

    bloated = finding_for(fatbin_entry(70, 20_000), fatbin_entry(80, 20_000))
    assert "GPU code for 2 architectures takes 40.0 kB" in bloated.message
    assert "gpu.archs" in bloated.remedy
    assert "gpu.compress" in bloated.remedy
    assert "gpu." not in finding_for(fatbin_entry(80, 40_000, unpacked=90_000)).remedy
