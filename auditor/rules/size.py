"""Rules about size."""

from collections.abc import Collection, Iterator

from auditor.core.model.install import File, install_bytes, main_gpu_code
from auditor.core.names import Severity
from auditor.core.units import format_size, plural
from auditor.rules.analysis.size import (
    SizeLimits,
    duplicate_files,
    measure_waste,
    static_twins,
    with_debug_info,
)
from auditor.rules.context import RuleContext
from auditor.rules.registry import (
    NotApplicableError,
    UnknownError,
    Violation,
    code_files,
    linked_files,
    plan_for,
    policy_key,
    require_files,
    rule,
    size_limit,
)
from auditor.rules.remedies.plan import largest_section
from auditor.rules.remedies.sizes import compiled_archs, shows_host_code
from auditor.spec.problems import closest_match

_LEAVE_OUT = "Leave out what users do not run."
_OUTSIDE_COPIES = {
    "hwloc": "Link the system's hwloc (mpich.hwloc: true, or --with-hwloc=PREFIX).",
    "libfabric": "Link the system's libfabric (--with-libfabric=PREFIX).",
    "ucx": "Link a UCX that is built apart (--with-ucx=PREFIX).",
    "romio": "If nobody uses MPI-IO, leave it out (mpich.romio: false, or --disable-romio).",
}


def _or_raise(key: str, budgets_key: str = "policy") -> str:
    return f"If the size is intended, raise {budgets_key}.{key}."


@rule(
    "oversized-file",
    "error",
    remedy=f"{_LEAVE_OUT} {_or_raise('max_file_size')}",
    asked_by=policy_key("max_size_of", "max_file_size"),
    sized=True,
)
def oversized_file(context: RuleContext) -> Iterator[Violation]:
    """A file is larger than its limit.

    Every node of a job reads the library at start-up, usually from a shared file system. MPI
    libraries, their archives and libyaksa are limited to 200 MB. `policy.max_file_size` replaces
    that limit and applies to every file; `policy.max_size_of` gives named files their own.
    """
    limits = SizeLimits(context.install, context.variant)
    twins = {file.path for file in static_twins(context.install) if file.is_mpi_library}
    limited = [file for file in context.install.files if limits.of(file)]
    oversized = [file for file in limited if file.bytes > (limits.of(file) or 0)]
    for file in oversized:
        limit = format_size(limits.of(file) or 0)
        message = f"Is {format_size(file.bytes)}, over the limit of {limit}.{_bulk(file)}"
        plan = plan_for(context, file)
        edits = [plan.in_words()] if plan else []
        if file.path in twins:
            key = "mpich.static: false, or " * context.is_mpich(file.path)
            edits = [f"Build no static libraries ({key}--disable-static)."]
        elif file.debug_bytes > file.bytes / 4:
            edits.append(f"Compile without -g, which takes {format_size(file.debug_bytes)}.")
        remedy = " ".join(
            [*(edits or [_LEAVE_OUT]), _or_raise(limits.key_for(file), context.budgets_key)]
        )
        yield Violation(
            file.path, "size", message, remedy, see_remedies=bool(plan), bytes=file.bytes
        )
    if idle := limits.idle_patterns:
        names = {
            file.name.partition(".so")[0] + ".so" * (".so" in file.name)
            for file in context.install.files
        }
        hint = f"; did you mean {near}" if (near := closest_match(idle[0], names)) else ""
        raise UnknownError(f"no file here is named by {', '.join(idle)} in max_size_of{hint}")
    require_files(context, limited, "MPI library")


def _bulk(file: File) -> str:
    if file.gpu_bytes > file.bytes / 2:
        archs = plural(len(compiled_archs(file) or main_gpu_code(file) or file.gpu), "architecture")
        return f" GPU code for {archs} takes {format_size(file.gpu_bytes)}."
    return f" {largest_section(file)}" if file.sections else ""


