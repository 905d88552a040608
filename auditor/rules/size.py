"""Rules about the size of files, components and installs, and about wasted space."""

import re
from collections.abc import Collection, Iterator

from auditor.core.model.install import File, install_bytes, main_gpu_code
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
    policy_key,
    require_files,
    rule,
    size_limit,
)
from auditor.rules.remedies.plan import largest_section
from auditor.rules.remedies.sizes import compiled_archs, shows_host_code
from auditor.spec.problems import closest_match

_MPICH_COMPONENT_REMEDIES = {
    "hwloc": "Link the system's hwloc (mpich.hwloc: true, or --with-hwloc=PREFIX).",
    "libfabric": "Link the system's libfabric (--with-libfabric=PREFIX).",
    "ucx": "Link a separately built UCX (--with-ucx=PREFIX).",
    "romio": "If nobody uses MPI-IO, leave it out (mpich.romio: false, or --disable-romio).",
}


def _budget_remedy(key: str, fixes: Collection[str] = (), section: str = "policy") -> str:
    advice = " ".join(fixes) or "Remove or shrink what the finding names."
    return f"{advice} If the size is intended, raise {section}.{key}."


@rule(
    "oversized-file",
    "error",
    remedy=_budget_remedy("max_file_size"),
    asked_by=policy_key("max_size_of", "max_file_size"),
    sized=True,
    cause="path",
)
def oversized_file(context: RuleContext) -> Iterator[Violation]:
    """A file is larger than its limit.

    Every node of a job reads the library at start-up, usually from a shared file system. MPI
    libraries, their archives and libyaksa are limited to 200 MB. `policy.max_file_size` replaces
    that limit and applies to every file; `policy.max_size_of` sets limits for named files.
    """
    limits = SizeLimits(context.install, context.variant)
    mpi_archives = {file.path for file in static_twins(context.install) if file.is_mpi_library}
    for file in context.install.files:
        size, limit = file.bytes, limits.limit_for(file)
        if not limit or size <= limit:
            continue
        message = f"Size is {format_size(size)}, over the limit of {format_size(limit)}."
        message += _describe_largest_part(file)
        plan = context.size_plan(file)
        fixes = [plan.in_words()] if plan else []
        if file.path in mpi_archives:
            key = "mpich.static: false, or " if context.is_mpich(file.path) else ""
            fixes = [f"Build no static libraries ({key}--disable-static)."]
        elif file.debug_bytes > size / 4:
            fixes.append(f"Compile without -g, which saves {format_size(file.debug_bytes)}.")
        fixes = fixes or _ways_to_shrink(context, file)
        remedy = _budget_remedy(limits.key_for(file), fixes, context.budgets_key)
        yield Violation(file.path, "size", message, remedy, see_remedies=bool(plan), bytes=size)
    if unmatched := limits.idle_patterns:
        names = {re.sub(r"(?s)\.so.*", ".so", file.name) for file in context.install.files}
        hint = f"; did you mean {near}" if (near := closest_match(unmatched[0], names)) else ""
        raise UnknownError(f"no file matches {', '.join(unmatched)} in max_size_of{hint}")
    require_files(context, limits.limit_for, "MPI library")


def _ways_to_shrink(context: RuleContext, file: File) -> list[str]:
    """Name what takes the space, with the change that would reduce it."""
    symbol_tables = sum(file.sections.get(name, 0) for name in (".symtab", ".strtab"))
    named = {name: size for name, size in file.components.items() if not name.startswith("[")}
    symbols = {name: size for name, size in file.symbols.items() if not name.startswith("[")}
    component, symbol = (
        max(sizes, key=sizes.__getitem__, default="") for sizes in (named, symbols)
    )
    ways = [
        (file.gpu_bytes, "GPU code", "Build for fewer GPUs, or use `mpiaudit slim`."),
        (file.debug_bytes, "debug information", "Compile without -g, or split it off."),
        (symbol_tables if file.is_linked else 0, "the symbol table", "Run strip."),
        (
            symbols.get(symbol, 0),
            f"the symbol {symbol[:100]}",
            "Make it smaller, or create it at run time.",
        ),
    ]
    is_mostly_gpu_code = file.gpu_components.get(component, 0) > named.get(component, 0) / 2
    if component in (*_MPICH_COMPONENT_REMEDIES, "yaksa") and not is_mostly_gpu_code:
        ways.append((named[component], component, _component_remedy(context, file, component)[0]))
    large = [way for way in sorted(ways, reverse=True) if way[0] > file.bytes / 5][:2]
    if large or not file.contains_code:
        return [f"{fix[:-1]}: {what} takes {format_size(size)}." for size, what, fix in large]
    return [
        "No one part is large. Compile with -Os, link with -Wl,--gc-sections, or drop features."
    ]


