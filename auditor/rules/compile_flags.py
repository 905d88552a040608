"""Rules about the flags that the code was compiled with."""

import posixpath
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from auditor.core.model.flags import Compilation
from auditor.core.model.install import File
from auditor.formats.flags import effective_flags, last_flag, native_flags
from auditor.rules.analysis.flags import (
    SIGNIFICANT_SHARE,
    flag_shares,
    raise_if_flags_unknown,
    why_logs_are_incomplete,
)
from auditor.rules.build_log import seen_at
from auditor.rules.context import RuleContext
from auditor.rules.registry import Violation, code_files, policy_key, rule
from auditor.spec.cpus import find_cpu, missing_features, runs_on

_NO_LEVEL, _NATIVE = "-O0", "-march=native"
_OPTIMISES_ONLY_IF_ASKED = re.compile(r"GNU|.*clang version")
_NOT_A_CPU = ("cuda", "amdgpu", "bpf", "none")
_HYDRA = " MPICH gives Hydra no -O unless CFLAGS has one."
_HWCAPS = "glibc-hwcaps/"
# Code that its library calls only after asking the processor.
_DISPATCHED = re.compile(
    rf"(?<![a-z])(avx|sse\d|sve|simd|haswell|skylake|x86-64-v\d|{_HWCAPS})", re.IGNORECASE
)
_SANITIZER_RUNTIME = re.compile(r"lib(?:clang_rt\.)?(a|t|m|l|ub|hwa)san[\w-]*\.(so|a)")
_SANITIZER_SYMBOL = re.compile(rb"__(a|t|m|hwa)san_init$|__(ub)san_handle_")
_SANITIZERS = {
    "a": "address",
    "t": "thread",
    "m": "memory",
    "l": "leak",
    "ub": "undefined",
    "hwa": "hwaddress",
}


def _level(compilation: Compilation) -> str | None:
    """MPICH's record may lack a level that its makefiles add."""
    is_complete = compilation.source != "record" and _OPTIMISES_ONLY_IF_ASKED.match(
        compilation.compiler
    )
    return last_flag(compilation.flags, "-O") or (_NO_LEVEL if is_complete else None)


@rule(
    "unoptimized",
    "warning",
    remedy="Compile with -O2, and see that no later -O0 undoes it (--build-log shows that). "
    "Setting CFLAGS drops configure's own -O2.",
)
def unoptimized(context: RuleContext) -> Iterator[Violation]:
    """Code was compiled without optimisation.

    It runs several times slower. The last `-O` on the line wins, and none means `-O0`. It is a
    note when under a third of the file's code is affected, and in an MPI's own launchers and tools,
    where no rank spends its time.
    """
    is_an_mpi = any(file.is_core_library for file in context.install.files)
    for file in code_files(context):
        for found in flag_shares(
            context, file, lambda each: _NO_LEVEL if _level(each) == _NO_LEVEL else None
        ):
            levels = " ".join(flag for flag in found.main.flags if flag.startswith("-O"))
            evidence = found.evidence.replace(_NO_LEVEL, levels or "no -O", 1)
            if is_an_mpi and _is_a_tool(file):
                message = "Is compiled without optimisation, but no rank runs it."
                remedy = "Nothing need be done." + _HYDRA * context.is_mpich(file.path)
                yield Violation(file.path, _NO_LEVEL, message, remedy, "note", evidence=evidence)
            elif found.share >= SIGNIFICANT_SHARE:
                message = "Is compiled without optimisation, so it runs several times slower."
                yield Violation(file.path, _NO_LEVEL, message, evidence=evidence)
            else:
                message = "Has some code that is compiled without optimisation."
                yield Violation(file.path, _NO_LEVEL, message, severity="note", evidence=evidence)
    raise_if_flags_unknown(context, _level)


def _is_a_tool(file: File) -> bool:
    return file.kind == "program" and not any(name.startswith("libmpi") for name in file.needed)


