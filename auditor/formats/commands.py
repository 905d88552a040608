"""Find the commands in a build log, whatever precedes them on a line."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

MAX_LINE_LENGTH = 4 << 20
_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_WORD = re.compile(r"""(?:[^\s'"`;]|'[^']*'|"[^"]*"|`[^`]*`)+|;""")
_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)\"""")
_SEPARATORS = (";", "&&", "||", "|")
_COMPILER = re.compile(
    r"([\w.]+-){0,4}(g?cc|[gc]\+\+|CC|clang(\+\+)?|gfortran|flang(-new)?|f77|f9[05]|ftn|hipcc"
    r"|nv(cc?|c\+\+|fortran)|i(cc|cpc|cx|cpx|fort|fx)|(amd|arm)(clang(\+\+)?|flang)|xl[cCf]\w*"
    r"|pg(cc|c\+\+|f90|fortran)|h5p?(cc|c\+\+|fc)|osh(cc|cxx|fort)"
    r"|mpi(i?cc|i?cx|cxx|c\+\+|CC|icp[cx]|i?fort|ifx|f77|f90|f08)(\.\w+)?|ld(\.\w+)?)(-[\d.]+)?"
)
_BUILD_TOOLS = ("configure", "cmake", "make", "gmake", "meson", "configure-release", "export")
_ASSIGNMENT_PREFIX = re.compile(r"\++|[$#]|-x|.*\d[Z\]]")
_ASSIGNMENT = re.compile(r"[A-Z]\w*=")


class LoggedCommand(NamedTuple):
    program: str
    arguments: list[str]
    before: list[str]
    """The words before the program, such as a prompt, variable assignments or libtool."""

    @property
    def is_compiler(self) -> bool:
        return self.program not in _BUILD_TOOLS


def logical_lines(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Yield each line and its number, with colours removed and continuation lines joined."""
    start, parts, length = 1, [], 0
    for number, line in enumerate(lines, 1):
        line = _COLOUR.sub("", line).rstrip()
        parts.append(line.removesuffix("\\"))
        length += len(line)
        if not line.endswith("\\") or length > MAX_LINE_LENGTH:
            yield start, " ".join(parts)
            start, parts, length = number + 1, [], 0
    if parts:
        yield start, " ".join(parts)


def commands_in(line: str) -> Iterator[LoggedCommand]:
    words = _WORD.findall(line.removesuffix(")")) if " -" in line or "=" in line else []
    start = 0
    for end in (index for index, word in enumerate([*words, ";"]) if word in _SEPARATORS):
        if command := _parse_command([unquoted(word) for word in words[start:end]]):
            yield command
        start = end + 1


def unquoted(word: str) -> str:
    return _QUOTED.sub(lambda m: m[1] or m[2] or "", word) if "'" in word or '"' in word else word


def _parse_command(words: list[str]) -> LoggedCommand | None:
    for index, word in enumerate(words):
        name = word.rpartition("/")[2].rpartition("]")[2].lstrip("(")
        if word.startswith("-") or "=" in word:
            continue
        if name in _BUILD_TOOLS:
            return LoggedCommand(name, words[index + 1 :], words[:index])
        if _COMPILER.fullmatch(name) and words[index - 1] != "--tag":
            is_invocation = any(flag in ("-c", "-o", "-shared") for flag in words[index:])
            return LoggedCommand(name, words[index + 1 :], words[:index]) if is_invocation else None
    # Variable assignments, as `set -x` or `env` prints them, count as an `export` command.
    others = [word for word in words if not _ASSIGNMENT.match(word)]
    is_assignment = others != words and all(map(_ASSIGNMENT_PREFIX.fullmatch, others[-1:]))
    return LoggedCommand("export", words, []) if is_assignment else None
