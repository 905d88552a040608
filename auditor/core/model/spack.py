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
    """A bound counts only to the digits that `version` has, so gcc 12.2 serves `=12.2.1`."""
    held = version_numbers(version)
    return all(any(_within(held, part) for part in each.split(",")) for each in constraints)


def _within(held: tuple[float, ...], part: str) -> bool:
    if part.startswith("="):
        return version_numbers(part[1:])[: len(held)] == held
    low, colon, high = part.partition(":")
    high = high if colon else low
    is_above = not low or held >= version_numbers(low)[: len(held)]
    return is_above and (not high or held[: len(version_numbers(high))] <= version_numbers(high))


def version_bounds(constraints: Iterable[str]) -> list[str]:
    """The versions that are written in them."""
    return [bound for each in constraints for bound in re.findall(r"[^=:,]+", each)]


def versions_overlap(constraints: list[str]) -> bool:
    named = version_bounds(constraints)
    return not named or any(version_matches(constraints, bound) for bound in named)


def versions_imply(constraints: list[str], others: list[str]) -> bool:
    """Whether all that `constraints` admit is admitted by `others`."""
    edges = [
        each
        for each in (*version_bounds(constraints), "0.0.0", "develop")
        if version_matches(constraints, each)
    ]
    return all(version_matches(others, edge) for edge in edges)


class SpackError(ValueError):
    """What Spack would refuse too."""


@dataclass
class SpecNode:
    name: str = ""
    namespace: str | None = None
    versions: list[str] = field(default_factory=list)
    """Constraints that all hold."""
    options: dict[str, OptionValue] = field(default_factory=dict)
    """Variants, compiler flags and the parts of the architecture."""
    propagated: set[str] = field(default_factory=set)
    """The options that its dependencies get too."""
    compilers: dict[str, "SpecNode"] = field(default_factory=dict)
    dependencies: dict[str, "SpecNode"] = field(default_factory=dict, repr=False)
    """Of a concrete node, those that it links or runs."""
    unread: list[str] = field(default_factory=list)
    """What else was said of it, and only a concretizer could apply."""
    hash: str | None = None
    is_concrete: bool = False
    is_external: bool = False

    @property
    def version(self) -> str | None:
        """Of a concrete node."""
        return self.versions[0].removeprefix("=") if self.is_concrete and self.versions else None

    def words(self, option: str) -> tuple[str, ...]:
        value = self.options.get(option)
        return value if isinstance(value, tuple) and value != ("none",) else ()

    def walk(self) -> Iterator["SpecNode"]:
        """Itself and every dependency, once each, nearest first."""
        nodes, seen = [self], {id(self)}
        for node in nodes:
            yield node
            nodes += [each for each in node.dependencies.values() if id(each) not in seen]
            seen.update(map(id, node.dependencies.values()))

    def find(self, name: str) -> "SpecNode | None":
        return next((node for node in self.walk() if node.name == name), None)

    def set(self, option: str, value: OptionValue) -> None:
        held = self.options.setdefault(option, value)
        is_list = option in FLAGS or option in ("cuda_arch", "amdgpu_target")
        if is_list and isinstance(held, tuple) and isinstance(value, tuple) and held != value:
            self.options[option] = (*held, *(each for each in value if each not in held))
        elif held != value:
            both = " and ".join(option_text(option, each) for each in (held, value))
            raise SpackError(f"{both} contradict each other")

    def constrain(self, other: "SpecNode") -> None:
        """Add all that `other` asks for."""
        if self.name and other.name not in ("", self.name):
            raise SpackError(f"{self.name} and {other.name} are two packages")
        self.name, self.namespace = self.name or other.name, self.namespace or other.namespace
        self.hash = self.hash or other.hash
        self.versions = list(dict.fromkeys([*self.versions, *other.versions]))
        if not versions_overlap(self.versions):
            raise SpackError(f"no version is both @{' and @'.join(self.versions)}")
        for option, value in other.options.items():
            self.set(option, value)
        self.propagated |= other.propagated
        self.unread += other.unread
        for own, added in (
            (self.compilers, other.compilers),
            (self.dependencies, other.dependencies),
        ):
            for name, node in added.items():
                own.setdefault(name, SpecNode()).constrain(node)

    def prefer(self, other: "SpecNode") -> None:
        """Take from `other` what is still unsaid."""
        self.versions = self.versions or list(other.versions)
        self.options |= {k: v for k, v in other.options.items() if k not in self.options}
        self.compilers = self.compilers or deepcopy(other.compilers)
        for name, node in other.dependencies.items():
            self.dependencies.setdefault(name, SpecNode(name)).prefer(node)

    def satisfies(self, other: "SpecNode") -> bool:
        def has(option: str, value: OptionValue) -> bool:
            if isinstance(value, bool):
                return self.options.get(option) is value
            held = self.options.get(option)
            return isinstance(held, tuple) and set(value) <= set(held)

        parts = [(self.compilers.get(name), node) for name, node in other.compilers.items()]
        parts += [(self.find(name), node) for name, node in other.dependencies.items()]
        return (
            other.name in ("", self.name)
            and versions_imply(self.versions, other.versions)
            and all(has(*option) for option in other.options.items())
            and all(own and own.satisfies(wanted) for own, wanted in parts)
        )

    @property
    def label(self) -> str:
        """Its name and version."""
        return self.name + "".join(
            f"@{each}"
            for each in filter(None, [self.version] if self.is_concrete else self.versions)
        )

    def __str__(self) -> str:
        options = options_text(self.options.items())
        compilers = (f"%{node}" for node in self.compilers.values())
        dependencies = () if self.is_concrete else (f"^{n}" for n in self.dependencies.values())
        return " ".join(filter(None, [self.label, options, *compilers, *dependencies]))


def option_text(option: str, value: OptionValue) -> str:
    if isinstance(value, bool):
        return f"{'+' if value else '~'}{option}"
    return f"{option}={shlex.quote((' ' if option in FLAGS else ',').join(value))}"


def options_text(options: Iterable[tuple[str, OptionValue]]) -> str:
    return " ".join(option_text(*each) for each in options)


def value_of(option: str, text: str) -> OptionValue:
    if option in FLAGS:
        return tuple(text.split())
    return {"true": True, "false": False}.get(text.lower(), tuple(text.split(",")))
