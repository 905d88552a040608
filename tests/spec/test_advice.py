"""Errors for a bad key inside a list or a mapping, which variant files do not have."""

import pytest

from auditor.spec.checklist import load_checklist
from auditor.spec.problems import SpecError
from auditor.spec.waivers import load_waivers

WAIVER = "rule: exec-stack, path: a, subject: b, reason: r, owner: me, expires: 2030-01-01"


@pytest.mark.parametrize(
    ("load", "content", "message", "advice"),
    [
        (
            load_waivers,
            f"waivers: [{{{WAIVER}}}, {{{WAIVER}, varaints: a}}]",
            "is not a known key",
            "Did you mean waivers[1].variants?",
        ),
        (
            load_waivers,
            f"waivers: [{{{WAIVER}, zzz: 1}}]",
            "is not a known key",
            "Valid keys: rule, path, subject, reason, owner, expires, max_size, severity, "
            "variants, value.",
        ),
        (load_waivers, "waivers: []\nschmea: 1", "is not a known key", "Did you mean schema?"),
        (
            load_checklist,
            "variants: {a: {budgets: {max_file_sise: 1 MB}}}",
            "is not a known key",
            "Did you mean variants.a.budgets.max_file_size?",
        ),
        (
            load_checklist,
            "variants: a\nmanual: {read the notes: Done}",
            "'read the notes' is not a name",
            "Use letters, digits and . _ + - (no spaces).",
        ),
    ],
)
def test_the_suggestion_is_for_the_faulty_entry(load, content, message, advice, write):
    with pytest.raises(SpecError) as raised:
        load(write(content))
    (problem,) = raised.value.problems
    assert (problem.message, problem.suggestion) == (message, advice)
