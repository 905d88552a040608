"""All that can be known of a build before it starts."""

from dataclasses import dataclass

from auditor.build.engines.base import Engine, Image
from auditor.build.flag_check import check_flags
from auditor.build.obstacle import Obstacle
from auditor.build.recipe import Recipe, recipe_for
from auditor.build.sources import Input, patches, source_trees
from auditor.build.steps import BUILD_DIR
from auditor.errors import UsageError
from auditor.files import value_digest
from auditor.provenance import SourceRecord
from auditor.spec.toolchain import Toolchain, load_toolchain
from auditor.spec.variant import Variant


@dataclass(frozen=True)
class Plan:
    variant: Variant
    toolchain: Toolchain
    trees: list[Input]
    patches: list[Input]
    recipe: Recipe

    @property
    def commands(self) -> list[str]:
        return [str(step.command) for step in self.recipe.steps]

    @property
    def sources(self) -> list[SourceRecord]:
        return [each.record for each in (*self.trees, *self.patches)]

    def key(self, image: Image) -> str:
        """The commands stand for the spec, so a new name, scale or policy builds nothing."""
        return value_digest(
            {
                "commands": self.commands,
                "sources": [(each.version, each.sha256) for each in (*self.trees, *self.patches)],
                "toolchain": image.identity,
            }
        )

    def describe(self, engine: Engine, jobs: int) -> str:
        toolchain = self.toolchain
        lines = [
            f"# Variant {self.variant.name}",
            "",
            _comment(f"Toolchain {toolchain.name}: {toolchain.description}"),
            _comment(f"  image: {toolchain.image}"),
            f"#   packages: {' '.join(toolchain.packages)}",
            f"#   engine: {engine.name}",
            _how_made(engine, toolchain),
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


def _how_made(engine: Engine, toolchain: Toolchain) -> str:
    try:
        return engine.describe(toolchain)
    except Obstacle as obstacle:
        return _comment(f"{engine.name} cannot run this toolchain: {obstacle}")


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
