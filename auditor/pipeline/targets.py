"""Check an install against each of its targets, and merge the results."""

from collections.abc import Sequence

from auditor.core.model.findings import Check, Finding, sort_by_severity
from auditor.core.model.install import Install
from auditor.core.model.system import System
from auditor.core.units import abbreviated_list
from auditor.pipeline.checker import worst_check
from auditor.spec.gpus import backend_of
from auditor.spec.variant import Variant


def with_target_gpus(
    variant: Variant | None, install: Install, targets: Sequence[System]
) -> Variant | None:
    """Ask for the targets' GPUs, of an MPI or of anything that has code for their vendor."""
    base = variant or Variant()
    backends = {code.backend for file in install.files for code in file.gpu}
    archs = [gpu.arch for target in targets for gpu in target.facts.gpus]
    if base.states("gpu", "backend"):
        archs = [arch for arch in archs if backend_of(arch) == base.gpu.backend]
    elif not any(file.is_core_library for file in install.files):
        archs = [arch for arch in archs if backend_of(arch) in backends]
    if not archs:
        return variant
    gpu = base.gpu.model_copy(update={"archs": list(dict.fromkeys([*base.gpu.archs, *archs]))})
    return base.model_copy(update={"gpu": gpu})


def merge_targets(
    targets: Sequence[System], results: Sequence[tuple[Check, list[Finding]]]
) -> tuple[Check, list[Finding]]:
    """Keep the most severe finding for each path and subject, and name its other targets."""
    copies: dict[tuple[str, str], list[Finding]] = {}
    # What the nodes show is more use than what the toolchain does.
    for target, (_, findings) in sorted(
        zip(targets, results, strict=True), key=lambda pair: pair[0].facts.is_toolchain
    ):
        for finding in findings:
            finding.targets = [] if target.facts.is_toolchain else [target.facts.name]
            copies.setdefault((finding.path, finding.subject), []).append(finding)
    merged = []
    for first, *others in map(sort_by_severity, copies.values()):
        if also := [name for f in others if f.message != first.message for name in f.targets]:
            first.message += f" It is also at fault on {abbreviated_list(also)}."
        first.targets += [name for finding in others for name in finding.targets]
        merged.append(first)
    return worst_check([check for check, _ in results]), merged


def on_nodes(image: System, nodes: Sequence[System]) -> list[System]:
    """A container has the image's libraries, and the node's processor, pages, GPUs and driver."""
    keys = ("machine", "page_size", "cpu", "gpus", "nvidia_driver")
    systems = []
    for node in nodes:
        hardware = {key: getattr(node.facts, key) for key in keys}
        name = f"{image.facts.name} on {node.facts.name}"
        systems.append(
            image._replace(facts=image.facts.model_copy(update=hardware | {"name": name}))
        )
    return systems or [image]
