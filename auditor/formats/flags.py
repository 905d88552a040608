"""Normalise compiler command lines, so that each flag has one spelling."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import TypeVar

Tag = TypeVar("Tag")

_OPTIONS_WITH_VALUE = ("-isystem", "-include", "-idirafter", "--param", "-o", "-MF", "-MT", "-x")
# For each option whose value is the next word, the prefix that is joined to that value.
_JOINED_PREFIXES = {
    **{option: option for option in ("-I", "-L", "-l", "-D", "-U")},
    **{option: f"{option} " for option in _OPTIONS_WITH_VALUE},
    **{"-Xlinker": "-Wl,", "--linker-options": "-Wl,", "-z": "-Wl,-z,"},
}
_NVCC_LINKER_OPTION = re.compile("^(-Xlinker|--linker-options)=")
_LD_VALUE_OPTIONS = ("-rpath", "-rpath-link", "-z", "-soname", "-R", "-L", "--unresolved-symbols")
_LONG_LINKER_OPTION = re.compile(
    r"^-(?=(allow-|as-needed|unresolved-|warn-unres|noinhibit-|gc-sec|(dis|en)able-new-))"
)
RUN_PATH = "-Wl,-rpath,"


def canonical(words: Iterable[tuple[str, Tag]]) -> Iterator[tuple[str, Tag]]:
    """`-Wl,-z,now,-rpath -Xlinker /x` becomes `-Wl,-z,now` and `-Wl,-rpath,/x`.

    Each flag keeps the tag of its last word.
    """
    rest, pending_option = iter(words), ""
    for word, tag in rest:
        if word in _JOINED_PREFIXES:
            value, tag = next(rest, ("", tag))
            word = _JOINED_PREFIXES[word] + value
        word = _NVCC_LINKER_OPTION.sub("-Wl,", word)
        if not word.startswith("-Wl,"):
            # The compiler passes a bare path to the linker in order, so it can be the value.
            if pending_option and not word.startswith("-"):
                word = _linker_flag(pending_option, word)
            yield word, tag
            pending_option = ""
            continue
        for option in word.split(",")[1:]:
            name, equals, value = option.partition("=")
            name = _LONG_LINKER_OPTION.sub("--", name.replace("--rpath", "-rpath"), count=1)
            if pending_option:
                yield _linker_flag(pending_option, option), tag
                pending_option = ""
            elif name in _LD_VALUE_OPTIONS and not equals:
                pending_option = name
            elif name in _LD_VALUE_OPTIONS:
                yield _linker_flag(name, value), tag
            elif option.startswith(("-z", "-R/", "-L")):
                yield _linker_flag(option[:2], option[2:]), tag
            elif option:
                yield f"-Wl,{name}{equals}{value}", tag


def _linker_flag(name: str, value: str) -> str:
    prefixes = {"-L": "-L", "-R": RUN_PATH, "--unresolved-symbols": f"-Wl,{name}="}
    return prefixes.get(name, f"-Wl,{name},") + value


def canonical_flags(words: Iterable[str]) -> list[str]:
    return [flag for flag, _ in canonical((word, None) for word in words)]


def run_paths(flag: str) -> list[str]:
    return flag.removeprefix(RUN_PATH).split(":") if flag.startswith(RUN_PATH) else []


@lru_cache(maxsize=4096)
def flag_family(flag: str) -> str | None:
    """Name the group of flags that override this one, such as `-O` for `-O2`. The last wins."""
    if re.fullmatch(r"-O(\d*|[gsz]|fast)", flag):
        return "-O"
    if match := re.fullmatch(r"(-march|-mcpu|-mtune|-std)=.*", flag):
        return match[1]
    if match := re.fullmatch(r"(-[fm])(?:no-)?([\w.-]+)", flag):
        return match[1] + re.sub("(?<=stack-protector)-.*", "", match[2])
    if match := re.fullmatch(r"(-Wl,-z,)(?:no)?(execstack|text|relro)", flag):
        return match[1] + match[2]
    return None


def native_flags(recorded: Sequence[str]) -> list[str]:
    """gcc records -march=native as every feature, on or off, and -mtune=native as cache sizes."""
    detected = {
        "-march=native": sum(flag.startswith("-mno-") for flag in recorded) > 20,
        "-mtune=native": any("l1-cache-size" in flag for flag in recorded),
    }
    return [flag for flag, is_detected in detected.items() if is_detected]


def effective_flags(flags: Iterable[str]) -> list[str]:
    """Drop the flags that a later flag overrides."""
    return list({flag_family(flag) or flag: flag for flag in flags}.values())


def last_flag(flags: Iterable[str], family: str) -> str | None:
    return {flag_family(flag): flag for flag in flags}.get(family)
