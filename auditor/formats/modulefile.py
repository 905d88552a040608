"""Read what a Lua or Tcl module file does to the environment, without running it.

Conditions are not evaluated: every statement counts, in the order in which it is written.
"""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

UNKNOWN = "\0"
"""Stands for the part of a value that only running the file would show."""
_MAX_VALUE_LENGTH, _MAX_NESTING = 1 << 16, 20
_LUA_TOKEN = re.compile(
    r"""--\[(=*)\[.*?(?:\]\1\]|\Z) | --[^\n]* | \[(=*)\[.*?(?:\]\2\]|\Z)
    | "(?:\\.|[^"\\\n])*+" | '(?:\\.|[^'\\\n])*+' | \w+(?:\.\w+)* | \.\. | [=~<>]= | \S""",
    re.DOTALL | re.VERBOSE,
)
_LUA_LOADS = ("load", "depends_on", "always_load", "prereq")
_TCL_COMMAND = re.compile(
    r"(?m)(?:^|[;{])[ \t]*(?!if\b|else)([\w-]+)[ \t]+((?:\$\{\w+\}|[^\n;{}]|\{[^\n{}]*\})*+)"
)
_TCL_WORD = re.compile(r'"((?:\\.|[^"\\])*+)"|\{([^{}]*)\}|(\S+)')
_TCL_VARIABLE = re.compile(r"\$(?:\{(\w+)\}|(?:::)?env\((\w+)\)|(\w+))")
_TCL_CALL = re.compile(r"\[([^\[\]]*)\]")


@dataclass
class Module:
    name: str
    """As `module load` takes it, such as MPICH/4.2.1."""
    variables: dict[str, str] = field(default_factory=dict)
    steps: list[tuple[str, str, str]] = field(default_factory=list)
    """Each is `load` or `try-load`, nothing, and a name; or `prepend` or `append`, a variable
    and a directory."""

    def variable(self, name: str) -> str:
        """One that this module has not set is unknown until `expand` fills it in."""
        return self.variables.get(name, f"{UNKNOWN}<{name}>")

    def entries(self, variable: str) -> list[str]:
        return [value for _, name, value in self.steps if name == variable]

    def add_path(self, action: str, variable: str, value: str) -> None:
        entries = list(filter(None, value.split(":")))
        ordered = reversed(entries) if action == "prepend" else entries
        self.steps += ((action, variable, entry) for entry in ordered)

    def set_variable(self, variable: str, value: str) -> None:
        self.variables[variable] = value
        if variable.endswith("PATH"):
            self.add_path("prepend", variable, value)


def expand(value: str, variables: dict[str, str]) -> str:
    """Fill in the environment variables that other modules have set."""
    return _bounded(re.sub(r"\0<(\w+)>", lambda match: variables.get(match[1], UNKNOWN), value))


def is_tcl_module(start: bytes) -> bool:
    return start.removeprefix(b"\xef\xbb\xbf").startswith(b"#%Module")


def read_module(text: str, name: str, path: str) -> Module:
    module = Module(name)
    if path.endswith(".lua"):
        _LuaReader(text, module, path).run()
    else:
        _TclReader(module, path).run(text)
    return module


def _bounded(value: str) -> str:
    return value if len(value) <= _MAX_VALUE_LENGTH else UNKNOWN