@rule(
    "host-specific-isa",
    "warning",
    remedy="Name the oldest node's processor with -march, never native; UCX needs "
    "--disable-optimizations. If every node has this one, say so in policy.cpu.",
    asked_by=policy_key("cpu"),
    severity_if_asked="error",
)
def host_specific_isa(context: RuleContext) -> Iterator[Violation]:
    """Code needs a newer processor than its users may have.

    Older nodes stop with "Illegal instruction". The baseline is `policy.cpu`, Spack's target, or
    the profile's. gcc records `-march=native` as the build host's processor and all its features.
    A small part of a file, or one that is named for an instruction set or lies in `glibc-hwcaps`,
    is taken to be chosen at run time. Against `policy.cpu` it is an error, and so is a file for
    another family of processors.
    """
    asked = find_cpu(context.policy.cpu) if context.policy.cpu else None
    for file in code_files(context):
        if asked and _is_for_another_family(file, asked.family.name):
            message = f"Is for {file.cpu_family}, so it does not run on {asked.name}."
            remedy = f"Build it for {asked.family.name}, or correct policy.cpu."
            yield Violation(file.path, str(file.cpu_family), message, remedy)
            continue
        oldest, is_stated = _oldest_cpu(context, file)
        users = f"a node with {oldest.name}" if oldest else "an older node"
        found = [
            (each.flag, each.evidence)
            for each in flag_shares(context, file, partial(_beyond, oldest, is_stated))
            if each.flag == _NATIVE
            or (each.share >= SIGNIFICANT_SHARE and not _is_dispatched(file, each.main))
        ]
        level = find_cpu(file.isa_level) if file.isa_level and oldest and not found else None
        if level and not runs_on(level, oldest) and _HWCAPS not in file.path:
            found = [(f"-march={file.isa_level}", f"its ISA note needs {file.isa_level}")]
        for flag, evidence in found:
            message = f"Is compiled with {flag}, so {users} can stop on an illegal instruction."
            yield Violation(file.path, flag, message, evidence=evidence)
    if asked and not why_logs_are_incomplete(context):
        yield from _logged_beyond(context, asked)
    else:
        raise_if_flags_unknown(context, is_asked=bool(asked))


def _is_for_another_family(file: File, family: str) -> bool:
    if not file.machine or file.machine in _NOT_A_CPU:
        return False
    return family not in (("x86", "x86_64") if file.machine == "386" else (file.cpu_family,))


def _logged_beyond(context: RuleContext, oldest: Any) -> Iterator[Violation]:
    """For the files that record no flags. A few commands are for code chosen at run time."""
    for log in context.install.logs:
        for flag, sighting in log.flags.items():
            alone = Compilation(source="record", compiler="", flags=[flag])
            found = _beyond(oldest, True, alone)
            if found and (
                found == _NATIVE or sighting.commands >= SIGNIFICANT_SHARE * log.compiles
            ):
                users = f"a node with {oldest.name}"
                message = f"Builds with {flag}, so {users} can stop on an illegal instruction."
                yield seen_at(log, sighting, flag, message)


def _is_dispatched(file: File, compilation: Compilation) -> bool:
    """The name of a prefix or a source tree says what was built, not when it is called."""
    in_lib = re.split(r"(?:^|/)lib(?:64)?/", file.path)[1:] or [file.name]
    source = "" if file.is_core_library else posixpath.basename(compilation.example or "")
    return _HWCAPS in file.path or bool(_DISPATCHED.search(f"{in_lib[-1]} {source}"))


def _oldest_cpu(context: RuleContext, file: File) -> tuple[Any, bool]:
    """None where nothing says, and whether it was stated and not the profile's."""
    if not file.compilations and not file.isa_level and not file.is_core_library:
        return None, False
    stated = [
        context.policy.cpu,
        *(p.cpu for p in context.install.packages if p.label == file.package),
    ]
    for name in filter(None, (*stated, *context.profile.cpus)):
        if (cpu := find_cpu(name)) and cpu.family.name == file.cpu_family:
            return cpu, name in stated
    return None, False


