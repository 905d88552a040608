"""Look up processors by their Spack or compiler names, and compare their features."""

import re
from functools import cache
from typing import Any

from auditor.core.units import release_series
from auditor.spec.compilers import Compilers
from auditor.spec.problems import did_you_mean

CPU_OPTIONS = ("-march", "-mcpu", "-mtune")
# The x86 features that a compiler uses automatically. Others, such as AES, need intrinsics.
_AUTOMATIC_FEATURES = re.compile(r"s?sse[34](_[12])?|popcnt|avx.*|fma4?|xop|f16c|bmi[12]|movbe")
_GCC_NAMES = {"bmi": "bmi1", "sse4": "sse4_2"}


@cache
def _cpus_by_name() -> dict[str, Any]:
    from archspec.cpu import TARGETS

    by_name = {_normalize(name): cpu for name, cpu in TARGETS.items()}
    for cpu in TARGETS.values():
        for entry in cpu.compilers.get("gcc", ())[:1]:
            by_name.setdefault(_normalize(entry.get("name", "")), cpu)
    aliases = {"armv8a": "aarch64", "armv9a": "armv9.0a", "icelakeserver": "icelake"}
    aliases |= {"coreavx2": "haswell", "corei7": "nehalem", "k8": "x86_64"}
    return by_name | {alias: TARGETS[name] for alias, name in aliases.items()}


def _normalize(name: str) -> str:
    return re.sub("[-_]", "", name.lower())


def find_cpu(name: str, *, is_little_endian: bool = True) -> Any | None:
    """Look up a processor. Spack names POWER's two byte orders differently; compilers do not."""
    cpus, key = _cpus_by_name(), _normalize(name)
    if is_little_endian and f"{key}le" in cpus:
        return cpus[f"{key}le"]
    return cpus.get(key) if key else None


def validate_cpu(name: str) -> str:
    if not find_cpu(name):
        names = sorted({cpu.name for cpu in _cpus_by_name().values()})
        suggestion = did_you_mean(name, names).rstrip(".")
        raise ValueError(f"{name!r} is not a known processor; {suggestion}")
    return name


def tuning_flags(name: str, compilers: Compilers) -> list[str]:
    """Return Spack's flags for a target, or no flags if the compiler does not support it."""
    from archspec.cpu import UnsupportedMicroarchitecture

    if not (cpu := find_cpu(name)) or not compilers.release:
        return []
    try:
        return str(cpu.optimization_flags(compilers.family, compilers.release)).split()
    except UnsupportedMicroarchitecture:
        return []


def first_compiler_for(march: str, family: str) -> str | None:
    """Return the first version of the compiler that takes this value of -march or -mcpu."""
    from archspec.cpu import TARGETS

    versions = [
        entry["versions"].partition(":")[0] or "0"
        for cpu in TARGETS.values()
        for entry in cpu.compilers.get(family, ())
        if entry.get("name", cpu.name) == march
    ]
    return min(versions, key=release_series, default=None)


def runs_on(target: Any, oldest: Any) -> bool:
    """Whether code compiled for `target` runs on the processor `oldest`."""
    if oldest.family.name == "x86_64":
        return not any(lacks_feature(oldest, feature) for feature in target.features)
    return bool(target <= oldest)


def lacks_feature(cpu: Any, feature: str) -> bool:
    """Whether `cpu` lacks one of the automatic x86 features, given its Linux or gcc name."""
    name = _GCC_NAMES.get(feature, feature).replace(".", "_")
    available = set(map(_normalize, cpu.features))
    if "ssse3" in cpu.features:
        available.add("sse3")
    return bool(_AUTOMATIC_FEATURES.fullmatch(name)) and _normalize(name) not in available
