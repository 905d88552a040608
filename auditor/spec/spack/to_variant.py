"""Spack's specs as variants, each with the shipped toolchain that comes nearest."""

import platform
from collections import Counter
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import yaml

from auditor.core import resources
from auditor.core.model.spack import SpackError, SpecNode, version_bounds, version_matches
from auditor.core.units import release_series
from auditor.spec import cpus, shipped
from auditor.spec.layers import Layer
from auditor.spec.load import validate_variant
from auditor.spec.problems import Problem, SourceLocation, SpecError
from auditor.spec.spack import recipe
from auditor.spec.spack.notes import Notes
from auditor.spec.spack.selection import select
from auditor.spec.spack.settings import VariantSettings
from auditor.spec.toolchain import Toolchain, load_toolchain
from auditor.spec.variant import Variant

_COMPILER_FLAGS = ("cflags", "cxxflags", "fflags")


@dataclass(frozen=True)
class Converted:
    variant: Variant
    notes: Notes

    def as_yaml(self) -> str:
        data = self.variant.model_dump(exclude_unset=True, exclude_none=True)
        return self.notes.as_comments() + yaml.safe_dump(data, sort_keys=False, width=1000)


def from_spack(
    source: str, overrides: Sequence[str] = (), *, for_build: bool = False
) -> list[Converted]:
    """A variant for each MPICH that `source` names: a spec, or a path as `select` takes it."""
    selection = select(source)
    if for_build and len(selection.specs) > 1:
        advice = "Write them with `mpiaudit variants from-spack --out DIR`, and build each."
        message = f"names {len(selection.specs)} builds of MPICH"
        raise SpecError([Problem(selection.place, (), message, advice)])
    converted, problems = [], []
    names: Counter[str] = Counter()
    for spec in selection.specs:
        notes = Notes(left_out=list(selection.unread))
        is_one = len(selection.specs) == 1
        place = (
            selection.place if is_one else SourceLocation(f"{selection.place} ({_summary(spec)})")
        )
        try:
            settings = VariantSettings(spec, notes)
            data = {"name": _name(settings, names), "description": f"From Spack: {_summary(spec)}"}
            attempt = _Attempt(place, data | settings.data, overrides)
            variant = _with_toolchain(attempt, spec, notes, for_build=for_build)
            converted.append(Converted(variant, notes))
        except SpackError as error:
            problems.append(Problem(place, (), str(error)))
        except SpecError as error:
            problems += error.problems
    if problems:
        raise SpecError(problems)
    return converted


def _summary(spec: SpecNode) -> str:
    return f"{spec.label} /{spec.hash[:7]}" if spec.is_concrete and spec.hash else str(spec)


def _name(settings: VariantSettings, taken: Counter[str]) -> str:
    netmod = settings.mpich["device"].rpartition(":")[2]
    gpu = "" if settings.backend == "none" else f"-{settings.backend}"
    name = f"mpich-{settings.mpich['version']}-{netmod}{gpu}"
    taken[name] += 1
    return name if taken[name] == 1 else f"{name}-{taken[name]}"


@dataclass(frozen=True)
class _Attempt:
    place: SourceLocation
    data: dict[str, Any]
    overrides: Sequence[str]

    def variant(self, toolchain: Toolchain | None) -> Variant:
        data = deepcopy(self.data)
        if toolchain:
            data["toolchain"] = toolchain.name
            tuning = cpus.gcc_flags(data.get("policy", {}).get("cpu", ""), toolchain.compilers.gcc)
            for key in _COMPILER_FLAGS if tuning else ():
                data["mpich"][key] = [*tuning, *data["mpich"].get(key, ())]
        return validate_variant(Layer(self.place, data), self.overrides, for_build=True)


def _with_toolchain(attempt: _Attempt, spec: SpecNode, notes: Notes, *, for_build: bool) -> Variant:
    bare = attempt.variant(None)
    own = [bare.toolchain] if bare.toolchain else shipped.names(resources.TOOLCHAINS)
    toolchains = sorted(map(load_toolchain, own), key=lambda each: _distance(spec, bare, each))
    refusals = []
    for toolchain in toolchains:
        try:
            variant = attempt.variant(toolchain)
        except SpecError as error:
            refusals.append(error)
        else:
            notes.left_out += _unmet(spec, variant, toolchain)
            target = cpus.find_cpu(variant.policy.cpu or "")
            if for_build and target and target.family.name != platform.machine():
                notes.warnings.append(f"{target.name} is not of this machine's family")
            return variant
    if for_build:
        raise refusals[0]
    why = refusals[0].problems[0]
    notes.warnings.append(
        f"this has no toolchain, so is for `audit` only. With {toolchains[0].name}, "
        f"{why.message}. {why.suggestion}"
    )
    notes.left_out += [f"%{node.label}" for node in spec.compilers.values()]
    notes.left_out += [f"^{kit.label}" for kit in _asked_kits(spec, bare)]
    return bare


def _distance(spec: SpecNode, variant: Variant, toolchain: Toolchain) -> tuple[float, ...]:
    kit, asked = toolchain.kit(variant.gpu.backend), _asked_kits(spec, variant)
    unmet = list(_unmet(spec, variant, toolchain))
    is_too_old = any(each.startswith("target=") for each in unmet)
    return (
        variant.gpu.backend != "none" and not kit,
        _releases_apart(asked, kit.version) if kit else 0,
        is_too_old,
        len(unmet),
        # A GPU's toolchain is gigabytes, and worth it to a CPU build only for the very compiler.
        bool(toolchain.cuda or toolchain.rocm),
        _releases_apart(list(spec.compilers.values()), toolchain.compilers.gcc),
    )


def _releases_apart(asked: list[SpecNode], version: str) -> float:
    wanted = [each for node in asked for each in node.versions]
    if version_matches(wanted, version):
        return 0
    major, minor = release_series(version)
    others = [release_series(each) for each in version_bounds(wanted) if each[0].isdigit()]
    return min((abs(a - major + (b - minor) / 100) for a, b in others), default=0)


def _asked_kits(spec: SpecNode, variant: Variant) -> list[SpecNode]:
    kit = spec.find(recipe.KITS.get(variant.gpu.backend, "-"))
    return [kit] if kit and kit.versions else []


def _unmet(spec: SpecNode, variant: Variant, toolchain: Toolchain) -> Iterator[str]:
    gcc, kit = toolchain.compilers.gcc, toolchain.kit(variant.gpu.backend)
    for compiler in spec.compilers.values():
        if compiler.name != "gcc" or not version_matches(compiler.versions, gcc):
            yield f"%{compiler.label}: the toolchain has gcc {gcc}"
    for asked in _asked_kits(spec, variant):
        if kit and not version_matches(asked.versions, kit.version):
            yield f"^{asked.label}: the toolchain has {kit.version}"
    for target in spec.words("target"):
        if cpus.find_cpu(target) and not cpus.gcc_flags(target, gcc):
            yield f"target={target}: gcc {gcc} does not know it"
