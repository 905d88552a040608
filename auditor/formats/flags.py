"""A compiler's command line, with each flag in one spelling."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import TypeVar

Tag = TypeVar("Tag")

_WITH_VALUE = ("-isystem", "-include", "-idirafter", "--param", "-o", "-MF", "-MT", "-x")
# What an option becomes when the next word is its value.
_JOINTS = {
    **{each: each for each in ("-I", "-L", "-l", "-D", "-U")},
    **{each: f"{each} " for each in _WITH_VALUE},
    **{"-Xlinker": "-Wl,", "--linker-options": "-Wl,", "-z": "-Wl,-z,"},
}
_NVCCS_LINKER_OPTION = re.compile("^(-Xlinker|--linker-options)=")
_LINKER_WITH_VALUE = ("-rpath", "-rpath-link", "-z", "-soname", "-R", "-L", "--unresolved-symbols")
_LONG_LINKER_OPTION = re.compile(
    r"^-(?=(allow-|as-needed|unresolved-|warn-unres|noinhibit-|gc-sec|(dis|en)able-new-))"
)
RUN_PATH = "-Wl,-rpath,"


def canonical(words: Iterable[tuple[str, Tag]]) -> Iterator[tuple[str, Tag]]:
    """`-Wl,-z,now,-rpath -Xlinker /x` becomes `-Wl,-z,now` and `-Wl,-rpath,/x`.

    A flag keeps the tag of its last word.
    """
    rest, waiting = iter(words), ""
    for word, tag in rest:
        if word in _JOINTS:
            value, tag = next(rest, ("", tag))
            word = _JOINTS[word] + value
        word = _NVCCS_LINKER_OPTION.sub("-Wl,", word)
        if not word.startswith("-Wl,"):
            # The compiler hands a bare path on to the linker, in its place.
            if waiting and not word.startswith("-"):
                word = _linker_flag(waiting, word)
            yield word, tag
            waiting = ""
            continue
        for option in word.split(",")[1:]:
            name, equals, value = option.partition("=")
            name = _LONG_LINKER_OPTION.sub("--", name.replace("--rpath", "-rpath"), count=1)
            if waiting:
                yield _linker_flag(waiting, option), tag
                waiting = ""
            elif name in _LINKER_WITH_VALUE and not equals:
                waiting = name
            elif name in _LINKER_WITH_VALUE:
                yield _linker_flag(name, value), tag
            elif option.startswith(("-z", "-R/", "-L")):
                yield _linker_flag(option[:2], option[2:]), tag
            elif option:
                yield f"-Wl,{name}{equals}{value}", tag


def _linker_flag(name: str, value: str) -> str:
    joints = {"-L": "-L", "-R": RUN_PATH, "--unresolved-symbols": f"-Wl,{name}="}
    return joints.get(name, f"-Wl,{name},") + value


def canonical_flags(words: Iterable[str]) -> list[str]:
    return [flag for flag, _ in canonical((word, None) for word in words)]


def run_paths(flag: str) -> list[str]:
    return flag.removeprefix(RUN_PATH).split(":") if flag.startswith(RUN_PATH) else []


@lru_cache(maxsize=4096)
def flag_family(flag: str) -> str | None:
    """Of the flags in one family, the last wins."""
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
    signs = {
        "-march=native": sum(flag.startswith("-mno-") for flag in recorded) > 20,
        "-mtune=native": any("l1-cache-size" in flag for flag in recorded),
    }
    return [flag for flag, is_there in signs.items() if is_there]


def effective_flags(flags: Iterable[str]) -> list[str]:
    """Without those that a later one undoes."""
    return list({flag_family(flag) or flag: flag for flag in flags}.values())


def last_flag(flags: Iterable[str], of_family: str) -> str | None:
    return {flag_family(flag): flag for flag in flags}.get(of_family)
