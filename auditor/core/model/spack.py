"""A package in a Spack spec, with Spack's version constraints."""

import re
import shlex
from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass, field
from math import inf

_BRANCHES = ("develop", "main", "master", "head", "trunk", "stable")
FLAGS = ("cflags", "cxxflags", "fflags", "cppflags", "ldflags", "ldlibs")
ARCHITECTURE = ("platform", "os", "target")
OptionValue = bool | tuple[str, ...]


def version_numbers(version: str) -> tuple[float, ...]:
    if version in _BRANCHES:
        return (inf,)
    match = re.match(r"\d+([._-]\d+)*", version)
    return tuple(map(int, re.findall(r"\d{1,18}", match[0]))) if match else (-1,)


def version_matches(constraints: Iterable[str], version: str) -> bool:
    """Compare only as many components as `version` has, so that gcc 12.2 matches `=12.2.1`."""
    numbers = version_numbers(version)
    return all(any(_in_range(numbers, part) for part in text.split(",")) for text in constraints)


def _in_range(version: tuple[float, ...], part: str) -> bool:
    if part.startswith("="):
        return version_numbers(part[1:])[: len(version)] == version
    low, colon, high = part.partition(":")
    high = high if colon else low
    min_version, max_version = version_numbers(low), version_numbers(high)
    is_above = not low or version >= min_version[: len(version)]
    return is_above and (not high or version[: len(max_version)] <= max_version)


def version_bounds(constraints: Iterable[str]) -> list[str]:
    """List the versions that the constraints mention."""
    return [bound for text in constraints for bound in re.findall(r"[^=:,]+", text)]


def versions_overlap(constraints: list[str]) -> bool:
    bounds = version_bounds(constraints)
    return not bounds or any(version_matches(constraints, bound) for bound in bounds)


def versions_imply(constraints: list[str], others: list[str]) -> bool:
    """Whether every version that `constraints` allow is also allowed by `others`."""
    edges = (*version_bounds(constraints), "0.0.0", "develop")
    allowed = (edge for edge in edges if version_matches(constraints, edge))
    return all(version_matches(others, edge) for edge in allowed)


class SpackError(ValueError):
    """A spec or file that Spack would also reject."""


@dataclass
class SpecNode:
    name: str = ""
    namespace: str | None = None
    versions: list[str] = field(default_factory=list)
    """Version constraints, all of which apply."""
    options: dict[str, OptionValue] = field(default_factory=dict)
    """Variants, compiler flags and the parts of the architecture."""
    propagated: set[str] = field(default_factory=set)
    """The options that also apply to the dependencies."""
    compilers: dict[str, "SpecNode"] = field(default_factory=dict)
    dependencies: dict[str, "SpecNode"] = field(default_factory=dict, repr=False)
    """For a concrete node, only its link and run dependencies."""
    ignored: list[str] = field(default_factory=list)
    """Constraints that only Spack's concretizer could apply."""
    hash: str | None = None
    is_concrete: bool = False
    is_external: bool = False

    @property
    def version(self) -> str | None:
        """The exact version, or None unless the node is concrete."""
        return self.versions[0].removeprefix("=") if self.is_concrete and self.versions else None

    def words(self, option: str) -> tuple[str, ...]:
        value = self.options.get(option)
        return value if isinstance(value, tuple) and value != ("none",) else ()

    def walk(self) -> Iterator["SpecNode"]:
        """Yield this node and every dependency once, breadth first."""
        nodes, seen = [self], {id(self)}
        for node in nodes:
            yield node
            nodes += [child for child in node.dependencies.values() if id(child) not in seen]
            seen.update(map(id, node.dependencies.values()))

    def find(self, name: str) -> "SpecNode | None":
        return next((node for node in self.walk() if node.name == name), None)

    def set(self, option: str, value: OptionValue) -> None:
        current = self.options.setdefault(option, value)
        is_list = option in FLAGS or option in ("cuda_arch", "amdgpu_target")
        if is_list and isinstance(current, tuple) and isinstance(value, tuple) and current != value:
            self.options[option] = (*current, *(item for item in value if item not in current))
        elif current != value:
            both = " and ".join(option_text(option, item) for item in (current, value))
            raise SpackError(f"{both} contradict each other")

    def constrain(self, other: "SpecNode") -> None:
        """Add all the constraints of `other`, and raise SpackError on a contradiction."""
        if self.name and other.name not in ("", self.name):
            raise SpackError(f"{self.name} and {other.name} are different packages")
        self.name, self.namespace = self.name or other.name, self.namespace or other.namespace
        self.hash = self.hash or other.hash
        self.versions = list(dict.fromkeys([*self.versions, *other.versions]))
        if not versions_overlap(self.versions):
            raise SpackError(f"no version is both @{' and @'.join(self.versions)}")
        for option, value in other.options.items():
            self.set(option, value)
        self.propagated |= other.propagated
        self.ignored += other.ignored
        for name, node in other.compilers.items():
            self.compilers.setdefault(name, SpecNode()).constrain(node)
        for name, node in other.dependencies.items():
            self.dependencies.setdefault(name, SpecNode()).constrain(node)

    def prefer(self, other: "SpecNode") -> None:
        """Fill in from `other` whatever this node does not specify."""
        self.versions = self.versions or list(other.versions)
        self.options |= {k: v for k, v in other.options.items() if k not in self.options}
        self.compilers = self.compilers or deepcopy(other.compilers)
        for name, node in other.dependencies.items():
            self.dependencies.setdefault(name, SpecNode(name)).prefer(node)

    def satisfies(self, other: "SpecNode") -> bool:
        def has(option: str, value: OptionValue) -> bool:
            if isinstance(value, bool):
                return self.options.get(option) is value
            current = self.options.get(option)
            return isinstance(current, tuple) and set(value) <= set(current)

        pairs = [(self.compilers.get(name), node) for name, node in other.compilers.items()]
        pairs += [(self.find(name), node) for name, node in other.dependencies.items()]
        return (
            other.name in ("", self.name)
            and versions_imply(self.versions, other.versions)
            and all(has(*option) for option in other.options.items())
            and all(actual and actual.satisfies(wanted) for actual, wanted in pairs)
        )

    @property
    def label(self) -> str:
        """The name and version, such as mpich@4.1."""
        versions = [self.version] if self.is_concrete else self.versions
        return self.name + "".join(f"@{version}" for version in versions if version)

    def __str__(self) -> str:
        options = (option_text(option, value) for option, value in self.options.items())
        compilers = (f"%{node}" for node in self.compilers.values())
        dependencies = () if self.is_concrete else (f"^{n}" for n in self.dependencies.values())
        return " ".join(filter(None, [self.label, *options, *compilers, *dependencies]))


def option_text(option: str, value: OptionValue) -> str:
    if isinstance(value, bool):
        return f"{'+' if value else '~'}{option}"
    return f"{option}={shlex.quote((' ' if option in FLAGS else ',').join(value))}"


def parse_option_value(option: str, text: str) -> OptionValue:
    if option in FLAGS:
        return tuple(text.split())
    return {"true": True, "false": False}.get(text.lower(), tuple(text.split(",")))
