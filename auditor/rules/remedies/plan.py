"""Order the edits by how much each saves after the earlier ones, and explain the size."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from math import inf

from auditor.core.model.install import File, Install, install_bytes, main_gpu_code
from auditor.core.model.remedies import Remedies, Remedy
from auditor.core.units import format_size, plural
from auditor.rules.analysis.size import SizeLimits, policy_of, static_twins
from auditor.rules.remedies import edits
from auditor.rules.remedies.edits import RemedyTarget
from auditor.rules.remedies.sizes import BuildChoices, compiled_archs, shows_host_code, size_after
from auditor.spec.gpus import archs_option_name
from auditor.spec.toolchain import Toolchain
from auditor.spec.variant import Variant

_MIN_SAVING = 0.01
_MAX_SIMILAR_RATIO = 1.2


def plan_remedies(
    install: Install, variant: Variant | None, toolchain: Toolchain | None
) -> Remedies | None:
    """Return None if MPICH's build options do not affect the install's size."""
    affected = [f for f in install.files if _has_datatype_engine(f) and not f.hard_link_to]
    if not affected or install.identity.implementation == "openmpi":
        return None
    library = max(affected, key=lambda file: (file.is_linked, file.bytes))
    target = RemedyTarget(library, install, variant, toolchain)
    static_archives = [file for file in static_twins(install) if file.is_mpi_library]
    planner = _Planner(target, affected, static_archives, install_bytes(install.files))
    if target.next_archs != compiled_archs(library):
        planner.choices = BuildChoices(archs=tuple(target.next_archs))
    steps = list(planner.apply(edits.standard_edits(target)))
    # Depth 1 slows packing the most, so it is proposed only if the other edits are not enough.
    if shows_host_code(library) and planner.is_over_budget():
        steps += planner.apply(edits.lower_depth(target, 1))
    steps += planner.apply([edits.disable_static()])
    return Remedies(
        path=library.path,
        library_bytes=library.bytes,
        install_bytes=planner.current_install_bytes,
        cause=_explain_size(target),
        steps=steps,
        further=planner.single_arch_advice(),
    )


def _has_datatype_engine(file: File) -> bool:
    has_known_name = file.is_core_library or (file.is_mpi_library and "yaksa" in file.name)
    has_routines = file.kind != "program" and bool(file.yaksa_levels)
    return file.contains_code and not file.is_thin_archive and (has_known_name or has_routines)


@dataclass
class _Planner:
    target: RemedyTarget
    affected: list[File]
    static_archives: list[File]
    current_install_bytes: int
    choices: BuildChoices = field(default_factory=BuildChoices)

    def library_bytes(self, choices: BuildChoices) -> int:
        return size_after(self.target.file, choices)

    def install_bytes(self, choices: BuildChoices) -> int:
        sizes = {file.path: (file.bytes, size_after(file, choices)) for file in self.affected}
        if not choices.static:
            sizes |= {file.path: (file.bytes, 0) for file in self.static_archives}
        return self.current_install_bytes - sum(before - after for before, after in sizes.values())

    def is_over_budget(self) -> bool:
        file, variant = self.target.file, self.target.variant
        size = self.library_bytes(self.choices)
        yaksa_size = file.components.get("yaksa", 0) - (file.bytes - size)
        limit = SizeLimits(self.target.install, variant).limit_for(file)
        yaksa_limit = (policy_of(variant).max_component_size or {}).get("yaksa")
        return size > (limit or inf) or yaksa_size > (yaksa_limit or inf)

    def apply(self, changes: Iterable[edits.PlannedEdit]) -> Iterator[Remedy]:
        """Apply the edits that are worth a rebuild, largest saving first."""
        pending = list(changes)
        while pending:
            pending.sort(key=lambda change: self.library_bytes(replace(self.choices, **change[1])))
            edit, fields = pending.pop(0)
            after = replace(self.choices, **fields)
            is_unmeasured = after.depth is not None and not shows_host_code(self.target.file)
            if self._is_worth_rebuilding(after) or (is_unmeasured and "depth" in fields):
                self.choices = after
                yield Remedy(
                    **dict(edit),
                    library_bytes=self.library_bytes(after),
                    install_bytes=self.install_bytes(after),
                    at_most=is_unmeasured,
                )

    def _is_worth_rebuilding(self, after: BuildChoices) -> bool:
        return any(
            size(after) < size(self.choices) * (1 - _MIN_SAVING)
            for size in (self.library_bytes, self.install_bytes)
        )

    def single_arch_advice(self) -> str | None:
        backend = self.target.backend
        archs = self.choices.archs or compiled_archs(self.target.file)
        if not backend or len(archs) < 2 or self.target.asked_archs:
            return None
        alone = format_size(self.library_bytes(replace(self.choices, archs=(archs[-1],))))
        return (
            f"List only the GPUs that you have (gpu.archs, or {archs_option_name(backend)}): "
            f"{archs[-1]} alone leaves {alone}."
        )


def _explain_size(target: RemedyTarget) -> str:
    file = target.file
    nesting = f"for datatypes nested to depth {target.depth}" if target.depth else ""
    on_host = file.components.get("yaksa", 0) - file.gpu_components.get("yaksa", 0)
    parts = [(file.gpu_bytes, _describe_gpu_code(target, nesting))] if file.gpu else []
    if shows_host_code(file):
        parts.append((on_host, f"yaksa's generated packing code {nesting}".rstrip() + "."))
    parts.append((file.debug_bytes, "debug information."))
    size, description = max(parts)
    if size > file.bytes / 4:
        return f"{format_size(size)} of it ({size / file.bytes:.0%}) is {description}"
    if nesting and not shows_host_code(file):
        return (
            f"It contains yaksa's generated packing code {nesting}. To measure that code, "
            "audit the library with its static archive or debug file."
        )
    return largest_section(file)


def largest_section(file: File) -> str:
    name, size = max(file.sections.items(), key=lambda section: section[1])
    return f"Its largest section is {name}, {format_size(size)}."


def _describe_gpu_code(target: RemedyTarget, nesting: str) -> str:
    file = target.file
    is_yaksa = file.gpu_components.get("yaksa", 0) > file.gpu_bytes / 2
    rows = main_gpu_code(file) or file.gpu
    archs = compiled_archs(file) or list(dict.fromkeys(code.arch for code in rows))
    copies = archs[0]
    if len(archs) > 1:
        sizes = sorted(sum(code.bytes for code in rows if code.arch == arch) for arch in archs)
        per_arch = format_size(sum(sizes) // len(sizes))
        if sizes[-1] > sizes[0] * _MAX_SIMILAR_RATIO:
            per_arch = f"{format_size(sizes[0])} to {format_size(sizes[-1])}"
        copies = f"{plural(len(archs), 'architecture')} at {per_arch} each"
    is_uncompressed = sum(code.uncompressed_bytes or 0 for code in file.gpu) > file.gpu_bytes / 2
    traits = [copies, "not compressed" if is_uncompressed else "compressed"]
    if is_yaksa and nesting:
        traits.append(nesting)
    owner = "yaksa's GPU kernels" if is_yaksa else "GPU code"
    return f"{owner}: {', '.join(traits)}.{_explain_arch_choice(target, archs)}"


def _explain_arch_choice(target: RemedyTarget, archs: list[str]) -> str:
    if target.asked_archs:
        matches_variant = set(archs) == set(target.asked_archs)
        return "" if matches_variant else f" The variant asks for {', '.join(target.asked_archs)}."
    if not target.backend:
        return ""
    option = archs_option_name(target.backend)
    configure = target.identity.configure
    if len(archs) > 1 and configure and option not in configure and not target.is_external:
        return f" Configure had no {option}, so MPICH chose them."
    return ""
