"""A compiler's command line, with each flag in one spelling."""

import re
from collections.abc import Iterable, Iterator
from typing import TypeVar

Tag = TypeVar("Tag")

_JOINED = ("-I", "-L", "-l", "-D", "-U")
_WITH_VALUE = ("-isystem", "-include", "-idirafter", "--param", "-o", "-MF", "-MT", "-x")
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
        if word in (*_JOINED, *_WITH_VALUE, "-Xlinker", "-z"):
            value, tag = next(rest, ("", tag))
            joints = {"-Xlinker": "-Wl,", "-z": "-Wl,-z,"} | {each: each for each in _JOINED}
            word = joints.get(word, f"{word} ") + value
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


def spelled(words: Iterable[str]) -> list[str]:
    return [flag for flag, _ in canonical((word, None) for word in words)]


def run_paths(flag: str) -> list[str]:
    return flag.removeprefix(RUN_PATH).split(":") if flag.startswith(RUN_PATH) else []


def family(flag: str) -> str | None:
    """Of the flags in one family, the last wins."""
    if re.fullmatch(r"-O(\d*|[gsz]|fast)", flag):
        return "-O"
    if match := re.fullmatch(r"(-march|-mcpu|-mtune|-std)=.*", flag):
        return match[1]
    if match := re.fullmatch(r"(-[fm])(?:no-)?([\w.-]+)", flag):
        return match[1] + re.sub("(?<=stack-protector)-.*", "", match[2])
    return None


def in_effect(flags: Iterable[str]) -> list[str]:
    """Without those that a later one undoes."""
    return list({family(flag) or flag: flag for flag in flags}.values())


def last(flags: Iterable[str], of_family: str) -> str | None:
    return {family(flag): flag for flag in flags}.get(of_family)
