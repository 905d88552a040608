"""Which GPUs, by name, can run an install's device code."""

from typing import Literal

from auditor.inventory.facts import Facts, File, GpuTarget, Install
from auditor.rules.coverage import coverage, working_containers
from auditor.rules.tables import table


class Gpu(Facts):
    name: str
    arch: str
    runs: Literal["yes", "compiled-at-start", "no"]
    code: list[str]
    """The architectures whose code it would run."""
    only_with: str | None = None
    """The xnack or sramecc setting that the code demands."""
    containers: int | None = None
    """How many of the library's have code for it."""
    of_containers: int | None = None

    @property
    def share(self) -> str | None:
        """In words, where only some containers serve it."""
        is_some = self.containers and self.containers != self.of_containers
        return f"{self.containers:,} of {self.of_containers:,} containers" if is_some else None


class GpuSupport(Facts):
    path: str
    gpus: list[Gpu]


def gpu_support(install: Install) -> GpuSupport | None:
    """For the MPI library, or failing that the file with the most GPU code."""
    holders = [file for file in install.files if file.gpu and not _leaves_it_to_libyaksa(file)]
    if not holders:
        return None
    file = max(holders, key=lambda file: (file.is_mpi_library, file.is_linked, file.gpu_bytes))
    backends = dict.fromkeys(code.backend for code in file.gpu)
    models = table("gpu_models")
    gpus = [_gpu(name, arch, file) for each in backends for arch, name in models[each].items()]
    return GpuSupport(path=file.path, gpus=gpus)


def _leaves_it_to_libyaksa(file: File) -> bool:
    return any(name.startswith("libyaksa") for name in file.needed) and not working_containers(file)


def _gpu(name: str, arch: str, file: File) -> Gpu:
    found = coverage(file, arch)
    code = found.code if found.runs else []
    return Gpu(
        name=name,
        arch=arch,
        runs="no"
        if not found.runs
        else "compiled-at-start"
        if found.is_compiled_at_start
        else "yes",
        code=list(dict.fromkeys(each.arch for each in code)),
        only_with=_demands(arch, code, file),
        containers=found.served,
        of_containers=found.containers,
    )


def _demands(arch: str, code: list[GpuTarget], file: File) -> str | None:
    stated = {feature for each in code for feature in each.arch.split(":")[1:]}
    opposites = {each: each[:-1] + ("-" if each.endswith("+") else "+") for each in stated}
    needed = [
        each for each in sorted(stated) if not coverage(file, f"{arch}:{opposites[each]}").runs
    ]
    return ":".join(needed) or None
