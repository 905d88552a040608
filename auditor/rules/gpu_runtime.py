"""Rules about what a GPU build needs, and lacks, when it runs."""

import re
from collections.abc import Iterator

from auditor.rules.gpu import asked_backend
from auditor.rules.libraries import is_known_plugin
from auditor.rules.registry import Case, Fault, NotApplicableError, UnknownError, rule
from auditor.rules.selection import linked_files
from auditor.spec.gpus import VENDOR_NAMES

_DRIVER = re.compile(r"lib(cuda|nvidia-ml)\.so")
_UCX_TRANSPORTS = re.compile(r"libuct(-[0-9a-f]{8})?\.so")


@rule(
    "gpu-transport-missing",
    "warning",
    remedy="Build UCX with --with-cuda=PATH or --with-rocm=PATH.",
    for_mpich="In a variant, ucx.provider: embedded does that.",
)
def gpu_transport_missing(case: Case) -> Iterator[Fault]:
    """A GPU build's UCX has no module for that GPU.

    UCX then takes a device buffer for host memory, and cannot move it directly. Its configure
    only warns when it drops a GPU. Name UCX's prefix too if it is not part of the install.
    """
    backend, install = asked_backend(case), case.install
    device = install.identity.device
    if device and "ucx" not in device:
        raise NotApplicableError(f"{device} does not use UCX")
    hosts = [file for file in install.files if file.is_linked and _UCX_TRANSPORTS.match(file.name)]
    module = f"libuct_{backend}"
    if any(file.is_linked and file.name.startswith(module) for file in install.files):
        return
    if not hosts:
        raise UnknownError("UCX is not among these files")
    if install.files == hosts:
        raise UnknownError("UCX's modules would be in files beside this one")
    message = f"{VENDOR_NAMES[backend]} was asked for, but this UCX has no {module}.so."
    remedy = f"Build UCX with --with-{backend}=PATH."
    yield Fault(hosts[0].path, backend, message, remedy)


@rule(
    "gpu-driver-dependency",
    "note",
    remedy="Give nodes without a GPU a build for CPUs. To link there, put the toolkit's stubs "
    "folder on LIBRARY_PATH, and never in a run path.",
    for_mpich="A variant for CPUs has gpu.backend: none.",
)
def gpu_driver_dependency(case: Case) -> Iterator[Fault]:
    """A library or program does not load without NVIDIA's driver.

    It needs `libcuda.so.1` or `libnvidia-ml.so.1`, which come with the driver and not with the
    toolkit, so it fails on login nodes and CPU nodes. Every CUDA build of MPICH does. Plugins are
    not reported.
    """
    for file in linked_files(case):
        if not is_known_plugin(file):
            for library in filter(_DRIVER.match, file.needed):
                yield Fault(file.path, library, f"Needs {library}, from the GPU's driver.")
