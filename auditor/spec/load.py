"""A name or file, its `extends` chain and any `--set`, to one checked Variant."""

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
from auditor.spec.validation import salvage
from auditor.spec.variant import Variant

_ON_THE_COMMAND_LINE = SourceLocation("variant")


def load_variant(
    reference: str | Path | None, overrides: Iterable[str] = (), *, for_build: bool = False
) -> Variant:
    """Raise one SpecError that holds every mistake.

    `for_build` also demands that the sources and patches can be had.
    """
    merged = Layer(SourceLocation("--set")) if reference is None else read_variant(str(reference))
    return validate_variant(merged, overrides, for_build=for_build)


def validate_variant(
    merged: Layer, overrides: Iterable[str | Layer], *, for_build: bool, is_built: bool = False
) -> Variant:
    """Once it `is_built`, what its toolchain could have compiled no longer matters."""
    assigned: set[Key] = set()
    changed: list[str] = []
    for override in overrides:
        layer = read_assignment(override) if isinstance(override, str) else override
        before = deepcopy(merged.data)
        overlay(merged, layer, assigned)
        changed += _differences(before, merged.data) if isinstance(override, str) else []
        assigned |= layer.places.keys()
    if "extends" in merged.data:
        merged.complain(("extends",), "can only be said in a file", "Pass it as --variant.")

    salvaged = salvage(merged, Variant)
    if salvaged.model is not None:
        toolchain = None if is_built else _toolchain(merged, salvaged.model)
        _complain(merged, conflicts(salvaged.model, toolchain), "conflict", salvaged.doubtful)
        if for_build and toolchain:
            lacking = missing_inputs(salvaged.model, toolchain)
            _complain(merged, lacking, "unavailable", salvaged.doubtful)
    if merged.problems or salvaged.model is None:
        raise SpecError(merged.problems)
    return salvaged.model.with_overrides(changed)


def _differences(old: Any, new: Any, key: Key = ()) -> list[str]:
    if not isinstance(new, dict):
        return [dotted_key(key)] if old != new else []
    old = old if isinstance(old, dict) else {}
    return [each for name in new for each in _differences(old.get(name), new[name], (*key, name))]


def variant_files(reference: str | None, variant: Variant | None) -> list[Path]:
    """All that a loaded variant reads: its own files, its toolchain's, its sources and patches."""
    files = _with_ancestors(reference, resources.VARIANTS)
    if variant:
        files += _with_ancestors(variant.toolchain, resources.TOOLCHAINS)
        sources = (source.path for source in (variant.mpich.source, variant.ucx.source) if source)
        files += map(Path, filter(None, [*sources, *variant.mpich.patches]))
    return files


def _with_ancestors(reference: str | None, directory: Path) -> list[Path]:
    with suppress(UsageError):
        # A pipe cannot be read a second time.
        if reference and (path := shipped.locate(reference, directory, Path())).is_file():
            layers = shipped.read_with_ancestors(path, directory)
            return [Path(layer.origin.source) for layer in layers]
    return []


def read_variant(reference: str, named_at: SourceLocation = _ON_THE_COMMAND_LINE) -> Layer:
    try:
        path = shipped.locate(reference, resources.VARIANTS, named_at.directory)
    except shipped.NotFoundError as error:
        kind: ProblemKind = "unavailable" if reference.endswith((".yaml", ".yml")) else "mistake"
        raise SpecError([Problem(named_at, (), str(error), error.suggestion, kind)]) from None
    merged = Layer(SourceLocation(str(path)))
    for layer in shipped.read_with_ancestors(path, resources.VARIANTS):
        if "matrix" in layer.data:
            advice = f"Run it with `mpiaudit matrix {layer.origin}`."
            raise SpecError([Problem(layer.origin, (), "is a matrix, not a variant", advice)])
        merged.data.pop("description", None)
        merged.data["name"] = shipped.name_of(path)
        overlay(merged, layer)
    return merged


def _complain(
    merged: Layer, found: Iterable[Conflict], kind: ProblemKind, doubtful: list[Key]
) -> None:
    for conflict in found:
        keys = [tuple(name.split(".")) for name in conflict.keys.split()]
        # A value that was already refused has left its default here, which nobody asked for.
        if not any(key[: len(bad)] == bad[: len(key)] for key in keys for bad in doubtful):
            key, place = merged.place(*keys)
            own = "mistake" if kind == "conflict" and len(keys) == 1 else kind
            merged.problems.append(Problem(place, key, conflict.message, conflict.suggestion, own))


def _toolchain(merged: Layer, variant: Variant) -> Toolchain | None:
    try:
        return None if variant.toolchain is None else load_toolchain(variant.toolchain)
    except shipped.NotFoundError as error:
        merged.complain(("toolchain",), str(error), error.suggestion)
    except SpecError as error:
        merged.problems += error.problems
    return None