@rule(
    "oversized-component",
    "error",
    remedy=f"{_LEAVE_OUT} {_or_raise('max_component_size')}",
    asked_by=policy_key("max_component_size"),
    sized=True,
)
def oversized_component(context: RuleContext) -> Iterator[Violation]:
    """A component is larger than its budget.

    `policy.max_component_size` limits what a component takes of any one file, its GPU kernels
    included.
    """
    if not (budgets := context.policy.max_component_size):
        raise NotApplicableError("no policy gives a component a budget")
    faults = []
    for file in code_files(context):
        for name, limit in budgets.items():
            if (size := file.components.get(name, 0)) > limit:
                message = f"{name} takes {format_size(size)}, over its {format_size(limit)}."
                remedy, is_planned = _shrinking(context, file, name)
                remedy += f" {_or_raise('max_component_size', context.budgets_key)}"
                faults.append(
                    Violation(file.path, name, message, remedy, None, is_planned, bytes=size)
                )
    yield from faults
    for name, limit in budgets.items():
        _check_none_is_hidden(context, limit, name, {f.path for f in faults if f.subject == name})


@rule(
    "oversized-install",
    "error",
    remedy=f"{_LEAVE_OUT} {_or_raise('max_install_size')}",
    asked_by=policy_key("max_install_size"),
    sized=True,
)
def oversized_install(context: RuleContext) -> Iterator[Violation]:
    """The install is larger than its budget.

    `policy.max_install_size` limits the sum of its files. Hard links count once.
    """
    if not (limit := context.policy.max_install_size):
        raise NotApplicableError("no policy gives the install a budget")
    if (size := install_bytes(context.install.files)) > limit:
        message = f"The install is {format_size(size)}, over its {format_size(limit)}."
        unneeded, plan = measure_waste(context.install), context.remedies
        if unneeded.total:
            message += f" {format_size(unneeded.total)} of it is not needed at run time."
        edits = [plan.in_words(for_install=True)] if plan and plan.steps else []
        for what, saving in (
            ("Compile without -g, or ship the debug information apart", unneeded.debug_info),
            ("Make the duplicate files links", unneeded.duplicates),
        ):
            if saving > size / 100:
                edits.append(f"{what}, which saves up to {format_size(saving)}.")
        remedy = " ".join(
            [*(edits or [_LEAVE_OUT]), _or_raise("max_install_size", context.budgets_key)]
        )
        is_enough = bool(plan and plan.steps and plan.steps[-1].install_bytes <= limit)
        yield Violation(".", "size", message, remedy, see_remedies=is_enough, bytes=size)


@rule(
    "dominant-component", "warning", remedy="Build the component with less in it.", limit=30_000_000
)
def dominant_component(context: RuleContext) -> Iterator[Violation]:
    """One component is most of a large file.

    It takes over half of the file, and over 30 MB. That is usually yaksa, which generates a
    routine for every nesting of every datatype, in hundreds of objects of which none is large.
    Where its architectures, compression and depth are already as low as they go, it is a note.
    """
    faults, least = [], size_limit("dominant-component", context.policy)
    for file in code_files(context):
        for name, size in file.components.items():
            if not name.startswith("[") and size > max(file.bytes / 2, least):
                message = f"{name} takes {format_size(size)} of its {format_size(file.bytes)}."
                remedy, is_planned = _shrinking(context, file, name)
                is_least = name == "yaksa" and not is_planned and bool(file.yaksa_levels)
                severity: Severity | None = "note" if is_least else None
                faults.append(
                    Violation(file.path, name, message, remedy, severity, is_planned, bytes=size)
                )
    yield from faults
    if not faults:
        _check_none_is_hidden(context, least)


def _shrinking(context: RuleContext, file: File, component: str) -> tuple[str, bool]:
    """The remedy, and whether it is the plan."""
    if component != "yaksa":
        usual = "Look for -O0, coverage or sanitizer flags in its build."
        if component in _OUTSIDE_COPIES and not context.is_mpich(file.path):
            return f"Link a {component} that is built apart, or leave it out.", False
        return _OUTSIDE_COPIES.get(component, usual), False
    if plan := plan_for(context, file):
        return plan.in_words(), True
    if file.yaksa_levels:
        return "No option of this MPICH and toolchain makes it smaller without a loss.", False
    return "Generate yaksa's code to depth 2 (mpich.yaksa_depth: 2), for fewer gpu.archs.", False


