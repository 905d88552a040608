"""Read the flags that compiler wrappers and pkg-config, CMake and libtool files pass to users."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from auditor.core.model.flags import FlagRole
from auditor.formats.flags import canonical
from auditor.formats.wrappers.cmake import cmake_flags
from auditor.formats.wrappers.words import ExpansionBudget, Fragment, TrackedText, text_of, words_of

_LANGUAGE = r"(cc|CC|cxx|c\+\+|fort|f77|f90|f08|fc|gcc|gxx|i(cc|cpc|cx|cpx|fort|fx))"
_NON_SCRIPT_SUFFIX = r"(\d\w*|gz|in|html|conf|txt|h|hpp|mod|py|rst|md)"
_SCRIPT_NAME = rf"(mpi|h5p?){_LANGUAGE}(_abi|[.-](?!{_NON_SCRIPT_SUFFIX}$)[\w-]+)?"
_COMPILER_VARIABLES = ("CC", "CXX", "FC", "F77", "F90")
_DIRECTORY_KEYS = ("prefix", "exec_prefix", "libdir", "includedir")
_SHELL_BUILTINS = ("echo", "printf", "set", "shift", "unset", ":")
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
    """List the settings that apply by default, without duplicates."""
    return list(dict.fromkeys(_KINDS[kind][1](text)))


def _flag_settings(words: list[Fragment]) -> Iterator[WrapperSetting]:
    for flag, word in canonical((word.text, word) for word in words):
        yield WrapperSetting(flag, "flag", word.line, word.variable)


def _command_settings(words: list[Fragment]) -> Iterator[WrapperSetting]:
    if words and not words[0].text.startswith("-"):
        yield WrapperSetting(words[0].text, "compiler", words[0].line, words[0].variable)
        words = words[1:]
    yield from _flag_settings(words)


def _parse_script(text: str) -> Iterator[WrapperSetting]:
    from auditor.formats.wrappers.shell import ARGUMENTS, UNKNOWN, Script

    if re.match(r"#!(?!.*\b(ba|da|k|z)?sh\b)", text):
        return
    script = Script(text)
    forwarding = [
        [word for word in words if word.text not in (ARGUMENTS, "exec", "eval")]
        for words in script.commands
        if any(word.text == ARGUMENTS for word in words) and words[0].text not in _SHELL_BUILTINS
    ]
    for words in forwarding:
        yield from _command_settings(words)
    # If the command could not be traced, fall back on the variables that MPICH builds it from.
    for name, value in script.variables.items():
        if not forwarding and (name in _COMPILER_VARIABLES or name.startswith("final_")):
            yield from _command_settings(list(words_of(value)))
    for name in _DIRECTORY_KEYS:
        if (value := script.variables.get(name, [])) and UNKNOWN not in text_of(value):
            yield _directory_setting(value)


def _directory_setting(value: TrackedText) -> WrapperSetting:
    longest = max(value, key=lambda fragment: len(fragment.text))
    return WrapperSetting(text_of(value).strip(), "folder", longest.line, longest.variable)


def _parse_open_mpi(text: str) -> Iterator[WrapperSetting]:
    """Skip blocks with `compiler_args`, which apply only when the user passes those arguments."""
    is_default = True
    # The wrapper of a language that was not built only says so.
    if re.search(r"(?m)^required_file=not supported", text):
        return
    for line, key, _, value in _assignments(text):
        # Open MPI expands both spellings of its own directories.
        words = _words(re.sub(r"[$@]\{(\w+)\}", r"$\1", value), line, key)
        if key == "compiler_args":
            is_default = not value
        elif is_default and key == "compiler":
            yield from _command_settings(words)
        elif is_default and key in (*_OPEN_MPI_FLAGS, "libs"):
            yield from _flag_settings(words)
        elif is_default and key in _DIRECTORY_KEYS and words:
            yield _directory_setting(words)


def _parse_pkg_config(text: str) -> Iterator[WrapperSetting]:
    variables = {"pcfiledir": [Fragment("$pcfiledir", 0)], "pc_sysrootdir": []}
    budget = ExpansionBudget()
    for line, key, operator, raw_value in _assignments(text):
        value = []
        for part in re.split(r"(\$\{[\w.-]+\})", raw_value.partition("#")[0].replace('"', "")):
            expansion = variables.get(part[2:-1]) if part.startswith("${") else None
            value += [Fragment(part, line, key)] if expansion is None else budget.charge(expansion)
        if operator == "=":
            variables[key] = value
            if key in _DIRECTORY_KEYS and value:
                yield _directory_setting(value)
        elif key.lower() in ("cflags", "libs"):
            words = [word._replace(line=word.line or line) for word in words_of(value)]
            yield from _flag_settings(words)
        elif key.lower().startswith(("requires", "version", "libs")):
            yield WrapperSetting(text_of(value).strip(), "field", line, key)


def _parse_libtool(text: str) -> Iterator[WrapperSetting]:
    for line, key, _, value in _assignments(text):
        if key in ("inherited_linker_flags", "dependency_libs"):
            yield from _flag_settings(_words(value.strip("'\""), line, key))
        elif key == "libdir":
            yield WrapperSetting(value.strip("'\""), "folder", line, key)


def _parse_cmake(text: str) -> Iterator[WrapperSetting]:
    return (
        WrapperSetting(flag.text, "flag", flag.line, flag.variable) for flag in cmake_flags(text)
    )


def _assignments(text: str) -> Iterator[tuple[int, str, str, str]]:
    """Yield the line number, key, operator and value of each assignment."""
    line, position = 1, 0
    for match in re.finditer(r"(?m)^[ \t]*([\w.-]+)[ \t]*([=:])((?:\\\n|.)*)", text):
        line, position = line + text.count("\n", position, match.start()), match.start()
        yield line, match[1], match[2], match[3].replace("\\\n", " ").strip()


def _words(value: str, line: int, key: str) -> list[Fragment]:
    return [Fragment(word, line, key) for word in value.split()]


_KINDS: dict[str, tuple[re.Pattern[str], Callable[[str], Iterator[WrapperSetting]]]] = {
    "open-mpi-wrapper": (re.compile(r".+-wrapper-data\.txt"), _parse_open_mpi),
    "pkg-config": (re.compile(r".+\.pc"), _parse_pkg_config),
    "libtool": (re.compile(r".+\.la"), _parse_libtool),
    "cmake": (
        re.compile(r"(?i).*(config|targets|exports)(-\w+)?(?<!-version)\.cmake"),
        _parse_cmake,
    ),
    "wrapper": (re.compile(_SCRIPT_NAME), _parse_script),
}