def _beyond(oldest: Any, is_stated: bool, compilation: Compilation) -> str | None:
    flags = effective_flags(compilation.flags)
    choice = last_flag(flags, "-march") or last_flag(flags, "-mcpu") or ""
    name, *extensions = choice.partition("=")[2].split("+")
    is_expanded = _NATIVE in native_flags(flags)
    if name == "native" or "-xHost" in flags or (is_expanded and not is_stated):
        return _NATIVE
    if not oldest:
        return None
    target = find_cpu(name)
    is_too_new = not runs_on(target, oldest) if target else bool(name) and not is_stated
    if is_too_new or any(each.startswith("sve") and each not in oldest for each in extensions):
        return _NATIVE if is_expanded else choice
    is_x86 = oldest.family.name == "x86_64"
    return next(
        (f for f in flags if is_x86 and f.startswith("-m") and missing_features(oldest, f[2:])),
        None,
    )


@rule(
    "fast-math",
    "warning",
    remedy="Use -O3 in place of -Ofast, and take -ffast-math off the compile and link lines.",
)
def fast_math(context: RuleContext) -> Iterator[Violation]:
    """Code was built with unsafe floating-point flags.

    Reductions then mishandle NaN and infinity. Before gcc 13, linking with them also adds a
    constructor that flushes denormals to zero in the whole of the user's process.
    """
    for file in code_files(context):
        found = {each.flag: each.evidence for each in flag_shares(context, file, _unsafe_math)}
        if symbol := file.flag_symbols.get("-ffast-math"):
            flag = next(iter(found), "-ffast-math")
            message = f"Is linked with {flag}, and flushes denormals to zero in the whole process."
            yield Violation(file.path, flag, message, evidence=f"the constructor {symbol}")
            continue
        for flag, evidence in found.items():
            message = f"Is compiled with {flag}, so it mishandles NaN and infinity."
            yield Violation(file.path, flag, message, evidence=evidence)
    raise_if_flags_unknown(context)


def _unsafe_math(compilation: Compilation) -> str | None:
    flags = effective_flags(compilation.flags)
    unsafe = ("-Ofast", "-ffast-math", "-funsafe-math-optimizations", "-ffinite-math-only")
    return None if "-fno-fast-math" in flags else next((f for f in unsafe if f in flags), None)


@rule(
    "sanitizer",
    "error",
    remedy="Build without -fsanitize.",
    for_mpich="MPICH's --enable-g=asan adds it.",
)
def sanitizer(context: RuleContext) -> Iterator[Violation]:
    """Code was built with a sanitizer.

    It runs several times slower, and an ordinary program that loads it stops because the
    sanitizer's runtime did not come first. That shows even in a stripped file.
    """
    for file in code_files(context):
        if not _SANITIZER_RUNTIME.match(file.name):
            for flag, evidence in dict(reversed(list(_sanitizers(file)))).items():
                message = f"Is built with {flag}: it is slow, and ordinary programs cannot load it."
                yield Violation(file.path, flag, message, evidence=evidence)


def _sanitizers(file: File) -> Iterator[tuple[str, str]]:
    for match in filter(None, map(_SANITIZER_RUNTIME.match, file.needed)):
        yield f"-fsanitize={_SANITIZERS[match[1]]}", f"needs {match.string}"
    if symbols := file.dynamic_symbols:
        # A program may hold the runtime, where that of ASan and TSan has UBSan's handlers too.
        own = sorted(symbols.exports) if file.kind == "program" else []
        held = list(filter(None, map(_SANITIZER_SYMBOL.match, own)))[:1]
        for used in (*filter(None, map(_SANITIZER_SYMBOL.match, symbols.imports)), *held):
            name = _SANITIZERS[(used[1] or used[2]).decode()]
            yield f"-fsanitize={name}", f"calls {used.string.decode(errors='backslashreplace')}"
    for flag, symbol in file.flag_symbols.items():
        if flag.startswith("-fsanitize"):
            yield flag, f"calls {symbol}"
