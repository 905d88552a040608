"""Rules about the audit itself."""

from collections.abc import Iterator

from auditor.rules.registry import Case, Fault, rule
from auditor.spec.rule_ids import RuleId

UNREADABLE: RuleId = "unreadable-file"


@rule(
    UNREADABLE,
    "error",
    remedy="Restore the file from its package or build, or mend its permissions, and audit again.",
)
def unreadable_file(case: Case) -> Iterator[Fault]:
    """A file, package or log is damaged or cannot be opened.

    The other rules did not see it, so the audit cannot pass. When nothing else fails, the
    verdict is `incomplete` and the exit code is 4.
    """
    for file in case.install.files:
        if file.error:
            yield Fault(file.path, "file", f"Could not be read: {file.error}.")
