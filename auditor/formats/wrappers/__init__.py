"""The flags that compiler wrappers, pkg-config files and libtool archives hand to their users."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from auditor.core.model.flags import FlagRole
from auditor.formats.flags import canonical
from auditor.formats.wrappers.words import ExpansionBudget, Fragment, TrackedText, text_of, words_of

_LANGUAGE = r"(cc|CC|cxx|c\+\+|fort|f77|f90|f08|fc|gcc|gxx|i(cc|cpc|cx|cpx|fort|fx))"
_NOT_A_SCRIPT = r"(\d\w*|gz|in|html|conf|txt|h|hpp|mod|py|rst|md)"
_COMPILERS = ("CC", "CXX", "FC", "F77", "F90")
_DIRECTORIES = ("prefix", "exec_prefix", "libdir", "includedir")
_NOT_A_COMPILER = ("echo", "printf", "set", "shift", "unset", ":")
_OPEN_MPI_FLAGS = ("preprocessor_flags", "compiler_flags_prefix", "compiler_flags", "linker_flags")


@dataclass(frozen=True)
class WrapperSetting:
    text: str
    role: FlagRole
    line: int
    variable: str


def kind_of(name: str) -> str | None:
    return next((kind for kind, (pattern, _) in _KINDS.items() if pattern.fullmatch(name)), None)


def settings(kind: str, text: str) -> list[WrapperSetting]:
    """Those that apply by default, each once."""
    return list(dict.fromkeys(_KINDS[kind][1](text)))


def _flags(words: list[Fragment]) -> Iterator[WrapperSetting]:
    for flag, word in canonical((word.text, word) for word in words):
        yield WrapperSetting(flag, "flag", word.line, word.variable)


def _command(words: list[Fragment]) -> Iterator[WrapperSetting]:
    if words and not words[0].text.startswith("-"):
        yield WrapperSetting(words[0].text, "compiler", words[0].line, words[0].variable)
        words = words[1:]
    yield from _flags(words)


def _script(text: str) -> Iterator[WrapperSetting]:
    from auditor.formats.wrappers.shell import ARGUMENTS, UNKNOWN, Script

    if re.match(r"#!(?!.*\b(ba|da|k|z)?sh\b)", text):
        return
    script = Script(text)
    passing_on = [
        [word for word in words if word.text not in (ARGUMENTS, "exec", "eval")]
        for words in script.commands
        if any(word.text == ARGUMENTS for word in words) and words[0].text not in _NOT_A_COMPILER
    ]
    for words in passing_on:
        yield from _command(words)
    # Where the command is past following, MPICH's names for its parts still tell.
    for name, value in script.variables.items() if not passing_on else ():
        if name in _COMPILERS or name.startswith("final_"):
            yield from _command(list(words_of(value)))
    for name in _DIRECTORIES:
        if (value := script.variables.get(name, [])) and UNKNOWN not in text_of(value):
            yield _directory(value)


def _directory(value: TrackedText) -> WrapperSetting:
    most = max(value, key=lambda piece: len(piece.text))
    return WrapperSetting(text_of(value).strip(), "folder", most.line, most.variable)


def _open_mpi(text: str) -> Iterator[WrapperSetting]:
    """A block that has `compiler_args` applies only when the user gives those."""
    is_default = True
    for number, key, _, value in _assignments(text):
        # Open MPI expands both spellings of its own directories.
        words = _words(re.sub(r"[$@]\{(\w+)\}", r"$\1", value), number, key)
        if key == "compiler_args":
            is_default = not value
        elif is_default and key == "compiler":
            yield from _command(words)
        elif is_default and key in (*_OPEN_MPI_FLAGS, "libs"):
            yield from _flags(words)
        elif is_default and key in _DIRECTORIES and words:
            yield _directory(words)


def _pkg_config(text: str) -> Iterator[WrapperSetting]:
    variables = {"pcfiledir": [Fragment("$pcfiledir", 0)], "pc_sysrootdir": []}
    allowance = ExpansionBudget()
    for number, key, operator, written in _assignments(text):
        value = []
        for part in re.split(r"(\$\{[\w.-]+\})", written.partition("#")[0].replace('"', "")):
            known = variables.get(part[2:-1]) if part.startswith("${") else None
            value += [Fragment(part, number, key)] if known is None else allowance.taken(known)
        if operator == "=":
            variables[key] = value
            if key in _DIRECTORIES and value:
                yield _directory(value)
        elif key.lower() in ("cflags", "libs"):
            placed = (word._replace(line=word.line or number) for word in words_of(value))
            yield from _flags(list(placed))
        elif key.lower().startswith(("requires", "version", "libs")):
            yield WrapperSetting(text_of(value).strip(), "field", number, key)


def _libtool(text: str) -> Iterator[WrapperSetting]:
    for number, key, _, value in _assignments(text):
        if key in ("inherited_linker_flags", "dependency_libs"):
            yield from _flags(_words(value.strip("'\""), number, key))
        elif key == "libdir":
            yield WrapperSetting(value.strip("'\""), "folder", number, key)


def _assignments(text: str) -> Iterator[tuple[int, str, str, str]]:
    line, counted = 1, 0
    for match in re.finditer(r"(?m)^[ \t]*([\w.-]+)[ \t]*([=:])((?:\\\n|.)*)", text):
        line, counted = line + text.count("\n", counted, match.start()), match.start()
        yield line, match[1], match[2], match[3].replace("\\\n", " ").strip()


def _words(value: str, line: int, key: str) -> list[Fragment]:
    return [Fragment(word, line, key) for word in value.split()]


_KINDS: dict[str, tuple[re.Pattern[str], Callable[[str], Iterator[WrapperSetting]]]] = {
    "open-mpi-wrapper": (re.compile(r".+-wrapper-data\.txt"), _open_mpi),
    "pkg-config": (re.compile(r".+\.pc"), _pkg_config),
    "libtool": (re.compile(r".+\.la"), _libtool),
    "wrapper": (
        re.compile(rf"(mpi|h5p?){_LANGUAGE}(_abi|[.-](?!{_NOT_A_SCRIPT}$)[\w-]+)?"),
        _script,
    ),
}
