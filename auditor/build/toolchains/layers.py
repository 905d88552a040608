"""Add a toolchain's conda packages, site directories and variables to its image or root."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from auditor.build.image import Image
from auditor.build.log import BuildLog, PhaseError
from auditor.build.mirrors import Mirrors
from auditor.build.toolchains import conda_layout, rootfs
from auditor.core.files import tree_digest, value_digest
from auditor.spec.conda import CONDA_PREFIX
from auditor.spec.toolchain import Toolchain

_REFERENCE = re.compile(r"\$(?:(\w+)|\{(\w+)\})")


@contextmanager
def add_layers(
    image: Image,
    toolchain: Toolchain,
    list_files: Callable[[list[str]], list[str]],
    mirrors: Mirrors,
    log: BuildLog,
    refresh: bool,
) -> Iterator[Image]:
    """`list_files` returns the paths that the image's packages own."""
    mounts = {inside: Path(host).resolve() for inside, host in toolchain.mounts.items()}
    environment = {**image.environment, "PATH": image.path}
    with ExitStack() as stack:
        if toolchain.conda and not toolchain.is_conda_only:
            conda = rootfs.open_conda_root(toolchain, mirrors, log, refresh, image, list_files)
            layer = stack.enter_context(conda)
            if layer.machine != image.machine:
                reason = f"the image is for {image.machine}, and conda's packages for this host"
                raise PhaseError(log.phase, reason)
            rootfs.check_intact(Path(layer.reference))
            mounts[CONDA_PREFIX] = conda_layout.inside(Path(layer.reference), CONDA_PREFIX)
            origin = f"{image.origin}, with {layer.origin}"
            image = replace(image, origin=origin, conda_lock=layer.conda_lock)
        if toolchain.conda:
            environment["PATH"] = f"{conda_layout.PATH}:{image.path}"
            layout = value_digest([conda_layout.VERSION, toolchain.conda.base_cuda])
            image = replace(image, conda_layout=layout)
        digests = mount_digests(toolchain)
        for name, value in toolchain.env.items():
            environment[name] = _expand(name, value, environment)
            # Only the digest is recorded, since a value may be a licence key.
            digests[name] = value_digest(environment[name])
        yield replace(image, mounts=mounts, environment=environment, site_digests=digests)


def mount_digests(toolchain: Toolchain) -> dict[str, str]:
    return {inside: tree_digest(Path(host)) for inside, host in toolchain.mounts.items()}


def _expand(name: str, value: str, environment: Mapping[str, str]) -> str:
    """Fill in the container's own variables. Other text, such as $ORIGIN, stays as it is."""
    known = {name: "", **environment}
    expanded = _REFERENCE.sub(lambda match: known.get(match[1] or match[2], match[0]), value)
    # An empty entry in a search path would mean the current directory.
    return expanded.strip(":") if name.endswith("PATH") else expanded
