"""A matrix file to cells: each one to build, impossible, or broken."""

import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Literal

from auditor.build.plan import Plan, plan_for
from auditor.core import resources
from auditor.core.errors import UsageError
from auditor.core.files import value_digest
from auditor.core.model.fields import Name
from auditor.core.model.findings import Waiver
from auditor.pipeline.waivers import waivers_for_variant
from auditor.spec import shipped
from auditor.spec.fields import SpecModel
from auditor.spec.layers import Layer, read_file
from auditor.spec.load import read_variant, validate_variant, variant_files
from auditor.spec.matrix import Job, MatrixFile
from auditor.spec.problems import Problem, SourceLocation, SpecError, did_you_mean
from auditor.spec.validation import validate
from auditor.spec.waivers import load_waivers
from auditor.workflows.matrix.expand import (
    NAME,
    VARIANT,
    Combination,
    Settings,
    ambiguous,
    axes_of,
    combinations,
    names,
    settings_of,
)


class _Named(SpecModel):
    name: Name


@dataclass(frozen=True)
class Cell:
    name: str
    axes: dict[str, str]
    job: Job
    plan: Plan | None = None
    verdict: Literal["skipped", "error"] | None = None
    """Of a cell that has no plan."""
    reasons: list[str] = field(default_factory=list)
    waivers: list[Waiver] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    """Those that its variant reads."""

    @cached_property
    def digest(self) -> str:
        """A result stands for the cell only while this stays the same."""
        if not self.plan:
            return value_digest(self.reasons)
        sources = []
        # Its build will meet the same error, and report it.
        with suppress(OSError):
            sources = [each.sha256 for each in self.plan.sources]
            if image := self.plan.toolchain.image_file:
                sources.append(f"{image.stat().st_size} {image.stat().st_mtime_ns}")
        more = [each.model_dump_json() for each in self.waivers] + ["measure"] * self.job.measure
        asked = [self.plan.variant.as_data(), self.plan.toolchain.model_dump(), self.job.fail_on]
        return value_digest([*asked, sources, *more])


@dataclass(frozen=True)
class Matrix:
    name: str
    cells: list[Cell]
    warnings: list[Problem]
    files: list[Path]

    def check_has_work(self) -> None:
        if all(cell.verdict == "skipped" for cell in self.cells):
            reasons = "".join(f"\n    {c.name}: {'; '.join(c.reasons)}" for c in self.cells)
            raise UsageError(f"every cell of {self.name} is impossible:{reasons}")

    def only(self, patterns: Sequence[str]) -> list[Cell]:
        """Each is a glob for the name, or KEY=VALUE for an axis."""
        labels = {c.name: list(map("=".join, c.axes.items())) for c in self.cells}
        chosen = set()
        for pattern in patterns:
            if not (found := _matching(pattern.strip(), labels)):
                hint = did_you_mean(pattern, labels)
                raise UsageError(f"--only {pattern!r} matches no cell of {self.name}. {hint}")
            chosen |= found
        return [cell for cell in self.cells if cell.name in chosen or not patterns]


def _matching(pattern: str, labels: dict[str, list[str]]) -> set[str]:
    found = {
        name
        for name, axes in labels.items()
        if any(fnmatchcase(label, pattern) for label in (axes if "=" in pattern else [name]))
    }
    if found or "," not in pattern:
        return found
    parts = [_matching(part.strip(), labels) for part in pattern.split(",")]
    return set().union(*parts) if all(parts) else set()


