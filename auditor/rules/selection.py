"""The files that a rule is about, or why it has none."""

from auditor.inventory.facts import File
from auditor.rules.registry import Case, NotApplicableError, UnknownError


def linked_files(case: Case) -> list[File]:
    return some(case, [file for file in case.install.files if file.is_linked], "linked file")


def code_files(case: Case) -> list[File]:
    return some(case, [file for file in case.install.files if file.holds_code], "compiled code")


def some(case: Case, files: list[File], what: str) -> list[File]:
    if files:
        return files
    if any(file.error for file in case.install.files):
        raise UnknownError(f"no {what} could be read")
    raise NotApplicableError(f"the install has no {what}")
