"""Read the paths and libraries that a CMake package file gives its users, without running it."""

import re
from collections.abc import Iterator
from itertools import pairwise

from auditor.formats.wrappers.words import ExpansionBudget, Fragment

UNKNOWN = "$unknown"
_TOKEN = re.compile(r'#[^\n]*+|"((?:[^"\\]|\\.)*+)"|([()]|[^\s()"#]++)', re.DOTALL)
_VARIABLE = re.compile(r"\$\{(\w+)\}")
# A template for configure leaves these behind. Any other name may be set by another file.
_AUTOCONF_NAMES = ("prefix", "exec_prefix", "libdir", "includedir")
_KNOWN = {
    "CMAKE_CURRENT_LIST_DIR": "$pcfiledir",
    "CMAKE_CURRENT_LIST_FILE": "$pcfiledir/file",
    "_IMPORT_PREFIX": "$importprefix",
}
_PROPERTIES = {
    r"IMPORTED_LOCATION(_\w+)?|INTERFACE_LINK_LIBRARIES": "",
    r"INTERFACE_(SYSTEM_)?INCLUDE_DIRECTORIES": "-I",
    r"INTERFACE_LINK_DIRECTORIES": "-L",
}
_RESULTS = {
    r"[^_]\w*_INCLUDE_DIRS?": "-I",
    r"[^_]\w*_LIBRARY_DIRS?": "-L",
    r"[^_]\w*_LIBRAR(Y|IES)": "",
}
_MAX_NESTING = 100
_BLOCKS = ("if", "foreach", "while", "function", "macro")


def cmake_flags(text: str) -> Iterator[Fragment]:
    """Yield each as a compiler flag or a path. Commands under a condition are skipped."""
    variables, budget = dict(_KNOWN), ExpansionBudget()
    conditions: list[bool] = []

    def expand(match: re.Match[str]) -> str:
        value = variables.get(match[1], match[0] if match[1] in _AUTOCONF_NAMES else UNKNOWN)
        budget.spend(len(value))
        return value

    for line, command, raw in _commands(text):
        name, *values = [_VARIABLE.sub(expand, argument) for argument in raw] or [""]
        _track_conditions(conditions, command, [name, *values])
        if command in ("set", "set_and_check", "get_filename_component") and name not in _KNOWN:
            value = _assigned_value(command, values)
            is_uncertain = any(conditions) and variables.get(name, value) != value
            variables[name] = UNKNOWN if is_uncertain else value
            yield from () if any(conditions) else _flags(_RESULTS, name, value, line)
        if command == "include":
            variables = dict.fromkeys(_AUTOCONF_NAMES, UNKNOWN) | variables
        if not any(conditions):
            yield from _command_flags(command, name, values, line)


def _track_conditions(conditions: list[bool], command: str, arguments: list[str]) -> None:
    """`if(NOT TARGET x)` only guards against being read twice."""
    if command in _BLOCKS and len(conditions) < _MAX_NESTING:
        conditions.append(arguments[:2] != ["NOT", "TARGET"])
    elif conditions and command in ("else", "elseif"):
        conditions[-1] = True
    elif conditions and command.startswith("end"):
        conditions.pop()


def _command_flags(command: str, name: str, values: list[str], line: int) -> Iterator[Fragment]:
    if command == "include" and name.startswith("$pcfiledir/") and "OPTIONAL" not in values:
        yield from _flags({command: ""}, command, name, line)
    elif command == "set_target_properties":
        for key, value in pairwise(values):
            yield from _flags(_PROPERTIES, key, value, line)
    elif command == "set_property" and "PROPERTY" in values[:-1]:
        key, *rest = values[values.index("PROPERTY") + 1 :]
        yield from _flags(_PROPERTIES, key, ";".join(rest), line)


def _assigned_value(command: str, values: list[str]) -> str:
    if command != "get_filename_component":
        ends = [index for index, value in enumerate(values) if value in ("CACHE", "PARENT_SCOPE")]
        return ";".join(values[: min(ends, default=len(values))])
    match values:
        case [path, "PATH" | "DIRECTORY", *_]:
            return path.removesuffix("/file") if path.endswith("/file") else f"{path}/.."
        case [path, "ABSOLUTE" | "REALPATH", *_]:
            return path
    return UNKNOWN


def _flags(prefixes: dict[str, str], key: str, value: str, line: int) -> Iterator[Fragment]:
    for prefix in (prefix for pattern, prefix in prefixes.items() if re.fullmatch(pattern, key)):
        for item in value.split(";"):
            is_path = item.startswith(("/", "$", "@")) and "$<" not in item and UNKNOWN not in item
            if is_path or (not prefix and re.fullmatch(r"-[lL][^\s$]+", item)):
                yield Fragment(prefix + item, line, key)


def _commands(text: str) -> Iterator[tuple[int, str, list[str]]]:
    """Yield the line number, lower-case name and arguments of each command."""
    line, position, nesting, name, start = 1, 0, 0, "", 1
    arguments: list[str] = []
    for token in _TOKEN.finditer(text):
        line, position = line + text.count("\n", position, token.start()), token.start()
        quoted, word = token[1], token[2]
        if word == "(":
            nesting += 1
        elif word == ")":
            if (nesting := max(nesting - 1, 0)) == 0:
                yield start, name, arguments
        elif word and not nesting:
            name, start, arguments = word.lower(), line, []
        elif word or quoted is not None:
            arguments.append(word or quoted)
