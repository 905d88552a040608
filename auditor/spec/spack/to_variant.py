"""Convert Spack specs to variants, each with the closest shipped toolchain."""

from collections import Counter
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import yaml

from auditor.core import resources
from auditor.core.model.spack import SpackError, SpecNode, version_bounds, version_matches
from auditor.core.units import release_series
from auditor.spec import cpus, shipped
from auditor.spec.compilers import Compilers
from auditor.spec.layers import Layer
from auditor.spec.load import validate_variant
from auditor.spec.problems import Problem, SourceLocation, SpecError
from auditor.spec.spack import recipe
from auditor.spec.spack.notes import Notes
from auditor.spec.spack.selection import select
from auditor.spec.spack.settings import VariantSettings
from auditor.spec.toolchain import Toolchain, load_toolchain
from auditor.spec.variant import Variant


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
    """Make a variant for each MPICH in `source`, which is a spec string or a path."""
    selection = select(source)
    if for_build and len(selection.specs) > 1:
        advice = "Write them with `mpiaudit variants from-spack --out DIR`, and build each."
        message = f"names {len(selection.specs)} builds of MPICH"
        raise SpecError.at(selection.place, message, advice)
    converted, problems = [], []
    names: Counter[str] = Counter()
    for spec in selection.specs:
        notes = Notes(left_out=list(selection.ignored))
        place = selection.place
        if len(selection.specs) > 1:
            place = SourceLocation(f"{place} ({_summary(spec)})")
        try:
            settings = VariantSettings(spec, notes)
            name, description = _unique_name(settings, names), f"From Spack: {_summary(spec)}"
            data = {"name": name, "description": description, **settings.data}
            draft = _Draft(place, data, overrides)
            variant = _choose_toolchain(draft, spec, notes, for_build=for_build)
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


def _unique_name(settings: VariantSettings, taken: Counter[str]) -> str:
    netmod = settings.mpich["device"].rpartition(":")[2]
    gpu = "" if settings.backend == "none" else f"-{settings.backend}"
    name = f"mpich-{settings.mpich['version']}-{netmod}{gpu}"
    taken[name] += 1
    return name if taken[name] == 1 else f"{name}-{taken[name]}"


@dataclass(frozen=True)
class _Draft:
    place: SourceLocation
    data: dict[str, Any]
    overrides: Sequence[str]

    def variant(self, toolchain: Toolchain | None) -> Variant:
        data = deepcopy(self.data)
        if toolchain:
            data["toolchain"] = toolchain.name
            tuning = cpus.tuning_flags(data.get("policy", {}).get("cpu", ""), toolchain.compilers)
            if tuning:
                for key in ("cflags", "cxxflags", "fflags"):
                    data["mpich"][key] = [*tuning, *data["mpich"].get(key, ())]
        return validate_variant(Layer(self.place, data), self.overrides, for_build=True)

    def with_embedded_hwloc(self) -> "_Draft":
        return replace(self, data=self.data | {"mpich": self.data["mpich"] | {"hwloc": False}})


def _choose_toolchain(draft: _Draft, spec: SpecNode, notes: Notes, *, for_build: bool) -> Variant:
    generic = draft.variant(None)
    names = [generic.toolchain] if generic.toolchain else shipped.names(resources.TOOLCHAINS)
    toolchains = sorted(map(load_toolchain, names), key=lambda t: _distance(spec, generic, t))
    errors = []
    # Spack's default is a separate hwloc, which the toolchains for the oldest glibc lack.
    for attempt, toolchain in product((draft, draft.with_embedded_hwloc()), toolchains):
        try:
            variant = attempt.variant(toolchain)
        except SpecError as error:
            errors.append(error)
        else:
            notes.left_out += _mismatches(spec, variant, toolchain)
            if attempt is not draft:
                notes.left_out.append("+hwloc: the toolchain has none, so MPICH's own is built")
            return variant
    if for_build:
        raise errors[0]
    problem = errors[0].problems[0]
    notes.warnings.append(
        f"no toolchain fits, so the variant is for `audit` only. With {toolchains[0].name}, "
        f"{problem.message}. {problem.suggestion}"
    )
    notes.left_out += [f"%{node.label}" for node in spec.compilers.values()]
    notes.left_out += [f"^{kit.label}" for kit in _requested_kits(spec, generic)]
    return generic


def _distance(spec: SpecNode, variant: Variant, toolchain: Toolchain) -> tuple[float, ...]:
    kit, requested = toolchain.kit(variant.gpu.backend), _requested_kits(spec, variant)
    promised, linked = variant.policy.glibc, toolchain.target_glibc
    return (
        variant.gpu.backend != "none" and not kit,
        bool(promised and linked and release_series(linked) > release_series(promised)),
        _version_distance(requested, kit.version) if kit else 0,
        bool(_unsupported_targets(spec, toolchain.compilers)),
        len(list(_mismatches(spec, variant, toolchain))),
        # A GPU toolchain takes gigabytes, so a CPU build uses one only for a matching compiler.
        bool(toolchain.cuda or toolchain.rocm),
        _version_distance(list(spec.compilers.values()), toolchain.compilers.release or "0"),
    )


def _version_distance(requested: list[SpecNode], version: str) -> float:
    wanted = [constraint for node in requested for constraint in node.versions]
    if version_matches(wanted, version):
        return 0
    major, minor = release_series(version)
    bounds = [release_series(bound) for bound in version_bounds(wanted) if bound[0].isdigit()]
    return min((abs(a - major + (b - minor) / 100) for a, b in bounds), default=0)


def _requested_kits(spec: SpecNode, variant: Variant) -> list[SpecNode]:
    kit = spec.find(recipe.KITS.get(variant.gpu.backend, "-"))
    return [kit] if kit and kit.versions else []


def _mismatches(spec: SpecNode, variant: Variant, toolchain: Toolchain) -> Iterator[str]:
    compilers, kit = toolchain.compilers, toolchain.kit(variant.gpu.backend)
    version = compilers.release or ""
    label = f"{compilers.family} {version}".strip()
    for compiler in spec.compilers.values():
        is_family = compiler.name in (compilers.family, recipe.COMPILERS[compilers.family])
        if not is_family or not version_matches(compiler.versions, version):
            yield f"%{compiler.label}: the toolchain has {label}"
    for requested in _requested_kits(spec, variant):
        if kit and not version_matches(requested.versions, kit.version):
            yield f"^{requested.label}: the toolchain has {kit.version}"
    for target in _unsupported_targets(spec, compilers):
        yield f"target={target}: {label} does not support it"


def _unsupported_targets(spec: SpecNode, compilers: Compilers) -> list[str]:
    known = filter(cpus.find_cpu, spec.words("target"))
    return [target for target in known if not cpus.tuning_flags(target, compilers)]
