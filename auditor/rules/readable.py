"""Rules about the audit itself."""

from collections.abc import Iterator

from auditor.rules.registry import Case, Fault, rule
from auditor.spec.rule_ids import RuleId
from auditor.units import count, some_of

UNREADABLE: RuleId = "unreadable-file"
NOT_ALL_READ = "not every file could be read"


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
        elif damaged := file.damaged_gpu_code:
            images = count(sum(each.images for each in damaged), "GPU image")
            archs = some_of(list(dict.fromkeys(each.arch for each in damaged)))
            yield Fault(file.path, "GPU code", f"{images} for {archs} could not be decoded.")
