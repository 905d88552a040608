"""Load a matrix file as cells. A cell has a build plan or an install, or is skipped or in error."""

import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from auditor.build.plan import Plan, plan_for
from auditor.build.toolchains.layers import mount_digests
from auditor.core import resources
from auditor.core.errors import UsageError
from auditor.core.files import value_digest
from auditor.core.model.fields import Name
from auditor.core.model.findings import Waiver
from auditor.core.paths import path_from
from auditor.pipeline.waivers import waivers_for_variant
from auditor.spec import shipped
from auditor.spec.fields import LocalPaths, SpecModel
from auditor.spec.layers import Layer, read_file
from auditor.spec.load import read_variant, validate_variant, variant_files
from auditor.spec.matrix import Job, MatrixFile
from auditor.spec.problems import Problem, SpecError, did_you_mean
from auditor.spec.validation import validate
from auditor.spec.variant import Variant
from auditor.spec.waivers import load_waivers
from auditor.workflows.matrix import expand
from auditor.workflows.matrix.expand import INSTALL, NAME, VARIANT, Combination, Settings


class _Named(SpecModel):
    name: Name


class _Installed(SpecModel):
    install: Annotated[LocalPaths, Field(min_length=1)]


@dataclass(frozen=True)
class Cell:
    name: str
    axes: dict[str, str]
    job: Job
    plan: Plan | None = None
    verdict: Literal["skipped", "error"] | None = None
    """Set only for a cell that cannot be run."""
    reasons: list[str] = field(default_factory=list)
    waivers: list[Waiver] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    """The files that the cell's variant reads."""
    install: list[str] = field(default_factory=list)
    """The paths to audit, for a cell that builds nothing."""
    variant: Variant | None = None

    @cached_property
    def digest(self) -> str:
        """A saved result is valid for this cell only while the digest stays the same."""
        if not self.plan:
            variant = [self.variant.as_data(), self.install] if self.variant else []
            return value_digest([*self.reasons, *variant])
        sources = []
        # The cell's build will meet the same error, and report it.
        with suppress(OSError):
            sources = [source.sha256 for source in self.plan.inputs]
            sources += mount_digests(self.plan.toolchain).values()
            if conda := self.plan.toolchain.conda:
                sources += [package.sha256 for package in conda.locked]
            if image := self.plan.toolchain.image_file:
                sources.append(f"{image.stat().st_size} {image.stat().st_mtime_ns}")
            for target in map(Path, self.plan.variant.targets):
                sources.append(f"{target.stat().st_size} {target.stat().st_mtime_ns}")
        spec = [self.plan.variant.as_data(), self.plan.toolchain.model_dump(), self.job.fail_on]
        waivers = [waiver.model_dump_json() for waiver in self.waivers]
        measure = ["measure"] if self.job.measure else []
        return value_digest([*spec, sources, *waivers, *measure])


@dataclass(frozen=True)
class Matrix:
    name: str
    cells: list[Cell]
    warnings: list[Problem]
    files: list[Path]

    def check_has_work(self) -> None:
        if all(cell.verdict == "skipped" for cell in self.cells):
            reasons = "".join(f"\n    {c.name}: {'; '.join(c.reasons)}" for c in self.cells)
            raise UsageError(f"no cell of {self.name} can be built:{reasons}")

    def only(self, patterns: Sequence[str]) -> list[Cell]:
        """Select cells. A pattern is a glob for a cell's name, or KEY=VALUE for an axis."""
        labels = {c.name: list(map("=".join, c.axes.items())) for c in self.cells}
        selected = set()
        for pattern in patterns:
            if not (matches := _match_cells(pattern.strip(), labels)):
                hint = did_you_mean(pattern, labels)
                raise UsageError(f"--only {pattern!r} matches no cell of {self.name}. {hint}")
            selected |= matches
        return [cell for cell in self.cells if cell.name in selected or not patterns]


def _match_cells(pattern: str, labels: dict[str, list[str]]) -> set[str]:
    matches = {
        name
        for name, axes in labels.items()
        if any(fnmatchcase(label, pattern) for label in (axes if "=" in pattern else [name]))
    }
    if matches or "," not in pattern:
        return matches
    parts = [_match_cells(part.strip(), labels) for part in pattern.split(",")]
    return set().union(*parts) if all(parts) else set()


