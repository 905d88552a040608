"""The edits in order of what each saves once those before it are made."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from auditor.inventory.facts import File, Install
from auditor.rules.limits import Limits, policy_of
from auditor.rules.remedies import edits
from auditor.rules.remedies.cause import cause
from auditor.rules.remedies.records import Remedies, Remedy
from auditor.rules.remedies.sizes import Choices, compiled_archs, shows_host_code, size_after
from auditor.rules.surplus import install_bytes, static_twins
from auditor.spec.gpus import archs_option_name
from auditor.spec.toolchain import Toolchain
from auditor.spec.variant import Variant
from auditor.units import format_size

_LEAST_WORTH_A_REBUILD = 0.01


def plan_remedies(
    install: Install, variant: Variant | None, toolchain: Toolchain | None
) -> Remedies | None:
    """None for an install that MPICH's options do not shape."""
    shaped = [file for file in install.files if _holds_engine(file) and not file.hard_link_to]
    if not shaped or install.identity.implementation == "openmpi":
        return None
    library = max(shaped, key=lambda file: (file.is_linked, file.bytes))
    subject = edits.Subject(library, install, variant, toolchain)
    twins = [file for file in static_twins(install) if file.is_mpi_library]
    planner = _Planner(subject, shaped, twins, install_bytes(install.files))
    if subject.next_archs != compiled_archs(library):
        planner.choices = Choices(archs=tuple(subject.next_archs))
    steps = list(planner.take(edits.usual_changes(subject)))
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
    return file.holds_code and not file.is_thin_archive and (is_named_so or has_routines)


@dataclass
class _Planner:
    subject: edits.Subject
    shaped: list[File]
    twins: list[File]
    whole: int
    choices: Choices = field(default_factory=Choices)

    def library_bytes(self, choices: Choices) -> int:
        return size_after(self.subject.file, choices)

    def install_bytes(self, choices: Choices) -> int:
        sizes = {file.path: (file.bytes, size_after(file, choices)) for file in self.shaped}
        if not choices.static:
            sizes |= {file.path: (file.bytes, 0) for file in self.twins}
        return self.whole - sum(before - after for before, after in sizes.values())

    def is_over_budget(self) -> bool:
        file, variant = self.subject.file, self.subject.variant
        left = self.library_bytes(self.choices)
        of_yaksa = file.components.get("yaksa", 0) - (file.bytes - left)
        limit = Limits(self.subject.install, variant).of(file)
        for_yaksa = (policy_of(variant).max_component_size or {}).get("yaksa")
        return left > (limit or left) or of_yaksa > (for_yaksa or of_yaksa)

    def take(self, changes: Iterable[edits.Change]) -> Iterator[Remedy]:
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

    def _is_worth_it(self, after: Choices) -> bool:
        return any(
            size(after) < size(self.choices) * (1 - _LEAST_WORTH_A_REBUILD)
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
