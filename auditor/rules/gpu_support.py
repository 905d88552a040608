"""Which GPUs, by name, can run an install's device code."""

from typing import Literal

from auditor.inventory.facts import Facts, File, GpuCode, Install
from auditor.rules.coverage import serving
from auditor.rules.tables import table


class Gpu(Facts):
    name: str
    arch: str
    runs: Literal["yes", "compiled-at-start", "no"]
    code: list[str]
    """The architectures whose code it would run."""
    only_with: str | None = None
    """The xnack or sramecc setting that the code demands."""


class GpuSupport(Facts):
    path: str
    gpus: list[Gpu]


def gpu_support(install: Install) -> GpuSupport | None:
    """For the MPI library, or failing that the file with the most GPU code."""
    holders = [file for file in install.files if file.gpu]
    if not holders:
        return None
    file = max(holders, key=lambda file: (file.is_mpi_library, file.is_linked, file.gpu_bytes))
    backends = dict.fromkeys(code.backend for code in file.gpu)
    models = table("gpu_models")
    gpus = [_gpu(name, arch, file) for each in backends for arch, name in models[each].items()]
    return GpuSupport(path=file.path, gpus=gpus)


def _gpu(name: str, arch: str, file: File) -> Gpu:
    usable = serving(arch, [code for code in file.gpu if code.unpacked_bytes])
    ready = [code for code in usable if code.kind != "ptx"]
    return Gpu(
        name=name,
        arch=arch,
        runs="yes" if ready else "compiled-at-start" if usable else "no",
        code=list(dict.fromkeys(code.arch for code in ready or usable)),
        only_with=_demands(arch, ready, file),
    )


def _demands(arch: str, ready: list[GpuCode], file: File) -> str | None:
    stated = {feature for code in ready for feature in code.arch.split(":")[1:]}
    opposites = {each: each[:-1] + ("-" if each.endswith("+") else "+") for each in stated}
    needed = [each for each in sorted(stated) if not serving(f"{arch}:{opposites[each]}", file.gpu)]
    return ":".join(needed) or None
