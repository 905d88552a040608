"""Propose build changes that shrink a library, with the options of its MPICH release."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from auditor.core.model.install import File, Identity, Install, main_gpu_code, series_of
from auditor.core.model.remedies import Edit
from auditor.core.units import plural, release_series
from auditor.rules.analysis.gpu import TEGRA, best_code_for, coverage, cubin_runs_on
from auditor.rules.remedies.sizes import compiled_archs
from auditor.spec.gpus import FIRST_ROCM_THAT_COMPRESSES, archs_option, backend_of
from auditor.spec.toolchain import Toolchain
from auditor.spec.variant import Variant

SLOWDOWN = {2: 3.3, 16: 1.0}
"""How many times longer yaksa at depth 2 takes than at depth 3 to pack a type nested 3 deep.

The key is the block count of the innermost level. benchmarks/depth.py checks these figures.
"""

PlannedEdit = tuple[Edit, dict[str, Any]]
"""An edit, and the fields of `BuildChoices` that it sets."""


@dataclass(frozen=True)
class RemedyTarget:
    """The library that contains yaksa, and what is known about its build."""

    file: File
    install: Install
    variant: Variant | None
    toolchain: Toolchain | None

    @property
    def identity(self) -> Identity:
        return self.install.identity

    @property
    def series(self) -> tuple[int, int] | None:
        """The MPICH release series of the next build. The variant's version takes precedence."""
        version = None if self.identity.derivative else self.identity.version
        if self.variant and self.variant.states("mpich", "version"):
            version = self.variant.mpich.version
        return series_of(version)

    @property
    def backend(self) -> str | None:
        """The file's GPU backend, if it has exactly one and the next build will keep it."""
        backends = {code.backend for code in main_gpu_code(self.file)} - {"sycl"}
        requested = self.variant.asked_backend if self.variant else None
        return backends.pop() if len(backends) == 1 and requested in (None, *backends) else None

    @property
    def depth(self) -> int | None:
        on_host = [level.depth for level in self.file.yaksa_levels]
        on_gpu = [depth for code in self.file.gpu for depth in code.sample.depth_shares]
        return max([*on_host, *on_gpu], default=self.identity.yaksa_depth)

    @property
    def asked_archs(self) -> list[str]:
        archs = self.variant.gpu.archs if self.variant else []
        return [arch for arch in archs if backend_of(arch) == self.backend]

    @property
    def next_archs(self) -> list[str]:
        """The architectures that the file has, plus those that any rebuild must add."""
        missing = [arch for arch in self.asked_archs if not coverage(self.file, arch).runs]
        return list(dict.fromkeys([*compiled_archs(self.file), *missing]))

    @property
    def is_external(self) -> bool:
        return self.file.name.startswith("libyaksa")

    def option(self, text: str) -> str:
        return f"{text} (for yaksa's own configure)" if self.is_external else text


def standard_edits(target: RemedyTarget) -> Iterator[PlannedEdit]:
    if target.backend:
        yield from _drop_archs(target, target.backend)
        yield from _compress_kernels(target, target.backend)
    requested = target.variant.mpich.yaksa_depth if target.variant else None
    yield from lower_depth(target, min(requested or 2, 2))


def disable_static() -> PlannedEdit:
    edit = Edit(
        id="no-static",
        title="Build no static libraries",
        variant={"mpich.static": False},
        configure="--disable-static",
        cost="Programs can no longer be linked to MPI statically.",
    )
    return edit, {"static": False}


def can_compress(install: Install, backend: str, toolchain: Toolchain | None) -> bool:
    """Return False only if the install's compiler is known to be too old to compress."""
    if backend == "cuda":
        return True
    if toolchain and toolchain.rocm:
        return release_series(toolchain.rocm.version) >= FIRST_ROCM_THAT_COMPRESSES
    needed = {name for file in install.files for name in file.needed}
    runtimes = (re.match(r"libamdhip64\.so\.(\d+)", name) for name in needed)
    return all(int(match[1]) >= FIRST_ROCM_THAT_COMPRESSES[0] for match in runtimes if match)


