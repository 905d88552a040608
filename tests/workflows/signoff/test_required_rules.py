from itertools import permutations

import pytest

from auditor.core.model.findings import Check
from auditor.workflows.signoff.items import ChecklistSection


@pytest.mark.parametrize("rule", ["abi-break", "size-regression"])
def test_a_variant_cannot_turn_off_a_rule_of_the_baseline(night, signoff, rule):
    night("", "--only=a", out="last")
    night("", "--only=a", f"--set=policy.severity={{{rule}: off}}")
    assert signoff("--baseline=last", variants="a").unmet == {
        "a: baseline": f"{rule} is not applicable: the policy turns it off.",
        "By hand: a.rules": f"a weakens rules that would fail it ({rule}: off).",
    }


def test_one_compatible_pair_does_not_pass_its_group():
    compatible = Check(rule="heterogeneous", status="passed", summary="")
    unidentified = compatible.model_copy(
        update={"status": "failed", "reason": "c does not identify its MPI"}
    )
    for checks in permutations([compatible, unidentified, unidentified]):
        item = ChecklistSection("One job", "error").evaluate("all", checks, [], ["heterogeneous"])
        assert (item.status, item.detail) == (
            "unknown",
            "heterogeneous is partly unknown: c does not identify its MPI.",
        )
