import pytest

from auditor.report.html import render_html
from tests.support.audits import audit, findings, status
from tests.support.binaries import library, mpich_record

RULE = "address-table"
SCALE = "scale={nodes: 768, ranks_per_node: 96}"
ONE = "--with-ch4-max-vcis=1"


@pytest.fixture
def mpich(tmp_path):
    return lambda **record: library(tmp_path / "libmpi.so.12", source=mpich_record(**record))


@pytest.mark.parametrize(
    ("version", "device", "configure", "entry"),
    [
        ("4.0.2", "ch4:ucx", "", 16),
        ("4.0.2", "ch4:ucx", "--enable-thread-cs=per-vci", 32_776),
        ("4.1.1", "ch4:ofi", "", 4_104),
        ("4.1.1", "ch4:ofi", ONE, 72),
        ("4.1.1", "ch4:ofi", "--disable-ofi-domain", 72),
        ("4.2.3", "ch4:ofi ucx", "", 32_776),
        ("4.2.3", "ch4:ofi ucx", ONE, 72),
        ("4.3.2", "ch4:ofi", "", 4_104),
        ("4.3.2", "ch4:ucx", ONE, 24),
        ("5.0.1", "ch4:ofi", "", 32),
        ("5.0.1", "ch4:ucx ofi", "", 32_784),
    ],
)
def test_the_entry_follows_the_build(mpich, version, device, configure, entry):
    result = audit(mpich(version=version, device=device, configure=configure), SCALE)
    table = result.address_table
    assert (table.entry_bytes, table.bytes_per_node) == (entry, entry * 768 * 96 * 96)
    assert status(result, RULE) == ("failed" if entry > 141 else "passed")


def test_the_remedy_is_the_most_vcis_that_fit(mpich):
    result = audit(mpich(), SCALE)
    (finding,) = findings(result, RULE)
    assert (finding.severity, "232.0 GB" in finding.message) == ("warning", True)
    assert "lower bound" in finding.message
    assert "--with-ch4-max-vcis=4, which leaves 962.6 MB" in finding.remedy
    assert "With 4 VCIs" in render_html(result)
    assert status(audit(mpich(configure="--with-ch4-max-vcis=4"), SCALE), RULE) == "passed"
    assert status(audit(mpich(configure="--with-ch4-max-vcis=5"), SCALE), RULE) == "failed"


def test_the_policy_sets_the_limit(mpich):
    assert status(audit(mpich(), SCALE, "policy.limits.address-table=300GB"), RULE) == "passed"
    (finding,) = findings(
        audit(mpich(configure=ONE), SCALE, "policy.limits.address-table=1MB"), RULE
    )
    assert "Fewer VCIs would not" in finding.remedy


def test_an_unknown_table_never_passes(mpich, tmp_path):
    assert status(audit(mpich()), RULE) == "not-applicable"
    assert status(audit(mpich(), "scale.nodes=4"), RULE) == "unknown"
    assert status(audit(mpich(device="ch3:sock"), SCALE), RULE) == "not-applicable"
    assert status(audit(library(tmp_path / "libmpi.so.1"), SCALE), RULE) == "unknown"
