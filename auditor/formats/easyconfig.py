"""Read the parameters of an EasyBuild easyconfig. It is Python, which is parsed but never run."""

import ast
import re
import warnings
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

_MAX_LENGTH = 1 << 16
_SYSTEM = {"name": "system", "version": "system"}
_GPU_PARAMETERS = {"cuda": "cuda_compute_capabilities", "rocm": "amdgcn_capabilities"}


class EasyconfigError(Exception):
    pass


class Dependency(NamedTuple):
    name: str
    version: str
    suffix: str = ""


@dataclass(frozen=True)
class Easyconfig:
    name: str
    version: str
    module_class: str
    toolchain: Dependency | None
    dependencies: list[Dependency]
    gpus: dict[str, list[str]]
    """The architectures that it asks for, such as sm_80, by backend."""


def read_easyconfig(text: str) -> Easyconfig:
    values = _assignments(text)
    if not (values.get("name") and values.get("version")):
        raise EasyconfigError("it is not an easyconfig: it has no name or no version")
    try:
        toolchain = values.get("toolchain") or _SYSTEM
        is_system = toolchain["name"] in ("system", "dummy")
        entries = [*values.get("dependencies", ()), *values.get("hiddendependencies", ())]
        # An external module is a name and a mark, and a version may depend on the machine.
        known = [entry for entry in entries if entry and isinstance(entry[1], str)]
        return Easyconfig(
            str(values["name"]),
            str(values["version"]),
            str(values.get("moduleclass")),
            None if is_system else Dependency(str(toolchain["name"]), str(toolchain["version"])),
            [Dependency(*(_expand(str(part or ""), values) for part in e[:3])) for e in known],
            {
                backend: archs
                for backend, key in _GPU_PARAMETERS.items()
                if (archs := gpu_archs(values.get(key, ())))
            },
        )
    except (TypeError, LookupError) as error:
        raise EasyconfigError(
            f"its toolchain, dependencies or GPUs are not literal ({error})"
        ) from None


def gpu_archs(capabilities: Any) -> list[str]:
    """Turn 8.0 into sm_80. AMD's names stay as they are."""
    words = capabilities.split(",") if isinstance(capabilities, str) else capabilities
    names = (word.strip().removesuffix("+PTX") for word in map("".join, words))
    return [name if name[:3] == "gfx" else f"sm_{name.replace('.', '')}" for name in names if name]


def configured_gpus(test_report: str) -> dict[str, list[str]]:
    """Return the architectures in EasyBuild's own configuration, which its test report lists."""
    options = {backend: key.replace("_", "-") for backend, key in _GPU_PARAMETERS.items()}
    return {
        backend: archs
        for backend, option in options.items()
        if (match := re.search(rf"(?m)^--{option}='?([^'\s]*)", test_report))
        and (archs := gpu_archs(match[1]))
    }


def _assignments(text: str) -> dict[str, Any]:
    """A value that cannot be worked out is None."""
    try:
        with warnings.catch_warnings(action="ignore"):
            statements = ast.parse(text).body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise EasyconfigError(f"it is not an easyconfig: {error}") from None
    values: dict[str, Any] = {"SYSTEM": _SYSTEM}
    for statement in statements:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                values[name] = _evaluate(value, values)
            case ast.AugAssign(target=ast.Name(id=name) as target, op=operator, value=value):
                values[name] = _evaluate(ast.BinOp(target, operator, value), values)
    return values


def _evaluate(node: ast.expr | None, values: dict[str, Any]) -> Any:
    with suppress(TypeError, ValueError, LookupError, RecursionError):
        match node:
            case ast.Constant(value=value):
                return value
            case ast.Name(id=name):
                return values.get(name)
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return tuple(_evaluate(item, values) for item in items)
            case ast.Dict(keys=keys, values=items):
                pairs = zip(keys, items, strict=True)
                return {str(_evaluate(k, values)): _evaluate(v, values) for k, v in pairs}
            case ast.BinOp(left=left, op=ast.Add() | ast.Mod() as operator, right=right):
                first, second = _evaluate(left, values), _evaluate(right, values)
                result = first + second if isinstance(operator, ast.Add) else _format(first, second)
                return result if len(result) <= _MAX_LENGTH else None
    return None


def _format(template: Any, arguments: Any) -> str:
    """Allow only %s with text, since a width or a nested list could take any amount of memory."""
    words = arguments if isinstance(arguments, tuple) else (arguments,)
    if re.search("%[^s%]", template.replace("%%", "") if isinstance(template, str) else "%d"):
        raise ValueError
    if not all(isinstance(word, str | int) for word in words):
        raise ValueError
    return str(template % words)


def _expand(text: str, values: dict[str, Any]) -> str:
    templates = {"version": values["version"], "versionsuffix": values.get("versionsuffix") or ""}
    for name, version, *_ in filter(None, values.get("dependencies", ())):
        templates[f"{str(name).lower()}ver"] = version
    for _ in range(2):
        text = re.sub(r"%\((\w+)\)s", lambda match: str(templates.get(match[1], match[0])), text)
        text = text[:_MAX_LENGTH]
    return text