def _check_none_is_hidden(
    context: RuleContext, least: int, component: str = "", reported: Collection[str] = ()
) -> None:
    """A library without symbols may be large enough to hide a component that is too large."""
    for file in context.install.files:
        if file.path in reported or not (file.is_mpi_library or component in file.components):
            continue
        if file.is_thin_archive:
            raise UnknownError(f"{file.name} is a thin archive, whose members lie outside it")
        at_most = file.bytes - file.gpu_bytes + file.gpu_components.get(component, 0)
        if file.is_linked and at_most > least and not shows_host_code(file):
            raise UnknownError(f"{file.name} has no symbols, and no archive or debug file is here")


@rule(
    "near-2gib-limit",
    "error",
    remedy="Build for fewer GPUs, or compress the GPU code.",
    limit=3 * 2**29,
)
def near_2gib_limit(context: RuleContext) -> Iterator[Violation]:
    """A file is close to the size at which it stops linking.

    Its loaded span, `.bss` included, is over 1.5 GiB. Code reaches its data by 32-bit offsets,
    so past 2 GiB the link fails with "relocation truncated to fit". One more architecture or a
    newer compiler can take it there.
    """
    for file in linked_files(context):
        if (span := file.loaded_span or 0) > size_limit("near-2gib-limit", context.policy):
            message = f"Spans {span / 2**30:.2f} GiB once loaded; linking fails at 2 GiB."
            plan = plan_for(context, file)
            remedy = plan.in_words() if plan else None
            if file.gpu_bytes < span / 10:
                plan, remedy = None, "Allocate its large static arrays at run time."
            yield Violation(file.path, "loaded span", message, remedy, None, bool(plan), bytes=span)


@rule(
    "static-archive",
    "note",
    remedy="Build no static libraries, or ship the archives in a package of their own.",
    for_mpich="MPICH's option is --disable-static (mpich.static: false).",
    limit=0,
)
def static_archive(context: RuleContext) -> Iterator[Violation]:
    """A static archive repeats a shared library.

    It is larger than its shared twin, holds every GPU kernel again, and doubles the build's time.
    Only those who link statically use it.
    """
    for file in static_twins(context.install):
        if file.bytes > size_limit("static-archive", context.policy):
            message = f"Takes {format_size(file.bytes)} beside the shared library of the same name."
            yield Violation(file.path, "archive", message, bytes=file.bytes)


@rule(
    "debug-info",
    "note",
    remedy="Compile without -g, or move it to a debug package (objcopy --only-keep-debug).",
    limit=0,
)
def debug_info(context: RuleContext) -> Iterator[Violation]:
    """A file carries debug information.

    It is never loaded, but is stored and shipped with every copy. A detached debug file, a
    duplicate and a static twin are not reported again.
    """
    for file in sorted(with_debug_info(context.install), key=lambda file: -file.debug_bytes):
        if file.kind != "debug" and file.debug_bytes > size_limit("debug-info", context.policy):
            message = f"Has {format_size(file.debug_bytes)} of debug information."
            yield Violation(file.path, "debug information", message, bytes=file.debug_bytes)


@rule("duplicate-file", "note", remedy="Keep one, and make the others links to it.", limit=100_000)
def duplicate_file(context: RuleContext) -> Iterator[Violation]:
    """A file is a copy of another.

    Wheels and `cp -L` turn a library's links into copies. Hard links are not copies. Files that
    hold no code are reported from 100 kB.
    """
    has_own_limit = "duplicate-file" in (context.policy.limits or {})
    for file, original in duplicate_files(context.install):
        # The default limit only hides manual pages and headers that two packages share.
        is_code = file.contains_code and not has_own_limit
        if is_code or file.bytes >= size_limit("duplicate-file", context.policy):
            message = f"Is a copy of {original.path}, and takes {format_size(file.bytes)}."
            yield Violation(file.path, original.path, message, bytes=file.bytes)
