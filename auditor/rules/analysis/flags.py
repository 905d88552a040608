"""Estimate how much of a file's code was compiled with a flag."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import takewhile

from auditor.core.model.flags import Compilation
from auditor.core.model.install import File, Identity, Install
from auditor.core.units import abbreviated_list, plural
from auditor.formats.flags import canonical_flags, flag_family, last_flag
from auditor.rules.context import RuleContext
from auditor.rules.registry import PassedInPartError, UnknownError, code_files

SIGNIFICANT_SHARE = 1 / 3
"""A smaller share of a file is usually a few sources that have their own flags on purpose."""
_MAX_SILENT_SHARE = 0.1
"""Even with V=1, a bundled project may hide its few compile commands."""
_STARTUP_CODE_BYTES = 1024
_SOURCE_LABELS = {
    "dwarf": "DW_AT_producer",
    "command-line": ".GCC.command.line",
    "record": "the library's build information",
}

FlagTest = Callable[[Compilation], str | None]
"""A function that returns the offending flag of a compilation, or None."""


@dataclass(frozen=True)
class FlagShare:
    flag: str
    share: float
    main: Compilation
    """The compilation that contributes most to the share."""

    @property
    def evidence(self) -> str:
        where = f" of {self.main.example}" if self.main.example else ""
        part = "" if self.share > 0.995 else f"; {max(self.share, 0.01):.0%} of the code"
        return f"{self.flag} in {_SOURCE_LABELS[self.main.source]}{where}{part}"


def _compilation_shares(install: Install, file: File) -> list[tuple[Compilation, float]]:
    """Pair each compilation with its share of the file's code. The rest has unknown flags."""
    known = [c for c in file.compilations if c.flags and not _defers_to_sources(c)]
    measured = sum(compilation.bytes or 0 for compilation in known)
    total = max(measured, file.sections.get(".text", 0) - _STARTUP_CODE_BYTES, 1)
    shares = [(c, c.bytes / total) for c in known if c.bytes]
    if measured >= total / 2:
        return shares
    # With link-time optimisation, and in .GCC.command.line, the sources have no sizes.
    unsized = [c for c in known if c.bytes is None and (not measured or c.source != "dwarf")]
    unsized = unsized or list(_compilations_from_identity(install.identity, file))
    units = sum(compilation.units for compilation in unsized)
    return shares + [(c, (1 - measured / total) * c.units / units) for c in unsized]


def _defers_to_sources(compilation: Compilation) -> bool:
    """Link-time optimisation without an -O option uses the level of each source file."""
    return compilation.compiler.startswith("GNU GIMPLE") and not last_flag(compilation.flags, "-O")


def flag_shares(context: RuleContext, file: File, test: FlagTest) -> Iterator[FlagShare]:
    by_flag = defaultdict(list)
    for compilation, share in _compilation_shares(context.install, file):
        if flag := test(compilation):
            by_flag[flag].append((share, compilation))
    for flag, shares in by_flag.items():
        _, main = max(shares, key=lambda pair: pair[0])
        yield FlagShare(flag, sum(share for share, _ in shares), main)


def raise_if_flags_unknown(
    context: RuleContext,
    shows: Callable[[Compilation], object] = bool,
    *,
    is_required: bool = False,
) -> None:
    """End a rule as unknown, or as passed in part, if files do not record their flags.

    Only compilations for which `shows` is true count. The flags of libmpi are normally enough,
    but a check that the user asked for also needs the flags of most of the libraries' code.
    """
    files = code_files(context)
    unknown = {
        file.path
        for file in files
        if sum(share for c, share in _compilation_shares(context.install, file) if shows(c)) < 0.5
    }
    main = [file for file in files if file.is_core_library] or files
    hint = "; pass the complete build log with --build-log" if is_required else ""
    if all(file.path in unknown for file in main):
        raise UnknownError(f"no flags are recorded{hint}")
    libraries = [file for file in files if file.kind != "program"] or files
    # libmpi.a and libmpi_abi are compiled with the same flags as libmpi.
    lacking = [file for file in libraries if file.path in unknown and not file.is_core_library]
    if (
        is_required
        and lacking
        and _code_bytes(lacking) >= SIGNIFICANT_SHARE * _code_bytes(libraries)
    ):
        paths = abbreviated_list([file.path for file in lacking])
        raise UnknownError(f"no flags are recorded in {paths}{hint}")
    if unknown:
        raise PassedInPartError(f"no flags are recorded in {plural(len(unknown), 'file')}")


def _code_bytes(files: list[File]) -> int:
    return sum(n for file in files for name, n in file.sections.items() if name.startswith(".text"))


def why_logs_are_incomplete(context: RuleContext, *, for_linker: bool = False) -> str | None:
    """Return what the build logs lack, or None if they show how this install was built."""
    logs = [log for log in context.install.logs if not log.is_config_log]
    if not any(log.links if for_linker else log.compiles for log in logs):
        return f"the log shows no {'link' if for_linker else 'compile'} command; build with V=1"
    if truncated := next((log.path for log in logs if log.is_cut_short), None):
        return f"{truncated} is cut short"
    if context.is_built_here:
        return None
    silent = sum(log.silent_compiles for log in logs)
    if silent > _MAX_SILENT_SHARE * sum(log.compiles for log in logs) and not for_linker:
        return f"the log lacks the commands of {plural(silent, 'compile')}; build with V=1"
    linked = {_base_library_name(name) for log in logs for name in log.outputs}
    for file in _main_binaries(context.install):
        if _base_library_name(file.name) not in linked:
            return f"the log ends before it links {file.name}"
    return None


def _main_binaries(install: Install) -> list[File]:
    """Return the files that a complete log must link. Hydra may be built after libmpi."""
    shared = [file for file in install.files if file.kind == "shared-library"]
    mpi_libraries = [file for file in shared if file.name.startswith("libmpi")]
    programs = [file for file in install.files if file.kind == "program"]
    hydra = [file for file in programs if file.name.startswith(("hydra_", "mpiexec.hydra"))]
    return (mpi_libraries or sorted(shared, key=lambda file: file.bytes)[-1:]) + hydra


def _base_library_name(name: str) -> str:
    """Undo packagers' renaming, which turns libmpi into libmpich or appends a hash."""
    return re.sub(r"(-[0-9a-f]{8})?\..*", "", name).replace("libmpich", "libmpi")


def _compilations_from_identity(identity: Identity, file: File) -> Iterator[Compilation]:
    """Yield MPICH's C flags. From 5.0, only the configure line records them."""
    evidence = identity.evidence.get("implementation")
    if evidence is None or evidence.path != file.path:
        return
    compiler, *words = (identity.compilers or {}).get("cc", "").split() or [""]
    flags = [flag for flag in canonical_flags(words) if flag.startswith("-")]
    if not flags:
        # A later -O may override the one in CFLAGS.
        flags = [flag for flag in configured_flags(identity, "CFLAGS") if flag_family(flag) != "-O"]
        levels = re.findall(r"--enable-fast=(?:\S*,)?(O\w)\b", identity.configure or "")
        flags += [f"-{level}" for level in levels]
    if flags:
        yield Compilation(source="record", compiler=compiler, flags=flags)


def configured_flags(identity: Identity, variable: str) -> list[str]:
    """The configure line has lost its quoting, so a value ends at the first non-flag word."""
    flags: list[str] = []
    for match in re.finditer(rf"(?<![^\s'])(?:MPICHLIB_)?{variable}=", identity.configure or ""):
        words = match.string[match.end() :].replace("'", " ").split()
        flags += takewhile(lambda word: re.match("-[^-]", word), words)
    return canonical_flags(flags)
