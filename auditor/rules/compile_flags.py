"""Rules about the flags that the code was compiled with."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace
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
from auditor.rules.analysis.paths import NON_CPU_MACHINES
from auditor.rules.build_log import log_violation
from auditor.rules.context import RuleContext
from auditor.rules.registry import Violation, code_files, policy_key, rule
from auditor.spec.cpus import find_cpu, lacks_feature, runs_on

_NATIVE = "-march=native"
_DEFAULTS_TO_O0 = re.compile(r"GNU|.*clang version")
_HWCAPS = "glibc-hwcaps/"
# Names of code that a library calls only after checking the processor's features.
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


def _optimisation_level(compilation: Compilation) -> str | None:
    # MPICH's build record may lack a level that its makefiles add.
    implies_o0 = compilation.source != "record" and _DEFAULTS_TO_O0.match(compilation.compiler)
    return last_flag(compilation.flags, "-O") or ("-O0" if implies_o0 else None)


def _unoptimized_flag(compilation: Compilation) -> str | None:
    return "-O0" if _optimisation_level(compilation) == "-O0" else None


@rule(
    "unoptimized",
    "warning",
    remedy="Compile with -O2, and check that no later -O0 overrides it (--build-log shows this). "
    "Setting CFLAGS drops configure's default -O2.",
)
def unoptimized(context: RuleContext) -> Iterator[Violation]:
    """Code was compiled without optimisation.

    Such code runs several times slower. The last `-O` on the command line wins, and the default is
    `-O0`. The finding is a note if under a third of the file's code is affected. MPI's own
    launchers and tools are not reported, since ranks do not run them.
    """
    has_libmpi = any(file.is_core_library for file in context.install.files)
    for file in code_files(context):
        is_tool = file.kind == "program" and not any(n.startswith("libmpi") for n in file.needed)
        if has_libmpi and is_tool:
            continue
        for part in flag_shares(context, file, _unoptimized_flag):
            levels = " ".join(flag for flag in part.main.flags if flag.startswith("-O"))
            evidence = replace(part, flag=levels or "no -O").evidence
            if part.share >= SIGNIFICANT_SHARE:
                message = "Compiled without optimisation, so it runs several times slower."
                yield Violation(file.path, "-O0", message, evidence=evidence)
            else:
                message = "Some of its code is compiled without optimisation."
                yield Violation(file.path, "-O0", message, severity="note", evidence=evidence)
    raise_if_flags_unknown(context, _optimisation_level)


@rule(
    "host-specific-isa",
    "warning",
    remedy="Set -march to the oldest node's processor, never to native; UCX also needs "
    "--disable-optimizations. If every node has this processor, set policy.cpu to it.",
    asked_by=policy_key("cpu"),
    severity_if_asked="error",
    per_target=True,
)
def host_specific_isa(context: RuleContext) -> Iterator[Violation]:
    """Code needs a newer processor than its users may have.

    Older nodes crash with "Illegal instruction". The oldest supported processor comes from
    `policy.cpu` and the targets, Spack's spec, or the profile. gcc records `-march=native` as the
    build host's processor with all its features. Code is assumed to be selected at run time if it
    is a small part of a file, is named after an instruction set, or is in `glibc-hwcaps`. With
    `policy.cpu` or a target's processor, the finding is an error. With `policy.cpu`, files for
    another processor family are reported too.
    """
    policy_cpu = find_cpu(context.policy.cpu) if context.policy.cpu else None
    for file in code_files(context):
        if policy_cpu and _is_for_another_family(file, policy_cpu.family.name):
            message = f"Built for {file.cpu_family}, so it does not run on {policy_cpu.name}."
            remedy = f"Build it for {policy_cpu.family.name}, or correct policy.cpu."
            yield Violation(file.path, str(file.cpu_family), message, remedy)
            continue
        oldest, is_explicit = _oldest_cpu(context, file)
        too_new = [
            (part.flag, part.evidence)
            for part in flag_shares(context, file, partial(_too_new_flag, oldest, is_explicit))
            if part.flag == _NATIVE
            or (part.share >= SIGNIFICANT_SHARE and not _is_dispatched(file, part.main))
        ]
        level = find_cpu(file.isa_level) if file.isa_level and oldest and not too_new else None
        if level and not runs_on(level, oldest) and _HWCAPS not in file.path:
            too_new = [(f"-march={file.isa_level}", f"its ISA note requires {file.isa_level}")]
        for flag, evidence in too_new:
            message = f"Compiled with {flag}, so {_describe_crash(oldest)}."
            yield Violation(file.path, flag, message, evidence=evidence)
    if policy_cpu and not why_logs_are_incomplete(context):
        yield from _check_logged_isa(context, policy_cpu)
    else:
        raise_if_flags_unknown(context, is_required=bool(policy_cpu))


def _describe_crash(cpu: Any) -> str:
    node = f"a node with {cpu.name}" if cpu else "an older node"
    return f"{node} can crash on an illegal instruction"


def _is_for_another_family(file: File, family: str) -> bool:
    if not file.machine or file.machine in NON_CPU_MACHINES:
        return False
    return family not in (("x86", "x86_64") if file.machine == "386" else (file.cpu_family,))


def _check_logged_isa(context: RuleContext, oldest: Any) -> Iterator[Violation]:
    """Check the build logs, which also cover the files that record no flags."""
    for log in context.install.logs:
        for flag, use in log.flags.items():
            compilation = Compilation(source="record", compiler="", flags=[flag])
            too_new = _too_new_flag(oldest, True, compilation)
            # A flag on only a few commands is for code that is selected at run time.
            if too_new == _NATIVE or (too_new and use.commands >= SIGNIFICANT_SHARE * log.compiles):
                message = f"Builds with {flag}, so {_describe_crash(oldest)}."
                yield log_violation(log, use, flag, message)


def _is_dispatched(file: File, compilation: Compilation) -> bool:
    # The name of a prefix or a source tree does not show when code is called, so drop both.
    below_lib = re.split(r"(?:^|/)lib(?:64)?/", file.path)[1:] or [file.name]
    source = "" if file.is_core_library else posixpath.basename(compilation.example or "")
    return _HWCAPS in file.path or bool(_DISPATCHED.search(f"{below_lib[-1]} {source}"))


def _oldest_cpu(context: RuleContext, file: File) -> tuple[Any, bool]:
    """Return the oldest supported CPU, if known, and whether the policy or a package set it."""
    if not file.compilations and not file.isa_level and not file.is_core_library:
        return None, False
    explicit = [_older_cpu(context.policy.cpu, context.nodes.facts.cpu if context.nodes else None)]
    explicit += [p.cpu for p in context.install.packages if p.label == file.package]
    for name in filter(None, (*explicit, *context.profile.cpus)):
        if (cpu := find_cpu(name)) and cpu.family.name == file.cpu_family:
            return cpu, name in explicit
    return None, False


def _older_cpu(by_policy: str | None, on_target: str | None) -> str | None:
    promised, real = find_cpu(by_policy or ""), find_cpu(on_target or "")
    return by_policy if not real or (promised and runs_on(promised, real)) else on_target


def _too_new_flag(oldest: Any, is_explicit: bool, compilation: Compilation) -> str | None:
    """Return the flag that allows instructions which the oldest CPU may lack, if there is one."""
    flags = effective_flags(compilation.flags)
    arch_flag = last_flag(flags, "-march") or last_flag(flags, "-mcpu") or ""
    name, *extensions = arch_flag.partition("=")[2].split("+")
    is_expanded_native = _NATIVE in native_flags(flags)
    if name == "native" or "-xHost" in flags or (is_expanded_native and not is_explicit):
        return _NATIVE
    if not oldest:
        return None
    target = find_cpu(name)
    is_too_new = not runs_on(target, oldest) if target else bool(name) and not is_explicit
    if is_too_new or any(ext.startswith("sve") and ext not in oldest for ext in extensions):
        return _NATIVE if is_expanded_native else arch_flag
    if oldest.family.name != "x86_64":
        return None
    return next((f for f in flags if f.startswith("-m") and lacks_feature(oldest, f[2:])), None)


@rule(
    "fast-math",
    "warning",
    remedy="Use -O3 instead of -Ofast, and remove -ffast-math from compile and link commands.",
)
def fast_math(context: RuleContext) -> Iterator[Violation]:
    """Code was built with unsafe floating-point flags.

    Reductions then mishandle NaN and infinity. Before gcc 13, linking with these flags also adds a
    constructor that flushes denormals to zero in the user's entire process.
    """
    for file in code_files(context):
        unsafe = {part.flag: part.evidence for part in flag_shares(context, file, _fast_math_flag)}
        if symbol := file.flag_symbols.get("-ffast-math"):
            flag = next(iter(unsafe), "-ffast-math")
            message = f"Linked with {flag}, so it flushes denormals to zero in the whole process."
            yield Violation(file.path, flag, message, evidence=f"the constructor {symbol}")
            continue
        for flag, evidence in unsafe.items():
            message = f"Compiled with {flag}, so it mishandles NaN and infinity."
            yield Violation(file.path, flag, message, evidence=evidence)
    raise_if_flags_unknown(context)


def _fast_math_flag(compilation: Compilation) -> str | None:
    flags = effective_flags(compilation.flags)
    unsafe = ("-Ofast", "-ffast-math", "-funsafe-math-optimizations", "-ffinite-math-only")
    return None if "-fno-fast-math" in flags else next((f for f in unsafe if f in flags), None)


@rule(
    "sanitizer",
    "error",
    remedy="Build without -fsanitize.",
    for_mpich="MPICH's --enable-g=asan adds that flag.",
)
def sanitizer(context: RuleContext) -> Iterator[Violation]:
    """Code was built with a sanitizer.

    Such code runs several times slower. An ordinary program that loads it aborts, because the
    sanitizer's runtime must be loaded first. Sanitizers are detected even in stripped files.
    """
    for file in code_files(context):
        if not _SANITIZER_RUNTIME.match(file.name):
            # Reversing keeps the first evidence for each flag.
            for flag, evidence in dict(reversed(list(_find_sanitizers(file)))).items():
                message = f"Built with {flag}, so it is slow and ordinary programs cannot load it."
                yield Violation(file.path, flag, message, evidence=evidence)


def _find_sanitizers(file: File) -> Iterator[tuple[str, str]]:
    """Yield each -fsanitize flag that the file shows signs of, with the evidence."""
    for match in filter(None, map(_SANITIZER_RUNTIME.match, file.needed)):
        yield f"-fsanitize={_SANITIZERS[match[1]]}", f"needs {match.string}"
    if symbols := file.dynamic_symbols:
        # A program may contain the runtime. ASan's and TSan's include UBSan's handlers, so only
        # the first export counts.
        exports = sorted(symbols.exports) if file.kind == "program" else []
        embedded = list(filter(None, map(_SANITIZER_SYMBOL.match, exports)))[:1]
        for used in (*filter(None, map(_SANITIZER_SYMBOL.match, symbols.imports)), *embedded):
            name = _SANITIZERS[(used[1] or used[2]).decode()]
            yield f"-fsanitize={name}", f"calls {used.string.decode(errors='backslashreplace')}"
    for flag, symbol in file.flag_symbols.items():
        if flag.startswith("-fsanitize"):
            yield flag, f"calls {symbol}"