def _drop_archs(target: RemedyTarget, backend: str) -> Iterator[PlannedEdit]:
    if not (current := compiled_archs(target.file)):
        return
    wanted = target.asked_archs or current
    tegra_archs = [arch for arch in wanted if arch in TEGRA and target.file.machine != "aarch64"]
    if tegra_archs == wanted or not target.file.machine:
        tegra_archs = []
    wanted = [arch for arch in wanted if arch not in tegra_archs]
    kept = [arch for arch in wanted if not _is_covered_by(arch, set(wanted) - {arch})]
    if set(kept) == set(target.next_archs):
        return
    costs = []
    if tegra_archs:
        costs.append(f"Drops {', '.join(tegra_archs)}, which only Arm boards have.")
    if covered := [arch for arch in wanted if arch not in kept]:
        costs.append(f"{', '.join(covered)} will run the code of an earlier minor version.")
    gpu_code = main_gpu_code(target.file)
    used = {code.arch for arch in wanted for code in best_code_for(arch, gpu_code)}
    unused = [arch for arch in current if arch not in used and arch not in tegra_archs]
    if lost := [arch for arch in unused if not _is_covered_by(arch, kept)]:
        costs.append(f"Leaves out {', '.join(lost)}, which the variant does not ask for.")
    fewer = f"{plural(len(kept), 'architecture')}, not {len(current)}"
    edit = Edit(
        id="fewer-archs",
        title=f"Build for {fewer if len(kept) < len(current) else 'only what the variant needs'}",
        variant={"gpu.archs": kept},
        configure=target.option(archs_option(backend, kept)),
        spack=_spack_spec(target, backend, kept),
        cost=" ".join(costs) or "Every GPU that works now still does.",
    )
    yield edit, {"archs": tuple(kept)}


def _is_covered_by(arch: str, others: Iterable[str]) -> bool:
    """Only plain cubins can replace each other, since a suffix or feature is deliberate."""
    return bool(re.fullmatch(r"sm_\d+", arch)) and any(
        re.fullmatch(r"sm_\d+", other) and cubin_runs_on(other, arch) for other in others
    )


def _spack_spec(target: RemedyTarget, backend: str, archs: list[str]) -> str | None:
    """Only Spack's yaksa passes architectures on, and MPICH 5 no longer uses that package."""
    oldest = (4, 0) if backend == "cuda" else (4, 1)
    if not target.series or not oldest <= target.series < (5, 0):
        return None
    key = "cuda_arch" if backend == "cuda" else "amdgpu_target"
    targets = f"{key}={','.join(arch.removeprefix('sm_') for arch in archs)}"
    return "mpich@{}.{} ".format(*target.series) + f"+{backend} {targets} ^yaksa {targets}"


def _compress_kernels(target: RemedyTarget, backend: str) -> Iterator[PlannedEdit]:
    is_uncompressed = any(code.uncompressed_bytes for code in main_gpu_code(target.file))
    if not is_uncompressed or not can_compress(target.install, backend, target.toolchain):
        return
    cost = "The GPU's runtime unpacks the kernels when it loads them."
    if backend == "rocm":
        configure = "HIPCC_COMPILE_FLAGS_APPEND=--offload-compress in make's environment"
        cost += " Needs ROCm 6.2 or later, and so MPICH 4.2.3 or later."
    else:
        configure = target.option('NVCC_FLAGS="-Xfatbin -compress-all"')
        if target.series and target.series >= (4, 2):
            configure += ", with NVCC unset"
    edit = Edit(
        id="compress",
        title="Compress the kernels",
        variant={"gpu.compress": True},
        configure=configure,
        cost=cost,
    )
    yield edit, {"compress": True}


def lower_depth(target: RemedyTarget, depth: int) -> Iterator[PlannedEdit]:
    has_option = target.series is not None and target.series >= (4, 1)
    # Depth 1 does not compile before 4.1.
    if not target.depth or target.depth <= depth or (depth == 1 and not has_option):
        return
    if has_option and not target.is_external:
        command = f"./autogen.sh -yaksa-depth={depth} before configure"
    else:
        directory = "yaksa's source" if target.is_external else "modules/yaksa"
        command = f"./autogen.sh --pup-max-nesting={depth} in {directory}"
    cost = f"Datatypes nested deeper than {depth} are packed more slowly."
    if depth == 2:
        cost += (
            f" On a CPU, a datatype nested 3 deep took {SLOWDOWN[2]:.1f} times as long with 2"
            f" blocks in its innermost level, and {SLOWDOWN[16]:.1f} times with 16."
            " Depth 2 is the default from MPICH 4.3."
        )
    edit = Edit(
        id=f"depth-{depth}",
        title=f"Generate yaksa's code to depth {depth}, not {target.depth}",
        variant={"mpich.yaksa_depth": depth},
        configure=command,
        cost=cost,
    )
    yield edit, {"depth": depth}
