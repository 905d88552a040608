"""How much of a file was compiled with some flag, from whatever evidence it holds."""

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
"""Less of a file than this is usually a few sources with flags of their own, on purpose."""
_MAX_SILENT = 0.1
"""Even with V=1, a bundled project may keep its own few commands silent."""
_START_UP_BYTES = 1024
_SOURCES = {
    "dwarf": "DW_AT_producer",
    "command-line": ".GCC.command.line",
    "record": "the library's record of its build",
}

FlagTest = Callable[[Compilation], str | None]
"""The flag at fault, if there is one."""


@dataclass(frozen=True)
class FlagShare:
    flag: str
    share: float
    main: Compilation

    @property
    def evidence(self) -> str:
        where = f" of {self.main.example}" if self.main.example else ""
        part = "" if self.share > 0.995 else f"; {max(self.share, 0.01):.0%} of the code"
        return f"{self.flag} in {_SOURCES[self.main.source]}{where}{part}"


def weighted(install: Install, file: File) -> list[tuple[Compilation, float]]:
    """Each with its share of the file's code. What the shares lack of 1 is untold."""
    told = [each for each in file.compilations if each.flags and not _defers_to_sources(each)]
    measured = sum(each.bytes or 0 for each in told)
    whole = max(measured, file.sections.get(".text", 0) - _START_UP_BYTES, 1)
    shares = [(each, each.bytes / whole) for each in told if each.bytes]
    if measured >= whole / 2:
        return shares
    # With link-time optimisation, and in .GCC.command.line, the sources have no sizes.
    others = [
        each for each in told if each.bytes is None and (not measured or each.source != "dwarf")
    ]
    others = others or list(_recorded(install.identity, file))
    units = sum(each.units for each in others)
    return shares + [(each, (1 - measured / whole) * each.units / units) for each in others]


def _defers_to_sources(compilation: Compilation) -> bool:
    """A link-time optimisation with no level of its own takes that of each source."""
    return compilation.compiler.startswith("GNU GIMPLE") and not last_flag(compilation.flags, "-O")


def flag_shares(context: RuleContext, file: File, test: FlagTest) -> Iterator[FlagShare]:
    by_flag = defaultdict(list)
    for compilation, share in weighted(context.install, file):
        if flag := test(compilation):
            by_flag[flag].append((share, compilation))
    for flag, found in by_flag.items():
        main = max(found, key=lambda each: each[0])[1]
        yield FlagShare(flag, sum(share for share, _ in found), main)


def raise_if_flags_unknown(
    context: RuleContext, tells: Callable[[Compilation], object] = bool, *, is_asked: bool = False
) -> None:
    """Ends a rule that needs flags.

    libmpi speaks for an install that has one, but a check that the user asked for also needs the
    flags of most of the libraries' code.
    """
    files = code_files(context)
    untold = {
        file.path: file
        for file in files
        if sum(share for each, share in weighted(context.install, file) if tells(each)) < 0.5
    }
    main = [file for file in files if file.is_core_library] or files
    hint = "; give the whole build log with --build-log" if is_asked else ""
    if all(file.path in untold for file in main):
        raise UnknownError(f"no flags are recorded{hint}")
    libraries = [file for file in files if file.kind != "program"] or files
    # libmpi's archive and its ABI twin are compiled as libmpi is.
    lacking = [file for file in libraries if file.path in untold and not file.is_core_library]
    if is_asked and lacking and _code_bytes(lacking) >= SIGNIFICANT_SHARE * _code_bytes(libraries):
        raise UnknownError(
            f"no flags are recorded in {abbreviated_list([f.path for f in lacking])}{hint}"
        )
    if untold:
        raise PassedInPartError(f"no flags are recorded in {plural(len(untold), 'file')}")


def _code_bytes(files: list[File]) -> int:
    return sum(n for file in files for name, n in file.sections.items() if name.startswith(".text"))


def why_logs_are_incomplete(context: RuleContext, *, for_linker: bool = False) -> str | None:
    """None if the build logs show the commands that made this install."""
    logs = [log for log in context.install.logs if not log.is_config_log]
    if not any(log.links if for_linker else log.compiles for log in logs):
        return f"the log shows no {'link' if for_linker else 'compile'} command; build with V=1"
    if cut := next((log.path for log in logs if log.is_cut_short), None):
        return f"{cut} is cut short"
    if context.is_built_here:
        return None
    silent = sum(log.silent_compiles for log in logs)
    if silent > _MAX_SILENT * sum(log.compiles for log in logs) and not for_linker:
        return f"the log lacks the commands of {plural(silent, 'compile')}; build with V=1"
    linked = {_library_of(name) for log in logs for name in log.outputs}
    for file in _main_libraries(context.install):
        if _library_of(file.name) not in linked:
            return f"the log ends before it links {file.name}"
    return None


def _main_libraries(install: Install) -> list[File]:
    shared = [file for file in install.files if file.kind == "shared-library"]
    of_mpi = [file for file in shared if file.name.startswith("libmpi")]
    return of_mpi or sorted(shared, key=lambda file: file.bytes)[-1:]


def _library_of(name: str) -> str:
    """Packagers rename libmpi to libmpich, or add a hash."""
    return re.sub(r"(-[0-9a-f]{8})?\..*", "", name).replace("libmpich", "libmpi")


def _recorded(identity: Identity, file: File) -> Iterator[Compilation]:
    """MPICH's C flags. From 5.0 only the configure line has them, and its -O may not be last."""
    if (
        "implementation" not in identity.evidence
        or identity.evidence["implementation"].path != file.path
    ):
        return
    compiler, *words = (identity.compilers or {}).get("cc", "").split() or [""]
    flags = [flag for flag in canonical_flags(words) if flag.startswith("-")]
    if not flags:
        flags = [flag for flag in configured_flags(identity, "CFLAGS") if flag_family(flag) != "-O"]
        levels = re.findall(r"--enable-fast=(?:\S*,)?(O\w)\b", identity.configure or "")
        flags += [f"-{level}" for level in levels]
    if flags:
        yield Compilation(source="record", compiler=compiler, flags=flags)


def configured_flags(identity: Identity, variable: str) -> list[str]:
    """The record has lost its quoting, so a value runs to the next word that is no flag."""
    flags: list[str] = []
    for match in re.finditer(rf"(?<![^\s'])(?:MPICHLIB_)?{variable}=", identity.configure or ""):
        words = match.string[match.end() :].replace("'", " ").split()
        flags += takewhile(lambda word: re.match("-[^-]", word), words)
    return canonical_flags(flags)
