"""Plan a build: resolve its toolchain, sources and commands before anything runs."""

import re
from dataclasses import dataclass

from auditor.build.engines.base import Engine, Image
from auditor.build.host import HostError
from auditor.build.recipes.mpich import Recipe, recipe_for
from auditor.build.sources import SourceInput, patches, source_trees
from auditor.build.steps import BUILD_DIR
from auditor.core.errors import UsageError
from auditor.core.files import value_digest
from auditor.core.model.provenance import SourceRecord
from auditor.spec.toolchain import Toolchain, load_toolchain
from auditor.spec.variant import Variant

_MPICH_FLAG_KEYS = ("cflags", "cxxflags", "fflags", "cppflags", "ldflags")
_UNSAFE = re.compile(r"[\n\r`]|\$[({]|(?<!\$)\$(?!\$)|(?<!\\)#")
_QUOTED = re.compile(r"\\.|'[^']*'|" r'"[^"]*"')
_UNSAFE_UNQUOTED = re.compile(r"""[;&|<>'"]""")


@dataclass(frozen=True)
class Plan:
    variant: Variant
    toolchain: Toolchain
    trees: list[SourceInput]
    patches: list[SourceInput]
    recipe: Recipe

    @property
    def commands(self) -> list[str]:
        return [str(step.command) for step in self.recipe.steps]

    @property
    def inputs(self) -> list[SourceInput]:
        return [*self.trees, *self.patches]

    @property
    def sources(self) -> list[SourceRecord]:
        return [source.record for source in self.inputs]

    def key(self, image: Image) -> str:
        """Hash the commands and not the spec, so a new name, scale or policy needs no rebuild."""
        sources = [(source.version, source.sha256) for source in self.inputs]
        content = {"commands": self.commands, "sources": sources, "toolchain": image.identity}
        return value_digest(content)

    def describe(self, engine: Engine, jobs: int) -> str:
        toolchain = self.toolchain
        lines = [
            f"# Variant {self.variant.name}",
            "",
            _comment(f"Toolchain {toolchain.name}: {toolchain.description}"),
            _comment(f"  image: {toolchain.image}"),
            f"#   packages: {' '.join(toolchain.packages)}",
            f"#   engine: {engine.name}",
            _describe_toolchain(engine, toolchain),
            "",
            f"# Sources, placed under {BUILD_DIR}",
        ]
        for record in self.sources:
            lines.append(_comment(f"  {record.name}: {record.origin}\n    sha256 {record.sha256}"))
        lines += ["", "# In the container, with no network", f"export MAKEFLAGS=-j{jobs}"]
        phase = None
        for step in self.recipe.steps:
            if step.phase != phase:
                phase = step.phase
                lines += ["", f"# {phase}"]
            lines.append(str(step.command))
        return "\n".join(lines)


def _comment(text: str) -> str:
    return "\n".join(f"# {line}" for line in text.splitlines())


def _describe_toolchain(engine: Engine, toolchain: Toolchain) -> str:
    try:
        return engine.describe(toolchain)
    except HostError as error:
        return _comment(f"{engine.name} cannot run this toolchain: {error}")


def plan_for(variant: Variant) -> Plan:
    if variant.toolchain is None:
        raise UsageError(
            f"{variant.name} names no toolchain, so it can be audited against but not built.\n"
            "    Add `extends: cpu-ucx` or another shipped variant, or set `toolchain`."
        )
    check_flags(variant)
    toolchain = load_toolchain(variant.toolchain)
    trees = source_trees(variant, toolchain)
    return Plan(variant, toolchain, trees, patches(variant), recipe_for(variant, toolchain))


def check_flags(variant: Variant) -> None:
    flags = {f"mpich.{key}": getattr(variant.mpich, key) for key in _MPICH_FLAG_KEYS}
    for key, words in (flags | {"gpu.flags": variant.gpu.flags}).items():
        line = " ".join(words)
        if match := _UNSAFE.search(line) or _UNSAFE_UNQUOTED.search(_QUOTED.sub("", line)):
            raise UsageError(
                f"{key} has {match[0]!r}, which make or its shell would interpret: {line!r}\n"
                "    In a [list], write a dollar as \\$$, and put a backslash before ; & | < > # "
                "or a lone quote."
            )
