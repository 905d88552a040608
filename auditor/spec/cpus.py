"""Processors by Spack's names and by the compilers', and what one has that another lacks."""

import re
from functools import cache
from typing import Any

from auditor.spec.problems import did_you_mean

# The x86 features that a compiler uses unasked. The others, such as AES, need intrinsics.
_USED_UNASKED = re.compile(r"s?sse[34](_[12])?|popcnt|avx.*|fma4?|xop|f16c|bmi[12]|movbe")
_GCC_NAMES = {"bmi": "bmi1", "sse4": "sse4_2"}


@cache
def _cpus() -> dict[str, Any]:
    from archspec.cpu import TARGETS

    by_name = {_plain(name): cpu for name, cpu in TARGETS.items()}
    for cpu in TARGETS.values():
        for entry in cpu.compilers.get("gcc", ())[:1]:
            by_name.setdefault(_plain(entry.get("name", "")), cpu)
    aliases = {"armv8a": "aarch64", "armv9a": "armv9.0a", "icelakeserver": "icelake"}
    aliases |= {"coreavx2": "haswell", "corei7": "nehalem", "k8": "x86_64"}
    return by_name | {alias: TARGETS[name] for alias, name in aliases.items()}


def _plain(name: str) -> str:
    return re.sub("[-_]", "", name.lower())


def find_cpu(name: str, *, is_little_endian: bool = True) -> Any | None:
    """POWER has one name for both byte orders among compilers, and two in Spack."""
    cpus, plain = _cpus(), _plain(name)
    return (
        (cpus.get(f"{plain}le") if is_little_endian else None)
        or (plain and cpus.get(plain))
        or None
    )


def known_cpu(name: str) -> str:
    if not find_cpu(name):
        names = sorted({cpu.name for cpu in _cpus().values()})
        raise ValueError(
            f"{name!r} is not a known processor; {did_you_mean(name, names).rstrip('.')}"
        )
    return name


def gcc_flags(name: str, gcc: str) -> list[str]:
    """Those that Spack gives for this target. None if that gcc is too old to know it."""
    from archspec.cpu import UnsupportedMicroarchitecture

    try:
        return str(cpu.optimization_flags("gcc", gcc)).split() if (cpu := find_cpu(name)) else []
    except UnsupportedMicroarchitecture:
        return []


def runs_on(target: Any, oldest: Any) -> bool:
    """Whether code that was compiled for `target` does."""
    if oldest.family.name == "x86_64":
        return not any(missing_features(oldest, feature) for feature in target.features)
    return bool(target <= oldest)


def missing_features(cpu: Any, feature: str) -> bool:
    """Of x86's features, by Linux's name or gcc's."""
    name = _GCC_NAMES.get(feature, feature).replace(".", "_")
    has = {_plain(each) for each in (*cpu.features, *("sse3",) * ("ssse3" in cpu.features))}
    return bool(_USED_UNASKED.fullmatch(name)) and _plain(name) not in has
