"""The files that a rule is about, or why it has none."""

from auditor.formats.dynamic import DynamicSymbols
from auditor.inventory.facts import File
from auditor.inventory.log_facts import Log
from auditor.rules.registry import Case, NotApplicableError, UnknownError
from auditor.rules.remedies.records import Remedies


def linked_files(case: Case) -> list[File]:
    return some(case, [file for file in case.install.files if file.is_linked], "linked file")


def code_files(case: Case) -> list[File]:
    return some(case, [file for file in case.install.files if file.holds_code], "compiled code")


def dynamic_files(case: Case) -> list[tuple[File, DynamicSymbols]]:
    files = linked_files(case)
    if found := [(file, file.dynamic_symbols) for file in files if file.dynamic_symbols]:
        return found
    if any(file.needed or file.kind == "shared-library" for file in files):
        raise UnknownError("no file has section headers, which lead to its symbols")
    raise NotApplicableError("everything is linked statically")


def wrapper_files(case: Case) -> list[File]:
    files = some(case, [f for f in case.install.files if f.wrapper], "wrapper, .pc or .la file")
    if not any(file.wrapper_flags or file.wrapper != "wrapper" for file in files):
        raise UnknownError(f"the command that {files[0].name} runs could not be told")
    return files


def build_logs(case: Case) -> list[Log]:
    if not case.install.logs:
        raise NotApplicableError("there is no build log")
    return case.install.logs


def plan_for(case: Case, file: File) -> Remedies | None:
    """The plan, if it shrinks this file too: a twin or a second build of the library's code."""
    plan = case.remedies
    if not plan or not (plan.library_steps or plan.further):
        return None
    is_alike = file.is_core_library and bool(file.yaksa_levels or file.gpu)
    return plan if file.path == plan.path or is_alike else None


def some(case: Case, files: list[File], what: str) -> list[File]:
    if files:
        return files
    if any(file.error for file in case.install.files):
        raise UnknownError(f"no {what} could be read")
    raise NotApplicableError(f"the install has no {what}")