def load_matrix(
    reference: str,
    overrides: Sequence[str] = (),
    waivers: Sequence[Path] = (),
    **job_overrides: object,
) -> Matrix:
    """Load a matrix, or raise one SpecError that lists every mistake in it and the overrides."""
    path = resources.NIGHTLY if reference == resources.NIGHTLY.stem else Path(reference)
    file = read_file(path)
    if "matrix" not in file.data:
        advice = "List axes under it, as in `matrix: {variant: [cpu-ucx, cuda11.2]}`."
        raise SpecError([Problem(file.origin, (), "has no `matrix`", advice)])
    file.data.setdefault("name", shipped.name_of(path))
    parsed = validate(file, MatrixFile)
    file.data["matrix"] = parsed.matrix
    job_data = {key: value for key, value in file.data.items() if key in Job.model_fields}
    common = expand.flatten_settings(job_data, ()) | expand.flatten_settings(parsed.set, ("set",))
    warnings: list[Problem] = []
    combos = _deduplicate(expand.expand_matrix(file, warnings))
    if not combos and not file.problems:
        file.add_problem(("matrix",), "produces no cells")
    cells, duplicates = [], expand.duplicate_names(combos)
    for name in duplicates:
        message = f"several cells would be named {name}, so each gets a digest and a new history"
        warnings.append(Problem(file.origin, (), message, "Give each a `name` in `include`."))
    for combo in combos:
        try:
            name = expand.cell_name(combo, duplicates)
            cells.append(_make_cell(name, combo, common, file, overrides))
        except SpecError as error:
            file.problems += error.problems
    for name, uses in Counter(cell.name for cell in cells).items():
        if uses > 1:
            file.add_problem(
                ("matrix",), f"{uses} cells are named {name}", "Give each its own name."
            )
    if file.problems:
        raise SpecError(file.problems)
    forced = {key: value for key, value in job_overrides.items() if value is not None}
    waiver_files = [path.parent / os.path.expanduser(name) for name in parsed.waivers]
    all_waivers = load_waivers(*waiver_files, *waivers)
    for index, cell in enumerate(cells):
        job = cell.job.model_copy(update=forced)
        cells[index] = replace(cell, job=job, waivers=waivers_for_variant(all_waivers, cell.name))
    files = [path, *waiver_files, *(file for cell in cells for file in cell.files)]
    return Matrix(parsed.name, cells, warnings, files)


def _deduplicate(combos: list[Combination]) -> list[Combination]:
    by_digest = {value_digest([expand.axis_labels(c), str(c.axes.get(NAME))]): c for c in combos}
    return list(by_digest.values())


def _make_cell(
    name: str, combo: Combination, common: Settings, file: Layer, overrides: Sequence[str]
) -> Cell:
    """A mistake in another file breaks only this cell, so that the rest of the night still runs."""
    settings = common | combo.axes | combo.added
    job_settings = {key: value for key, value in settings.items() if key[0] in Job.model_fields}
    if NAME in settings:
        validate(_as_layer({NAME: settings[NAME]}, file), _Named)
    cell = Cell(name, expand.axis_labels(combo), validate(_as_layer(job_settings, file), Job))
    if INSTALL in settings:
        cell = replace(cell, install=_install_paths(_as_layer({INSTALL: settings[INSTALL]}, file)))
    others = (*job_settings, VARIANT, INSTALL)
    layer = _as_layer({key: settings[key] for key in settings if key not in others}, file)
    layer.data["name"] = name
    layer.places.setdefault(NAME, file.origin)
    try:
        base = Layer(file.origin)
        if reference := settings.get(VARIANT):
            base = read_variant(str(reference.value), file.place(reference.written_at)[1])
            cell = replace(cell, files=variant_files(base.origin.source, None))
        variant = validate_variant(base, [layer, *overrides], for_build=not cell.install)
        cell = replace(cell, files=[*cell.files, *variant_files(None, variant)])
    except SpecError as error:
        return _reject_cell(cell, error.problems, file)
    variant = variant.model_copy(update={"name": name})
    if cell.install:
        return replace(cell, variant=variant, files=[*cell.files, *map(Path, cell.install)])
    if variant.toolchain is None:
        advice = "Give it a `variant` that has one, a `toolchain`, or an `install` to audit."
        raise SpecError([Problem(file.origin, (), f"the cell {name} has no toolchain", advice)])
    try:
        return replace(cell, plan=plan_for(variant), variant=variant)
    except UsageError as error:
        return replace(cell, verdict="error", reasons=[str(error)])


def _install_paths(layer: Layer) -> list[str]:
    base = layer.origin.directory.absolute()
    return [str(path_from(base, text)) for text in validate(layer, _Installed).install]


def _reject_cell(cell: Cell, problems: list[Problem], file: Layer) -> Cell:
    def is_from_matrix(problem: Problem) -> bool:
        source = problem.place.source
        return source == file.origin.source or source.startswith("--set")

    if mistakes := [p for p in problems if p.kind == "mistake" and is_from_matrix(p)]:
        raise SpecError(mistakes)
    conflicts = [problem.message for problem in problems if problem.kind == "conflict"]
    # A variant that contradicts itself is an error, not a skip: a night must not pass without it.
    if conflicts and all(is_from_matrix(p) or p.kind == "unavailable" for p in problems):
        return replace(cell, verdict="skipped", reasons=conflicts)
    return replace(cell, verdict="error", reasons=list(map(str, problems)))


def _as_layer(settings: Settings, file: Layer) -> Layer:
    layer = Layer(file.origin)
    for key, setting in settings.items():
        value = deepcopy(setting.value)
        for part in reversed(key):
            value = {part: value}
        place = file.place(setting.written_at)[1]
        layer.overlay(Layer(place, value, {key[: n + 1]: place for n in range(len(key))}))
    return layer