def _describe_largest_part(file: File) -> str:
    if file.gpu_bytes > file.bytes / 2:
        archs = plural(len(compiled_archs(file) or main_gpu_code(file) or file.gpu), "architecture")
        return f" GPU code for {archs} takes {format_size(file.gpu_bytes)}."
    return f" {largest_section(file)}" if file.sections else ""


@rule(
    "oversized-component",
    "error",
    remedy=_budget_remedy("max_component_size"),
    asked_by=policy_key("max_component_size"),
    sized=True,
)
def oversized_component(context: RuleContext) -> Iterator[Violation]:
    """A component is larger than its budget.

    `policy.max_component_size` limits a component's size in any one file, including GPU kernels.
    """
    if not (budgets := context.policy.max_component_size):
        raise NotApplicableError("policy.max_component_size is not set")
    reported: dict[str, set[str]] = {name: set() for name in budgets}
    for file in code_files(context):
        for name, limit in budgets.items():
            if (size := file.components.get(name, 0)) > limit:
                reported[name].add(file.path)
                message = f"{name} takes {format_size(size)}; its budget is {format_size(limit)}."
                fix, in_plan = _component_remedy(context, file, name)
                fix = _budget_remedy("max_component_size", [fix], context.budgets_key)
                yield Violation(file.path, name, message, fix, see_remedies=in_plan, bytes=size)
    for name, limit in budgets.items():
        _raise_if_components_hidden(context, limit, name, reported[name])


@rule(
    "oversized-install",
    "error",
    remedy=_budget_remedy("max_install_size"),
    asked_by=policy_key("max_install_size"),
    sized=True,
)
def oversized_install(context: RuleContext) -> Iterator[Violation]:
    """The install is larger than its budget.

    `policy.max_install_size` limits the total size of its files. Hard links count once.
    """
    if not (limit := context.policy.max_install_size):
        raise NotApplicableError("policy.max_install_size is not set")
    if (size := install_bytes(context.install.files)) > limit:
        message = f"The install is {format_size(size)}; its budget is {format_size(limit)}."
        waste, plan = measure_waste(context.install), context.remedies
        if waste.total:
            message += f" {format_size(waste.total)} of the install is not needed at run time."
        fixes = [plan.in_words(for_install=True)] if plan and plan.steps else []
        for fix, saving in (
            ("Compile without -g, or ship the debug information separately", waste.debug_info),
            ("Replace the duplicate files with links", waste.duplicates),
        ):
            if saving > size / 100:
                fixes.append(f"{fix}, which saves up to {format_size(saving)}.")
        largest = max(context.install.files, key=lambda file: file.bytes)
        fixes = fixes or [f"Start with {largest.path}, which takes {format_size(largest.bytes)}."]
        remedy = _budget_remedy("max_install_size", fixes, context.budgets_key)
        plan_is_enough = bool(plan and plan.steps and plan.steps[-1].install_bytes <= limit)
        yield Violation(".", "size", message, remedy, see_remedies=plan_is_enough, bytes=size)


@rule("dominant-component", "warning", remedy="Build less of the component.", limit=30_000_000)
def dominant_component(context: RuleContext) -> Iterator[Violation]:
    """One component makes up most of a large file.

    The component takes over half of the file, and over 30 MB. It is usually yaksa, which generates
    a routine for every nesting of every datatype, in hundreds of small objects. The finding is a
    note if yaksa's architectures, compression and depth leave nothing more to save.
    """
    limit, has_reported = size_limit("dominant-component", context.policy), False
    for file in code_files(context):
        for name, size in file.components.items():
            if not name.startswith("[") and size > max(file.bytes / 2, limit):
                has_reported = True
                message = f"{name} takes {format_size(size)} of its {format_size(file.bytes)}."
                fix, in_plan = _component_remedy(context, file, name)
                if name == "yaksa" and not in_plan and file.yaksa_levels:
                    yield Violation(file.path, name, message, fix, "note", bytes=size)
                else:
                    yield Violation(file.path, name, message, fix, see_remedies=in_plan, bytes=size)
    if not has_reported:
        _raise_if_components_hidden(context, limit)


def _component_remedy(context: RuleContext, file: File, component: str) -> tuple[str, bool]:
    """Return the fix for a large component, and whether it comes from the size-reduction plan."""
    if component in _MPICH_COMPONENT_REMEDIES:
        if context.is_mpich(file.path):
            return _MPICH_COMPONENT_REMEDIES[component], False
        return f"Link a separately built {component}, or leave it out.", False
    if component != "yaksa":
        return "Look for -O0, coverage or sanitizer flags in its build.", False
    if plan := context.size_plan(file):
        return plan.in_words(), True
    if file.yaksa_levels:
        return "This MPICH and toolchain cannot shrink it without losing something.", False
    return "Generate yaksa's code to depth 2 (mpich.yaksa_depth: 2), for fewer gpu.archs.", False


