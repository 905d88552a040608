"""Index a tree's module files, and work out what loading one of them does."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path, PurePath

from auditor.core.model.prefix import normalize_path
from auditor.core.paths import as_text, real_path
from auditor.core.units import version_numbers
from auditor.formats.modulefile import UNKNOWN, Module, expand, is_tcl_module, read_module
from auditor.inventory.survey.prefixes import listing

_DIRECTORY_NAME = re.compile(r"(?!node_)(.*[-_.])?(l?modules?|modulefiles?|lmod)", re.IGNORECASE)
_MAX_BYTES, _MAX_LOAD_DEPTH = 1 << 20, 50
_ROOT_OF = re.compile(r"(/.*?)/(lib(64)?|s?bin)(/[^/]+)?")
_MIN_COMMON_PARTS = 2


@dataclass
class Environment:
    """The effect of loading a module."""

    files: list[Path] = field(default_factory=list)
    library_path: list[str] = field(default_factory=list)
    problems: dict[str, str] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)


def module_directories(*places: Path) -> list[Path]:
    candidates = (place / name for place in places for name in listing(place)[0])
    return [path for path in candidates if _DIRECTORY_NAME.fullmatch(path.name)]


def _common_length(first: Sequence[str], second: Sequence[str]) -> int:
    return sum(takewhile(bool, map(str.__eq__, first, second)))


class Modules:
    def __init__(self, directories: Iterable[Path]) -> None:
        self._modules: dict[Path, Module] = {}
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        self._by_root: dict[tuple[str, ...], list[tuple[Path, str]]] = defaultdict(list)
        self._by_module_path: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        self._defaults: set[Path] = set()
        for directory in directories:
            for parent, _, names in os.walk(directory):
                for name in sorted(names):
                    self._add(Path(parent, name))

    def _add(self, path: Path) -> None:
        text, real, name = _read(path), real_path(path), path.name.removesuffix(".lua")
        if name in (".version", ".modulerc", ".modulerc.lua"):
            pattern = r"""ModulesVersion\s+"?([^\s"]+)|/([^\s/"',]+)["',\s]+default"""
            versions = map("".join, re.findall(pattern, text or ""))
            self._defaults.update(
                path.with_name(v + end) for v in versions for end in ("", ".lua") if "/" not in v
            )
            return
        if name == "default":
            self._defaults.add(real)
        if text is None or real in self._modules:
            return
        version = real.name.removesuffix(".lua")
        module = read_module(text, as_text(f"{real.parent.name}/{version}"), as_text(real))
        self._modules[real] = module
        for key in (version, real.parent.name):
            self._by_name[key].append(real)
        for root in _roots_named_by(module):
            self._by_root[PurePath(root).parts[-_MIN_COMMON_PARTS:]].append((real, root))
        for entry in module.entries("MODULEPATH"):
            self._by_module_path[PurePath(entry).parts[-_MIN_COMMON_PARTS:]].append(real)

    def __bool__(self) -> bool:
        return bool(self._modules)

    def module_for(self, prefix: Path) -> tuple[Path, str] | None:
        """Return the prefix's module file, and where that says the prefix is.

        The tree may be a copy, or mounted elsewhere, so only the ends of the paths must agree.
        """

        def rank(candidate: tuple[Path, str]) -> tuple[int, bool, bool, int]:
            file, root = candidate
            is_namesake = file.parent.name.lower() in root.lower()
            is_first = _roots_named_by(self._modules[file])[0] == root
            return (
                _common_length(PurePath(root).parts[::-1], prefix.parts[::-1]),
                is_namesake,
                is_first,
                # A copy of a tree may still have links to the original's module files.
                _common_length(file.parts, prefix.parts),
            )

        candidates = self._by_root.get(prefix.parts[-_MIN_COMMON_PARTS:], ())
        return max(sorted(candidates), key=rank, default=None)

    def load(self, file: Path) -> Environment:
        environment = Environment()
        self._load(file, environment, 0)
        return environment

    def _load(self, file: Path, environment: Environment, depth: int) -> None:
        if file in environment.files or depth > _MAX_LOAD_DEPTH:
            return
        environment.files.append(file)
        # In a hierarchy, the compiler's module is what makes this one visible.
        for parents in self._above(file):
            if not {*parents} & {*environment.files}:
                self._load(parents[0], environment, depth + 1)
        module, path = self._modules[file], environment.library_path
        for action, variable, value in module.steps:
            if variable not in ("", "LD_LIBRARY_PATH"):
                continue
            if UNKNOWN in (value := expand(value, environment.variables)):
                reason = f"computes {variable or 'a dependency'} only when it is loaded"
                environment.problems[f"module {module.name}"] = reason
            elif variable and value.startswith("/"):
                path.insert(0 if action == "prepend" else len(path), normalize_path(value))
            elif other := None if variable else self._find(value, file, environment.files):
                self._load(other, environment, depth + 1)
            elif action == "load":
                environment.problems[f"module {value}"] = "is not among the module files"
        known = environment.variables
        known |= {name: expand(value, known) for name, value in module.variables.items()}

    def _above(self, file: Path) -> Iterator[list[Path]]:
        """For each directory above the file that modules add to MODULEPATH, yield those modules."""
        tails = (directory.parts[-_MIN_COMMON_PARTS:] for directory in file.parents)
        return filter(None, map(self._by_module_path.get, tails))

    def _find(self, name: str, wanted_by: Path, loaded: list[Path]) -> Path | None:
        """Take the nearest in a hierarchy, and then the default or the highest version."""

        def rank(file: Path) -> tuple[int, bool, list[int]]:
            nearness = _common_length(file.parent.parts, wanted_by.parent.parts)
            return (
                nearness,
                file in self._defaults,
                version_numbers(file.name),
            )

        tail = f"/{name.strip('/')}"
        named = self._by_name.get(posixpath.basename(tail), [])
        # In a hierarchy, a module cannot be seen until one that it is below has been loaded.
        candidates = [
            file for file in named if all({*above} & {*loaded} for above in self._above(file))
        ]
        exact = [file for file in candidates if str(file).removesuffix(".lua").endswith(tail)]
        versions = (file for file in candidates if str(file.parent).endswith(tail))
        return max(exact or versions, key=rank, default=None)


def _read(path: Path) -> str | None:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as stream:
                if real_path(path).suffix == ".lua" or is_tcl_module(stream.peek()):
                    lines = stream.read(_MAX_BYTES).decode("utf-8-sig", "replace").splitlines()
                    return "\n".join(lines) + "\n"
    return None


def _roots_named_by(module: Module) -> Sequence[str]:
    declared = [value for name, value in module.variables.items() if name.startswith("EBROOT")]
    return list(dict.fromkeys(map(normalize_path, declared or _roots_on_paths(module))))


def _roots_on_paths(module: Module) -> Iterator[str]:
    for variable in ("PATH", "LD_LIBRARY_PATH", "LIBRARY_PATH"):
        matches = map(_ROOT_OF.fullmatch, map(normalize_path, module.entries(variable)))
        yield from (match[1] for match in matches if match and UNKNOWN not in match[1])
