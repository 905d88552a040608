"""The edits in order of what each saves once those before it are made."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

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

_MIN_WORTH_A_REBUILD = 0.01
_ALIKE = 1.2


def plan_remedies(
    install: Install, variant: Variant | None, toolchain: Toolchain | None
) -> Remedies | None:
    """None for an install that MPICH's options do not shape."""
    shaped = [file for file in install.files if _holds_engine(file) and not file.hard_link_to]
    if not shaped or install.identity.implementation == "openmpi":
        return None
    library = max(shaped, key=lambda file: (file.is_linked, file.bytes))
    subject = edits.RemedyTarget(library, install, variant, toolchain)
    twins = [file for file in static_twins(install) if file.is_mpi_library]
    planner = _Planner(subject, shaped, twins, install_bytes(install.files))
    if subject.next_archs != compiled_archs(library):
        planner.choices = BuildChoices(archs=tuple(subject.next_archs))
    steps = list(planner.take(edits.standard_edits(subject)))
    # Depth 1 costs the most, so it waits until the rest is known to be too little.
    if shows_host_code(library) and planner.is_over_budget():
        steps += planner.take(edits.lower_depth(subject, 1))
    steps += planner.take([edits.no_static()])
    return Remedies(
        path=library.path,
        library_bytes=library.bytes,
        install_bytes=planner.whole,
        cause=cause(subject),
        steps=steps,
        further=planner.further(),
    )


def _holds_engine(file: File) -> bool:
    is_named_so = file.is_core_library or (file.is_mpi_library and "yaksa" in file.name)
    has_routines = file.kind != "program" and bool(file.yaksa_levels)
    return file.contains_code and not file.is_thin_archive and (is_named_so or has_routines)


@dataclass
class _Planner:
    subject: edits.RemedyTarget
    shaped: list[File]
    twins: list[File]
    whole: int
    choices: BuildChoices = field(default_factory=BuildChoices)

    def library_bytes(self, choices: BuildChoices) -> int:
        return size_after(self.subject.file, choices)

    def install_bytes(self, choices: BuildChoices) -> int:
        sizes = {file.path: (file.bytes, size_after(file, choices)) for file in self.shaped}
        if not choices.static:
            sizes |= {file.path: (file.bytes, 0) for file in self.twins}
        return self.whole - sum(before - after for before, after in sizes.values())

    def is_over_budget(self) -> bool:
        file, variant = self.subject.file, self.subject.variant
        left = self.library_bytes(self.choices)
        of_yaksa = file.components.get("yaksa", 0) - (file.bytes - left)
        limit = SizeLimits(self.subject.install, variant).of(file)
        for_yaksa = (policy_of(variant).max_component_size or {}).get("yaksa")
        return left > (limit or left) or of_yaksa > (for_yaksa or of_yaksa)

    def take(self, changes: Iterable[edits.PlannedEdit]) -> Iterator[Remedy]:
        """Make the changes that are worth it, the best first."""
        left = list(changes)
        while left:
            left.sort(key=lambda change: self.library_bytes(replace(self.choices, **change[1])))
            edit, chosen = left.pop(0)
            after = replace(self.choices, **chosen)
            is_unseen = after.depth is not None and not shows_host_code(self.subject.file)
            if self._is_worth_it(after) or (is_unseen and "depth" in chosen):
                self.choices = after
                yield Remedy(
                    **dict(edit),
                    library_bytes=self.library_bytes(after),
                    install_bytes=self.install_bytes(after),
                    at_most=is_unseen,
                )

    def _is_worth_it(self, after: BuildChoices) -> bool:
        return any(
            size(after) < size(self.choices) * (1 - _MIN_WORTH_A_REBUILD)
            for size in (self.library_bytes, self.install_bytes)
        )

    def further(self) -> str | None:
        backend = self.subject.backend
        archs = self.choices.archs or compiled_archs(self.subject.file)
        if not backend or len(archs) < 2 or self.subject.asked_archs:
            return None
        alone = format_size(self.library_bytes(replace(self.choices, archs=(archs[-1],))))
        return (
            f"List only the GPUs that you have (gpu.archs, or {archs_option_name(backend)}): "
            f"{archs[-1]} alone leaves {alone}."
        )


def cause(subject: RemedyTarget) -> str:
    file = subject.file
    nesting = f"for datatypes nested to depth {subject.depth}" if subject.depth else ""
    on_host = file.components.get("yaksa", 0) - file.gpu_components.get("yaksa", 0)
    parts = [(file.gpu_bytes, _gpu_code(subject, nesting))] if file.gpu else []
    if shows_host_code(file):
        parts.append((on_host, f"yaksa's generated packing code {nesting}".rstrip() + "."))
    parts.append((file.debug_bytes, "debug information."))
    size, what = max(parts)
    if size > file.bytes / 4:
        return f"{format_size(size)} of it ({size / file.bytes:.0%}) is {what}"
    if nesting and not shows_host_code(file):
        return (
            f"It holds yaksa's generated packing code {nesting}. How much that is shows only "
            "beside its archive or debug file."
        )
    return largest_section(file)


def largest_section(file: File) -> str:
    name, size = max(file.sections.items(), key=lambda section: section[1])
    return f"Its largest section is {name}, {format_size(size)}."


def _gpu_code(subject: RemedyTarget, nesting: str) -> str:
    file = subject.file
    is_yaksa = file.gpu_components.get("yaksa", 0) > file.gpu_bytes / 2
    rows = main_gpu_code(file) or file.gpu
    archs = compiled_archs(file) or list(dict.fromkeys(code.arch for code in rows))
    copies = archs[0]
    if len(archs) > 1:
        sizes = sorted(sum(code.bytes for code in rows if code.arch == arch) for arch in archs)
        each = format_size(sum(sizes) // len(sizes))
        if sizes[-1] > sizes[0] * _ALIKE:
            each = f"{format_size(sizes[0])} to {format_size(sizes[-1])}"
        copies = f"{plural(len(archs), 'architecture')} at {each} each"
    is_plain = sum(code.uncompressed_bytes or 0 for code in file.gpu) > file.gpu_bytes / 2
    traits = [copies, "not compressed" if is_plain else "compressed", is_yaksa and nesting]
    owner = "yaksa's GPU kernels" if is_yaksa else "GPU code"
    return f"{owner}: {', '.join(trait for trait in traits if trait)}.{_who_chose(subject, archs)}"


def _who_chose(subject: RemedyTarget, archs: list[str]) -> str:
    if subject.asked_archs:
        is_as_asked = set(archs) == set(subject.asked_archs)
        return "" if is_as_asked else f" The variant asks for {', '.join(subject.asked_archs)}."
    option = archs_option_name(subject.file.gpu[0].backend)
    configure = subject.identity.configure
    if len(archs) > 1 and configure and option not in configure and not subject.is_external:
        return f" Configure had no {option}, so MPICH chose them."
    return ""
