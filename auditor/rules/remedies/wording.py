"""A plan as one finding's remedy."""

from collections.abc import Iterable

from auditor.rules.remedies.records import Remedies, Remedy
from auditor.units import format_size


def in_words(plan: Remedies, *, for_install: bool = False) -> str:
    steps = plan.steps if for_install else plan.library_steps
    return " ".join([*_sentences(steps, for_install), *filter(None, [plan.further])])


def _sentences(steps: list[Remedy], for_install: bool) -> Iterable[str]:
    for step in steps:
        size = format_size(step.install_bytes if for_install else step.library_bytes)
        leaves = f"{'less than ' if step.at_most else ''}{size}"
        yield f"{step.title} ({step.as_yaml}, or {step.configure}), which leaves {leaves}."