def load_matrix(
    reference: str,
    overrides: Sequence[str] = (),
    waivers: Sequence[Path] = (),
    **of_every_job: object,
) -> Matrix:
    """Raise one SpecError with every mistake in the matrix file and the overrides."""
    path = resources.NIGHTLY if reference == resources.NIGHTLY.stem else Path(reference)
    file = read_file(path)
    if "matrix" not in file.data:
        advice = "List axes under it, as in `matrix: {variant: [cpu-ucx, cuda11.2]}`."
        raise SpecError([Problem(file.origin, (), "has no `matrix`", advice)])
    file.data.setdefault("name", shipped.name_of(path))
    checked = validate(file, MatrixFile)
    file.data["matrix"] = checked.matrix
    common = settings_of({k: v for k, v in file.data.items() if k in Job.model_fields}, ())
    common |= settings_of(checked.set, ("set",))
    warnings: list[Problem] = []
    found = _distinct(combinations(file, warnings))
    if not found and not file.problems:
        file.complain(("matrix",), "leaves no cell")
    cells = []
    for name in ambiguous(found):
        message = f"several cells would be named {name}, so each gets a digest and a new history"
        warnings.append(Problem(file.origin, (), message, "Give each a `name` in `include`."))
    for name, each in zip(names(found), found, strict=True):
        try:
            cells.append(_cell(name, each, common | each.own | each.added, file, overrides))
        except SpecError as error:
            file.problems += error.problems
    for name, uses in Counter(cell.name for cell in cells).items():
        if uses > 1:
            file.complain(("matrix",), f"{uses} cells are named {name}", "Give each its own name.")
    if file.problems:
        raise SpecError(file.problems)
    forced = {key: value for key, value in of_every_job.items() if value is not None}
    named = [path.parent / os.path.expanduser(each) for each in checked.waivers]
    excuses = load_waivers(*named, *waivers)
    cells = [
        replace(
            c, job=c.job.model_copy(update=forced), waivers=waivers_for_variant(excuses, c.name)
        )
        for c in cells
    ]
    files = [path, *named, *(file for cell in cells for file in cell.files)]
    return Matrix(checked.name, cells, warnings, files)


def _distinct(found: list[Combination]) -> list[Combination]:
    return list({value_digest([axes_of(c), str(c.own.get(NAME))]): c for c in found}.values())


def _cell(
    name: str, combination: Combination, settings: Settings, file: Layer, overrides: Sequence[str]
) -> Cell:
    """Mistakes in other files break this cell alone, so that the rest of the night goes on."""
    of_job = {key: each for key, each in settings.items() if key[0] in Job.model_fields}
    if NAME in settings:
        validate(_layer({NAME: settings[NAME]}, file), _Named)
    cell = Cell(name, axes_of(combination), validate(_layer(of_job, file), Job))
    own = _layer({k: v for k, v in settings.items() if k not in (*of_job, VARIANT)}, file)
    own.data["name"] = name
    own.places.setdefault(NAME, file.origin)
    try:
        base = Layer(file.origin)
        if chosen := settings.get(VARIANT):
            base = read_variant(str(chosen.value), file.place(chosen.written_at)[1])
            cell = replace(cell, files=variant_files(base.origin.source, None))
        variant = validate_variant(base, [own, *overrides], for_build=True)
        cell = replace(cell, files=[*cell.files, *variant_files(None, variant)])
    except SpecError as error:
        return _refused(cell, error.problems, file)
    if variant.toolchain is None:
        advice = "Give it a `variant` that has one, or a `toolchain`."
        raise SpecError([Problem(file.origin, (), f"the cell {name} has no toolchain", advice)])
    try:
        return replace(cell, plan=plan_for(variant.model_copy(update={"name": name})))
    except UsageError as error:
        return replace(cell, verdict="error", reasons=[str(error)])


def _refused(cell: Cell, problems: list[Problem], file: Layer) -> Cell:
    def is_ours(place: SourceLocation) -> bool:
        return place.source == file.origin.source or place.source.startswith("--set")

    if mistakes := [each for each in problems if each.kind == "mistake" and is_ours(each.place)]:
        raise SpecError(mistakes)
    conflicts = [each for each in problems if each.kind == "conflict"]
    # A variant that contradicts itself is broken, and a night must not pass without it.
    if conflicts and all(is_ours(each.place) or each.kind == "unavailable" for each in problems):
        return replace(cell, verdict="skipped", reasons=[each.message for each in conflicts])
    return replace(cell, verdict="error", reasons=list(map(str, problems)))


def _layer(settings: Settings, file: Layer) -> Layer:
    layer = Layer(file.origin)
    for key, setting in settings.items():
        value = deepcopy(setting.value)
        for part in reversed(key):
            value = {part: value}
        place = file.place(setting.written_at)[1]
        layer.overlay(Layer(place, value, {key[: n + 1]: place for n in range(len(key))}))
    return layer
