"""The commands in a build log, whatever is printed before them."""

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
_TOOLS = ("configure", "cmake", "make", "gmake", "meson", "configure-release", "export")
_BEFORE_AN_ASSIGNMENT = re.compile(r"\++|[$#]|-x|.*\d[Z\]]")
_ASSIGNMENT = re.compile(r"[A-Z]\w*=")


class LoggedCommand(NamedTuple):
    program: str
    arguments: list[str]
    before: list[str]
    """The words ahead of it: a prompt, variables, or libtool."""

    @property
    def is_compiler(self) -> bool:
        return self.program not in _TOOLS


def logical_lines(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Without colours, and with those that a backslash continues joined."""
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
    for end in (at for at, word in enumerate([*words, ";"]) if word in _SEPARATORS):
        if command := _command([unquoted(word) for word in words[start:end]]):
            yield command
        start = end + 1


def unquoted(word: str) -> str:
    return _QUOTED.sub(lambda m: m[1] or m[2] or "", word) if "'" in word or '"' in word else word


def _command(words: list[str]) -> LoggedCommand | None:
    for at, word in enumerate(words):
        name = word.rpartition("/")[2].rpartition("]")[2].lstrip("(")
        if word.startswith("-") or "=" in word:
            continue
        if name in _TOOLS:
            return LoggedCommand(name, words[at + 1 :], words[:at])
        if _COMPILER.fullmatch(name) and words[at - 1] != "--tag":
            is_run = any(each in ("-c", "-o", "-shared") for each in words[at:])
            return LoggedCommand(name, words[at + 1 :], words[:at]) if is_run else None
    # As a shell shows it under `set -x`, or `env` prints it.
    others = [word for word in words if not _ASSIGNMENT.match(word)]
    is_assignment = others != words and all(map(_BEFORE_AN_ASSIGNMENT.fullmatch, others[-1:]))
    return LoggedCommand("export", words, []) if is_assignment else None
