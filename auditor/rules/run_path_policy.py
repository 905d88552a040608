"""Rules about run paths that are right for one way of shipping and wrong for another."""

import re
from collections.abc import Iterator

from auditor.inventory.facts import File
from auditor.inventory.location import normalised, starts_at_origin
from auditor.rules import libraries
from auditor.rules.folders import (
    is_stubs_folder,
    is_system_folder,
    is_unanchored,
)
from auditor.rules.inherited import fault_at
from auditor.rules.loader import search_entries
from auditor.rules.registry import Case, Fault, NotApplicableError, NotNeededError, policy_key, rule
from auditor.rules.selection import linked_files
from auditor.rules.stray_paths import why_stray

_OTHER_TAG = {
    "RPATH": (
        "RUNPATH",
        "--enable-new-dtags",
        "LD_LIBRARY_PATH overrules it, and its libraries do not inherit it",
        "Link with -Wl,--disable-new-dtags.",
    ),
    "RUNPATH": (
        "RPATH",
        "--disable-new-dtags",
        "users cannot overrule it with LD_LIBRARY_PATH",
        "Link with -Wl,--enable-new-dtags.",
    ),
}
_FOR_MPICHS_WRAPPERS = "Configure MPICH with --with-wrapper-dl-type=rpath."
_PRIVATE_FOLDER = re.compile(r"(/usr)?/lib(32|64|exec)?/.+|/opt/.+")
# Every node has these in a system folder, or gets them from its driver.
_ON_EVERY_NODE = re.compile(r"lib(cuda|nvidia-ml|crypt|nsl)\.so")


@rule(
    "rpath-style",
    "warning",
    remedy="Link with the other tag, or set policy.rpath_style.",
    asked_by=policy_key("rpath_style"),
)
def rpath_style(case: Case) -> Iterator[Fault]:
    """A file has RUNPATH where the profile wants RPATH, or the reverse.

    Spack relies on RPATH, which a module's LD_LIBRARY_PATH cannot overrule. Debian wants RUNPATH,
    which it can. A wrapper that gives users' programs RUNPATH under Spack is reported too.
    """
    wanted = case.profile.rpath_style
    if wanted == "any":
        raise NotNeededError(f"the {case.profile.name} profile takes either tag")
    other, linker_flag, effect, remedy = _OTHER_TAG[wanted]
    for file in case.install.files:
        if entries := search_entries(file, other):
            message = f"Has {other} and not {wanted}: {effect}."
            yield Fault(file.path, other, message, remedy, evidence=":".join(entries))
        for flag in file.wrapper_flags:
            if flag.text == f"-Wl,{linker_flag}" and wanted == "RPATH":
                message = f"Gives users' programs {other} and not {wanted}: {effect}."
                fix = _FOR_MPICHS_WRAPPERS if case.is_mpich(file.path) else remedy
                yield fault_at(file, flag, flag.text, message, fix)
    # With no linked file this raises, so that a clean wrapper alone is no pass.
    linked_files(case)


@rule(
    "rpath-forbidden",
    "warning",
    remedy="Remove the entry with patchelf or chrpath, or link without it (--disable-rpath).",
)
def rpath_forbidden(case: Case) -> Iterator[Fault]:
    """A search path is of a kind that the profile does not allow.

    Debian, where it is an error, and RPM distributions allow only a private folder under `/usr/lib`
    or `/opt`. A conda package or a wheel may search only its own environment, or it mixes in the
    host's libraries. An entry that another rule reports is not reported again.
    """
    allowed = case.profile.run_paths
    if allowed == "any":
        raise NotApplicableError(f"the {case.profile.name} profile allows any run path")
    for file in linked_files(case):
        for entry in search_entries(file):
            is_reported = (
                is_unanchored(entry) or is_stubs_folder(entry) or why_stray(case, file, entry)
            )
            why = (
                _not_private(case, file, entry)
                if allowed == "private"
                else _not_own(case, file, entry)
            )
            if why and not is_reported:
                yield Fault(file.path, entry, f"Searches {entry}, {why}.")


def _not_private(case: Case, file: File, entry: str) -> str | None:
    if is_system_folder(entry):
        return "which the loader does anyway, and so overrules the site's ld.so.conf"
    is_own = starts_at_origin(entry) or case.loader.namespace.exists(entry)
    if is_own or _PRIVATE_FOLDER.fullmatch(normalised(entry)):
        return None
    return "where no package puts libraries, so that anything found there is loaded"


def _not_own(case: Case, file: File, entry: str) -> str | None:
    is_unplaced = starts_at_origin(entry) and case.install.location.prefix_from == "assumed"
    if is_unplaced or case.install.mapping.inside(entry, file.path) is not None:
        return None
    return "which is outside its environment, so that the host's libraries get mixed in"


@rule(
    "rpath-missing",
    "warning",
    remedy="Link through Spack's compiler wrapper, or give -Wl,-rpath for each dependency. With "
    "hipcc, look for empty items among the run paths.",
)
def rpath_missing(case: Case) -> Iterator[Fault]:
    """A file has no search path, where the profile finds dependencies by nothing else.

    Under Spack it then loads the host's copy of each library, or none. Plugins are not reported,
    nor is a file that needs only glibc, gcc's runtime and the GPU's driver.
    """
    if not case.profile.needs_run_path:
        raise NotApplicableError(f"the {case.profile.name} profile needs no run path")
    for file in linked_files(case):
        elsewhere = [
            name
            for name in file.needed
            if not (libraries.is_runtime(name) or _ON_EVERY_NODE.match(name) or "/" in name)
            and not case.loader.library(file, name)
        ]
        if elsewhere and not file.search_paths and not case.loader.is_plugin(file):
            message = "Has no search path, so it loads the host's libraries or fails."
            yield Fault(file.path, "RPATH", message, evidence=f"needs {', '.join(elsewhere)}")
