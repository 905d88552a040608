import os
import re
from pathlib import Path
from typing import get_args

import pytest
import yaml

from auditor.inventory import components
from auditor.spec.policy import Component
from tests.support.audits import audit, status
from tests.support.binaries import compile_c, fatbin, fatbin_entry, library, run
from tests.support.yaksa import libmpi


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


def test_a_file_can_have_a_budget_of_its_own(tmp_path):
    for name in ("libmpi.so.12.2.2", "libother.so"):
        os.truncate(library(tmp_path / "lib" / name), 50_000)

    def failing(budgets, *others):
        result = audit(tmp_path, f"policy.max_size_of={budgets}", *others)
        return [finding.path for finding in oversized(result)]

    assert failing("{libmpi.so: 40 kB}") == ["lib/libmpi.so.12.2.2"]
    assert failing("{'lib/*other*': 40 kB}") == ["lib/libother.so"]
    assert failing("{libmpi.so: 60 kB}", "policy.max_file_size=1 kB") == ["lib/libother.so"]
    assert (
        status(audit(tmp_path, "policy.max_size_of={libmip.so: 1}"), "oversized-file") == "unknown"
    )


def test_a_component_and_the_install_can_have_budgets(tmp_path):
    path = libmpi(tmp_path / "lib/libmpi.so")
    size, yaksa = path.stat().st_size, audit(path).files[0].components["yaksa"]
    for over, expected in ((0, []), (1, ["oversized-component", "oversized-install"])):
        budgets = (f"max_component_size.yaksa={yaksa - over}", f"max_install_size={size - over}")
        result = audit(path, *(f"policy.{budget}" for budget in budgets))
        assert [finding.rule for finding in result.findings] == expected
    assert all("mpich.yaksa_depth: 2" in finding.remedy for finding in result.findings)


def test_every_component_can_have_a_budget_and_nothing_else(mpiaudit, write):
    patterns = yaml.safe_load(Path(components.__file__).with_suffix(".yaml").read_text())
    assert set(get_args(Component)) == set(patterns)
    variant = write("policy:\n  max_component_size:\n    romio: 1 MB\n    yaska: 3 MB\n")
    outcome = mpiaudit("variants", "validate", variant)
    assert re.search(r":4.*policy.max_component_size.yaska.*Did you mean yaksa", outcome.err, re.S)


@pytest.mark.parametrize(
    ("yaksa", "padded_to", "expected"),
    [(30_000_008, 0, ["yaksa"]), (29_000_000, 0, []), (30_000_008, 61_000_000, [])],
)
def test_a_component_dominates_past_half_and_30_mb(tmp_path, yaksa, padded_to, expected):
    path = library(tmp_path / "libmpi.so", source=f"const char yaksa_table[{yaksa}] = {{1}};")
    os.truncate(path, max(padded_to, path.stat().st_size))
    found = [finding for finding in audit(path).findings if finding.rule == "dominant-component"]
    assert [(finding.subject, finding.severity) for finding in found] == [
        (e, "warning") for e in expected
    ]


def test_a_large_stripped_library_is_unknown(tmp_path):
    path = library(tmp_path / "libmpi.so", "-s")
    assert status(audit(path), "dominant-component") == "passed"
    os.truncate(path, 40_000_000)
    assert status(audit(path), "dominant-component") == "unknown"


@pytest.mark.parametrize(("mebibytes", "expected"), [(1537, "failed"), (1535, "passed")])
def test_bss_counts_towards_the_linkers_limit(tmp_path, mebibytes, expected):
    path = library(tmp_path / "libany.so", source=f"char pool[{mebibytes}L << 20];")
    assert path.stat().st_size < 100_000
    assert status(audit(path), "near-2gib-limit") == expected


def test_a_budget_follows_links(tmp_path):
    library(tmp_path / "lib/libmpich.so.12.2")
    (tmp_path / "lib/libmpich.so.12").symlink_to("libmpich.so.12.2")
    (tmp_path / "lib/libmpi.so").symlink_to("libmpich.so.12")
    (finding,) = oversized(audit(tmp_path, "policy.max_size_of={./lib/libmpi.so: 1 kB}"))
    assert finding.path == "lib/libmpich.so.12.2"


def test_the_fix_for_an_oversized_install_mentions_debug_information(tmp_path):
    path = libmpi(tmp_path / "lib/libmpi.so", "-g3", depth=2)
    (finding,) = (f for f in audit(path, "policy.max_install_size=1 kB").findings if f.path == ".")
    assert finding.remedy.startswith("Compile without -g")


def test_a_thin_archive_does_not_show_its_components(tmp_path):
    run("ar", "rcT", tmp_path / "libmpi.a", compile_c(tmp_path / "a.o", "-c"))
    result = audit(tmp_path / "libmpi.a", "policy.max_component_size.yaksa=1 kB")
    assert (status(result, "oversized-component"), result.remedies) == ("unknown", None)
