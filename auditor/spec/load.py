"""Load a validated Variant from a name or file, its `extends` chain and any `--set` overrides."""

from collections.abc import Iterable
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import Any

from auditor.core import resources
from auditor.core.errors import UsageError
from auditor.core.units import Key, dotted_key
from auditor.spec import shipped
from auditor.spec.availability import missing_inputs
from auditor.spec.conflicts import Conflict, conflicts
from auditor.spec.layers import Layer, read_assignment
from auditor.spec.overlay import overlay
from auditor.spec.problems import Problem, ProblemKind, SourceLocation, SpecError
from auditor.spec.toolchain import Toolchain, load_toolchain
from auditor.spec.toolchain_limits import exceeded_limits
from auditor.spec.validation import validate_partly
from auditor.spec.variant import Variant

_COMMAND_LINE = SourceLocation("variant")


def load_variant(
    reference: str | Path | None, overrides: Iterable[str] = (), *, for_build: bool = False
) -> Variant:
    """Load a variant, or raise one SpecError that lists every problem.

    With `for_build`, its toolchain must also be able to build it, and its sources must exist.
    """
    merged = Layer(SourceLocation("--set")) if reference is None else read_variant(str(reference))
    return validate_variant(merged, overrides, for_build=for_build)


def validate_variant(
    merged: Layer, overrides: Iterable[str | Layer], *, for_build: bool, is_built: bool = False
) -> Variant:
    """Apply overrides and validate. With `is_built`, skip the checks against the toolchain."""
    assigned: set[Key] = set()
    changed: list[str] = []
    for override in overrides:
        layer = read_assignment(override) if isinstance(override, str) else override
        before = deepcopy(merged.data)
        overlay(merged, layer, assigned)
        if isinstance(override, str):
            changed += _changed_keys(before, merged.data)
        assigned |= layer.places.keys()
    if "extends" in merged.data:
        merged.add_problem(("extends",), "can only be set in a file", "Pass it as --variant.")

    variant, invalid_keys = validate_partly(merged, Variant)
    if variant is not None:
        toolchain = None if is_built else _try_load_toolchain(merged, variant)
        _report_conflicts(merged, conflicts(variant, toolchain), "conflict", invalid_keys)
        if for_build and toolchain:
            _report_conflicts(merged, exceeded_limits(variant, toolchain), "conflict", invalid_keys)
            missing = missing_inputs(variant, toolchain)
            _report_conflicts(merged, missing, "unavailable", invalid_keys)
    if merged.problems or variant is None:
        raise SpecError(merged.problems)
    return variant.with_overrides(changed)


def _changed_keys(old: Any, new: Any, key: Key = ()) -> list[str]:
    if not isinstance(new, dict):
        return [dotted_key(key)] if old != new else []
    old = old if isinstance(old, dict) else {}
    return [leaf for name in new for leaf in _changed_keys(old.get(name), new[name], (*key, name))]


def variant_files(reference: str | None, variant: Variant | None) -> list[Path]:
    """List the files that a variant depends on: variant and toolchain YAML, sources and patches."""
    files = _extends_chain(reference, resources.VARIANTS)
    if variant:
        files += _extends_chain(variant.toolchain, resources.TOOLCHAINS)
        sources = (source.path for source in (variant.mpich.source, variant.ucx.source) if source)
        files += map(Path, filter(None, [*sources, *variant.mpich.patches]))
        files += filter(Path.is_file, map(Path, variant.targets))
    return files


def _extends_chain(reference: str | None, directory: Path) -> list[Path]:
    with suppress(UsageError):
        # A pipe cannot be read a second time.
        if reference and (path := shipped.locate(reference, directory, Path())).is_file():
            layers = shipped.read_with_ancestors(path, directory)
            return [Path(layer.origin.source) for layer in layers]
    return []


def read_variant(reference: str, named_at: SourceLocation = _COMMAND_LINE) -> Layer:
    try:
        path = shipped.locate(reference, resources.VARIANTS, named_at.directory)
    except shipped.NotFoundError as error:
        kind: ProblemKind = "unavailable" if reference.endswith((".yaml", ".yml")) else "mistake"
        raise SpecError([Problem(named_at, (), str(error), error.suggestion, kind)]) from None
    merged = Layer(SourceLocation(str(path)))
    for layer in shipped.read_with_ancestors(path, resources.VARIANTS):
        if "matrix" in layer.data:
            advice = f"Run it with `mpiaudit matrix {layer.origin}`."
            raise SpecError.at(layer.origin, "is a matrix, not a variant", advice)
        merged.data.pop("description", None)
        merged.data["name"] = shipped.name_of(path)
        overlay(merged, layer)
    return merged


def _report_conflicts(
    merged: Layer, candidates: Iterable[Conflict], kind: ProblemKind, invalid_keys: list[Key]
) -> None:
    for conflict in candidates:
        keys = [tuple(name.split(".")) for name in conflict.keys.split()]
        # An invalid value was replaced by its default, so a conflict with it is not the user's.
        if not any(key[: len(bad)] == bad[: len(key)] for key in keys for bad in invalid_keys):
            key, place = merged.place(*keys)
            cause = "mistake" if kind == "conflict" and len(keys) == 1 else kind
            problem = Problem(place, key, conflict.message, conflict.suggestion, cause)
            merged.problems.append(problem)


def _try_load_toolchain(merged: Layer, variant: Variant) -> Toolchain | None:
    try:
        return None if variant.toolchain is None else load_toolchain(variant.toolchain)
    except shipped.NotFoundError as error:
        merged.add_problem(("toolchain",), str(error), error.suggestion)
    except SpecError as error:
        merged.problems += error.problems
    return None
