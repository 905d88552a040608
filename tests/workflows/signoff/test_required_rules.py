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


def test_a_pair_that_fits_does_not_answer_for_the_rest_of_its_group():
    fits = Check(rule="heterogeneous", status="passed", summary="")
    untold = fits.model_copy(update={"status": "failed", "reason": "c does not tell its MPI"})
    for checks in permutations([fits, untold, untold]):
        item = ChecklistSection("One job", "error").judged("all", checks, [], ["heterogeneous"])
        assert (item.status, item.detail) == (
            "unknown",
            "heterogeneous is unknown in part: c does not tell its MPI.",
        )
