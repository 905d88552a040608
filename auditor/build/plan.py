"""Plan a build: resolve its toolchain, sources and commands before anything runs."""

import re
from dataclasses import dataclass

from auditor.build.engines.base import Engine
from auditor.build.host import HostError
from auditor.build.image import Image
from auditor.build.recipes.mpich import Recipe, recipe_for
from auditor.build.recipes.ucx import lacks_verbs
from auditor.build.sources import SourceInput, patches, source_trees
from auditor.build.steps import BUILD_DIR
from auditor.build.toolchains import conda
from auditor.core.errors import UsageError
from auditor.core.files import value_digest
from auditor.core.model.provenance import SourceRecord
from auditor.spec.cpus import CPU_OPTIONS, find_cpu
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

    @property
    def warnings(self) -> list[str]:
        if not lacks_verbs(self.variant, self.toolchain):
            return []
        cause = "" if self.toolchain.libraries.verbs else ": the toolchain has no libraries.verbs"
        return [f"warning: UCX is built without verbs, so it cannot use InfiniBand or RoCE{cause}"]

    def check_machine(self, machine: str) -> None:
        """Refuse a processor of another family, since nothing here cross-compiles."""
        flags = (flag.partition("=") for flag in self.variant.mpich.cflags)
        names = [self.variant.policy.cpu, *(v for option, _, v in flags if option in CPU_OPTIONS)]
        for cpu in filter(None, map(find_cpu, filter(None, names))):
            if cpu.family.name != machine:
                raise UsageError(
                    f"{self.toolchain.name} compiles for {machine} here, so it cannot build for "
                    f"{cpu.name}. Build on a machine that is {cpu.family.name}."
                )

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
            *([_comment(f"  image: {toolchain.image}")] if toolchain.image else []),
            *([f"#   packages: {' '.join(toolchain.packages)}"] if toolchain.packages else []),
            f"#   engine: {engine.name}",
            _describe_toolchain(engine, toolchain),
            *([_comment(conda.describe(toolchain.conda))] if toolchain.conda else []),
            *(_comment(f"Mounted at {at}: {host}") for at, host in toolchain.mounts.items()),
            *([f"# Sets {', '.join(toolchain.env)}"] if toolchain.env else []),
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
