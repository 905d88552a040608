"""GPU code by architecture, whichever files and sections hold it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from auditor.inventory.facts import File, GpuCode
from auditor.rules.coverage import working_code


@dataclass(frozen=True)
class Architecture:
    name: str
    kinds: str
    images: int
    bytes: int
    unpacked_bytes: int


def architectures(codes: Iterable[GpuCode]) -> list[Architecture]:
    alike = defaultdict(list)
    for code in codes:
        alike[code.arch].append(code)
    return [
        Architecture(
            name,
            kinds=", ".join(dict.fromkeys(code.kind for code in own)),
            images=sum(code.images for code in own),
            bytes=sum(code.bytes for code in own),
            unpacked_bytes=sum(code.unpacked_bytes for code in own),
        )
        for name, own in alike.items()
    ]


def holders(files: Iterable[File]) -> list[File]:
    """The files that have GPU code, those with the most first."""
    own = (file for file in files if file.gpu and not file.hard_link_to)
    return sorted(own, key=lambda file: -file.gpu_bytes)


def architectures_in(files: Iterable[File]) -> list[Architecture]:
    return architectures(code for file in holders(files) for code in file.gpu)


def working_archs(files: Iterable[File]) -> list[str]:
    """Without those of helper kernels, which say nothing of the GPUs that are served."""
    return list(dict.fromkeys(code.arch for file in holders(files) for code in working_code(file)))