def _raise_if_components_hidden(
    context: RuleContext, limit: int, component: str = "", reported: Collection[str] = ()
) -> None:
    """End the rule if a thin archive or a stripped library could hide an oversized component."""
    for file in context.install.files:
        if file.path in reported or not (file.is_mpi_library or component in file.components):
            continue
        if file.is_thin_archive:
            raise UnknownError(f"{file.name} is a thin archive, so it does not contain its members")
        max_size = file.bytes - file.gpu_bytes + file.gpu_components.get(component, 0)
        if file.is_linked and max_size > limit and not shows_host_code(file):
            raise UnknownError(f"{file.name} has no symbols, and no archive or debug file is here")


@rule(
    "near-2gib-limit",
    "error",
    remedy="Build for fewer GPUs, or compress the GPU code.",
    limit=3 * 2**29,
)
def near_2gib_limit(context: RuleContext) -> Iterator[Violation]:
    """A file is close to the size at which linking fails.

    The file spans over 1.5 GiB in memory, including `.bss`. Code addresses its data with 32-bit
    offsets, so above 2 GiB the link fails with "relocation truncated to fit". One more architecture
    or a newer compiler can be enough.
    """
    for file in linked_files(context):
        if (span := file.loaded_span or 0) > size_limit("near-2gib-limit", context.policy):
            message = f"Spans {span / 2**30:.2f} GiB once loaded; linking fails at 2 GiB."
            plan = context.size_plan(file)
            remedy = plan.in_words() if plan else None
            if file.gpu_bytes < span / 10:
                plan, remedy = None, "Allocate its large static arrays at run time."
            yield Violation(file.path, "loaded span", message, remedy, None, bool(plan), bytes=span)


@rule(
    "static-archive",
    "note",
    remedy="Build no static libraries, or ship the archives in a separate package.",
    for_mpich="MPICH's option is --disable-static (mpich.static: false).",
    limit=0,
)
def static_archive(context: RuleContext) -> Iterator[Violation]:
    """A static archive duplicates a shared library.

    The archive is larger than the shared library, contains every GPU kernel again, and doubles the
    build time. Only users who link statically need it.
    """
    for file in static_twins(context.install):
        if file.bytes > size_limit("static-archive", context.policy):
            message = f"Duplicates a shared library, and takes {format_size(file.bytes)}."
            yield Violation(file.path, "archive", message, bytes=file.bytes)


@rule(
    "debug-info",
    "note",
    remedy="Compile without -g, or move it to a debug package (objcopy --only-keep-debug).",
    for_mpich="In a variant, set debug_info: split.",
    limit=100_000,
)
def debug_info(context: RuleContext) -> Iterator[Violation]:
    """A file contains debug information.

    Debug information is never loaded, but is stored and shipped with every copy. Detached debug
    files are not reported, nor are files that `duplicate-file` or `static-archive` already covers.
    If the policy sets this rule's severity but no limit, any amount is reported.
    """
    policy = context.policy
    is_any_reported = policy.severity_of("debug-info") and "debug-info" not in (policy.limits or {})
    limit = 0 if is_any_reported else size_limit("debug-info", policy)
    for file in sorted(with_debug_info(context.install), key=lambda file: -file.debug_bytes):
        if file.kind != "debug" and file.debug_bytes > limit:
            message = f"Has {format_size(file.debug_bytes)} of debug information."
            yield Violation(file.path, "debug information", message, bytes=file.debug_bytes)


@rule(
    "duplicate-file",
    "note",
    remedy="Keep one copy, and link the others to it.",
    limit=100_000,
    cause="rule",
)
def duplicate_file(context: RuleContext) -> Iterator[Violation]:
    """A file is a copy of another.

    Wheels and `cp -L` turn a library's links into copies. Hard links are not copies. Files without
    code are reported only if they are 100 kB or more.
    """
    has_custom_limit = "duplicate-file" in (context.policy.limits or {})
    for file, original in duplicate_files(context.install):
        # The default limit is only meant to hide manual pages and headers that packages share.
        ignores_limit = file.contains_code and not has_custom_limit
        if ignores_limit or file.bytes >= size_limit("duplicate-file", context.policy):
            message = f"Duplicates {original.path}, and takes {format_size(file.bytes)}."
            yield Violation(file.path, original.path, message, bytes=file.bytes)