class _LuaReader:
    def __init__(self, text: str, module: Module, path: str) -> None:
        tokens = (match[0] for match in _LUA_TOKEN.finditer(text))
        self._tokens = [token for token in tokens if not token.startswith("--")][::-1]
        self._module, self._locals = module, dict[str, str]()
        short_name, _, version = module.name.rpartition("/")
        self._constants = {
            "myModuleName": short_name or version,
            "myModuleVersion": version,
            "myModuleFullName": module.name,
            "myFileName": path,
        }

    def run(self) -> None:
        while self._tokens:
            name = self._tokens.pop()
            if self._accept("="):
                self._locals[name] = self._expression(0)
            elif name in ("prepend_path", "append_path", "setenv", "pushenv"):
                variable, value, *_ = *self._arguments(0), UNKNOWN, UNKNOWN
                if name.endswith("_path"):
                    self._module.add_path(name.removesuffix("_path"), variable, value)
                else:
                    self._module.set_variable(variable, value)
            elif name in (*_LUA_LOADS, "try_load"):
                action = "load" if name in _LUA_LOADS else "try-load"
                self._module.steps += ((action, "", other) for other in self._arguments(0))

    def _accept(self, *tokens: str) -> bool:
        return bool(self._tokens and self._tokens[-1] in tokens and self._tokens.pop())

    def _arguments(self, depth: int) -> Iterator[str]:
        if self._accept("(", "{"):
            while self._tokens and not self._accept(")", "}"):
                yield self._expression(depth + 1)
                if not self._accept(","):
                    self._accept(")", "}")
                    return
        elif self._tokens and self._tokens[-1][0] in "\"'":
            yield self._tokens.pop()[1:-1]

    def _expression(self, depth: int) -> str:
        value = self._term(depth)
        while True:
            if self._accept(".."):
                value = _bounded(value + self._term(depth))
            elif self._accept("or"):
                fallback = self._term(depth)
                value = fallback if UNKNOWN in value else value
            else:
                return value

    def _term(self, depth: int) -> str:
        if not self._tokens or depth > _MAX_NESTING:
            return UNKNOWN
        token = self._tokens.pop()
        if token[0] in "\"'[" and token[1:]:
            return token.strip("[=]") if token[0] == "[" else token[1:-1]
        if self._tokens[-1:] != ["("]:
            return self._locals.get(token, UNKNOWN)
        arguments = list(self._arguments(depth))
        if token == "pathJoin":
            return _bounded(re.sub("/+", "/", "/".join(filter(None, arguments))))
        if token == "os.getenv":
            return self._module.variable("".join(arguments))
        if token in ("atleast", "between", "latest") and arguments:
            return arguments[0]
        return self._constants.get(token, UNKNOWN)


class _TclReader:
    def __init__(self, module: Module, path: str) -> None:
        self._module, self._locals = module, {"ModulesCurrentModulefile": path}

    def run(self, text: str) -> None:
        text = re.sub(r"(?m)^[ \t]*#.*", "", re.sub(r"\\\n", " ", text))
        # Help text may contain anything, such as "module load".
        text = re.sub(r"(?ms)^proc\s[^\n]*\{[ \t]*$.*?^\}|^proc ModulesHelp.*?^\}", "", text)
        for command, rest in _TCL_COMMAND.findall(text):
            self._run_command(command, self._words(rest))

    def _run_command(self, command: str, words: list[str]) -> None:
        if command == "module" and words:
            command, *words = words
        is_optional = command in ("try-load", "try-add") or "--optional" in words
        words = [word for word in words if not word.startswith("-") and word != ":"]
        match command, words:
            case "set", [name, value]:
                self._locals[name] = value
            case (("setenv" | "pushenv"), [name, value]):
                self._module.set_variable(name, value)
            case (("prepend-path" | "append-path"), [name, *values]):
                self._module.add_path(command.removesuffix("-path"), name, ":".join(values))
            case "use", _:
                self._module.add_path("prepend", "MODULEPATH", ":".join(words))
            case (("load" | "add" | "depends-on" | "always-load" | "try-load" | "try-add"), _):
                action = "try-load" if is_optional else "load"
                self._module.steps += ((action, "", name) for name in words)
            case "prereq", [first, *_]:
                self._module.steps.append(("load", "", first))

    def _words(self, text: str) -> list[str]:
        text = _bounded(_TCL_VARIABLE.sub(self._variable, text))
        for _ in range(_MAX_NESTING):
            text = _TCL_CALL.sub(self._call, text)
        return list(map("".join, _TCL_WORD.findall(text)))

    def _variable(self, match: re.Match[str]) -> str:
        if match[2]:
            return self._module.variable(match[2])
        return self._locals.get(match[1] or match[3], UNKNOWN)

    def _call(self, match: re.Match[str]) -> str:
        match list(map("".join, _TCL_WORD.findall(match[1]))):
            case ["file", "join", first, *parts]:
                return posixpath.join(first, *parts)
            case ["file", "dirname", path]:
                return posixpath.dirname(path)
            case ["file", "tail", path]:
                return posixpath.basename(path)
            case ["file", "normalize", path]:
                return posixpath.normpath(path)
            case ["module-info", "name"]:
                return self._module.name
        return UNKNOWN
