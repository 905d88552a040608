"""The edits that can work on this library, in the terms of its own MPICH release."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from auditor.core.model.install import File, Identity, Install, main_gpu_code, series_of
from auditor.core.model.remedies import Edit
from auditor.core.units import plural, release_series
from auditor.rules.analysis.gpu import TEGRA, best_code_for, coverage, cubin_runs_on
from auditor.rules.remedies.sizes import compiled_archs
from auditor.spec.gpus import FIRST_ROCM_THAT_COMPRESSES, archs_option
from auditor.spec.toolchain import Toolchain
from auditor.spec.variant import Variant

SLOWDOWN = {2: 3.3, 16: 1.0}
"""Time to pack a type nested 3 deep at depth 2, over that at depth 3, by its innermost blocks.

benchmarks/depth.py holds these against real builds.
"""

PlannedEdit = tuple[Edit, dict[str, Any]]
"""An edit, and the `Choices` that it sets."""


@dataclass(frozen=True)
class RemedyTarget:
    """The library that holds yaksa, and what is known of how it was built."""

    file: File
    install: Install
    variant: Variant | None
    toolchain: Toolchain | None

    @property
    def identity(self) -> Identity:
        return self.install.identity

    @property
    def series(self) -> tuple[int, int] | None:
        """Of the next build, which is the variant's if that states one."""
        version = None if self.identity.derivative else self.identity.version
        if self.variant and self.variant.states("mpich", "version"):
            version = self.variant.mpich.version
        return series_of(version)

    @property
    def backend(self) -> str | None:
        """None unless the file has one vendor's code, and the next build will have it too."""
        backends = {code.backend for code in main_gpu_code(self.file)}
        asked = self.variant.asked_backend if self.variant else None
        return backends.pop() if len(backends) == 1 and asked in (None, *backends) else None

    @property
    def depth(self) -> int | None:
        on_host = [level.depth for level in self.file.yaksa_levels]
        on_gpu = [depth for code in self.file.gpu for depth in code.sample.depth_shares]
        return max([*on_host, *on_gpu], default=self.identity.yaksa_depth)

    @property
    def asked_archs(self) -> list[str]:
        return self.variant.gpu.archs if self.variant and self.backend else []

    @property
    def next_archs(self) -> list[str]:
        """Those that it holds, and those that any rebuild must add."""
        missing = [arch for arch in self.asked_archs if not coverage(self.file, arch).runs]
        return list(dict.fromkeys([*compiled_archs(self.file), *missing]))

    @property
    def is_external(self) -> bool:
        return self.file.name.startswith("libyaksa")

    def option(self, text: str) -> str:
        return f"{text} (for yaksa's own configure)" if self.is_external else text


def standard_edits(subject: RemedyTarget) -> Iterator[PlannedEdit]:
    if subject.backend:
        yield from _fewer_archs(subject, subject.backend)
        yield from _compression(subject, subject.backend)
    asked = subject.variant.mpich.yaksa_depth if subject.variant else None
    yield from lower_depth(subject, min(asked or 2, 2))


def no_static() -> PlannedEdit:
    edit = Edit(
        id="no-static",
        title="Build no static libraries",
        variant={"mpich.static": False},
        configure="--disable-static",
        cost="Programs can no longer be linked to MPI statically.",
    )
    return edit, {"static": False}


def can_compress(install: Install, backend: str, toolchain: Toolchain | None) -> bool:
    """False only where the compiler that built it is known to be too old."""
    if backend == "cuda":
        return True
    if toolchain and toolchain.rocm:
        return release_series(toolchain.rocm.version) >= FIRST_ROCM_THAT_COMPRESSES
    needed = {name for file in install.files for name in file.needed}
    runtimes = (re.match(r"libamdhip64\.so\.(\d+)", name) for name in needed)
    return all(int(each[1]) >= FIRST_ROCM_THAT_COMPRESSES[0] for each in runtimes if each)


def _fewer_archs(subject: RemedyTarget, backend: str) -> Iterator[PlannedEdit]:
    if not (held := compiled_archs(subject.file)):
        return
    wanted = subject.asked_archs or held
    boards = [arch for arch in wanted if arch in TEGRA and subject.file.machine != "aarch64"]
    boards = boards if boards != wanted and subject.file.machine else []
    wanted = [arch for arch in wanted if arch not in boards]
    kept = [a for a in wanted if not _has_elder(a, [each for each in wanted if each != a])]
    if set(kept) == set(subject.next_archs):
        return
    costs = [
        f"{', '.join(boards)}: only Arm boards have these, and this is not built for Arm."
    ] * bool(boards)
    if covered := [arch for arch in wanted if arch not in kept]:
        costs.append(f"An earlier minor version's code then serves {', '.join(covered)}.")
    used = {
        code.arch for arch in wanted for code in best_code_for(arch, main_gpu_code(subject.file))
    }
    if lost := [
        arch for arch in held if arch not in (*used, *boards) and not _has_elder(arch, kept)
    ]:
        costs.append(f"Leaves out {', '.join(lost)}, which the variant does not ask for.")
    fewer = f"{plural(len(kept), 'architecture')}, not {len(held)}"
    edit = Edit(
        id="fewer-archs",
        title=f"Build for {fewer if len(kept) < len(held) else 'only what the variant needs'}",
        variant={"gpu.archs": kept},
        configure=subject.option(archs_option(backend, kept)),
        spack=_spack_archs(subject, backend, kept),
        cost=" ".join(costs) or "Every GPU that works now still does.",
    )
    yield edit, {"archs": tuple(kept)}


def _has_elder(arch: str, others: list[str]) -> bool:
    """A suffix or a feature was asked for on purpose, so only plain cubins stand in."""
    return bool(re.fullmatch(r"sm_\d+", arch)) and any(
        re.fullmatch(r"sm_\d+", other) and cubin_runs_on(other, arch) for other in others
    )


def _spack_archs(subject: RemedyTarget, backend: str, archs: list[str]) -> str | None:
    """Only Spack's yaksa passes architectures on, and MPICH 5 no longer uses that package."""
    oldest = (4, 0) if backend == "cuda" else (4, 1)
    if not subject.series or not oldest <= subject.series < (5, 0):
        return None
    key = "cuda_arch" if backend == "cuda" else "amdgpu_target"
    targets = f"{key}={','.join(arch.removeprefix('sm_') for arch in archs)}"
    return "mpich@{}.{} ".format(*subject.series) + f"+{backend} {targets} ^yaksa {targets}"


def _compression(subject: RemedyTarget, backend: str) -> Iterator[PlannedEdit]:
    is_plain = any(code.uncompressed_bytes for code in main_gpu_code(subject.file))
    if not is_plain or not can_compress(subject.install, backend, subject.toolchain):
        return
    cost = "The GPU's runtime unpacks the kernels when it loads them."
    if backend == "rocm":
        configure = "HIPCC_COMPILE_FLAGS_APPEND=--offload-compress in make's environment"
        cost += " Needs ROCm 6.2 or later."
    else:
        configure = subject.option('NVCC_FLAGS="-Xfatbin -compress-all"')
        if subject.series and subject.series >= (4, 2):
            configure += ", with NVCC unset"
    edit = Edit(
        id="compress",
        title="Compress the kernels",
        variant={"gpu.compress": True},
        configure=configure,
        cost=cost,
    )
    yield edit, {"compress": True}


def lower_depth(subject: RemedyTarget, depth: int) -> Iterator[PlannedEdit]:
    has_option = subject.series is not None and subject.series >= (4, 1)
    # Depth 1 does not compile before 4.1.
    if not subject.depth or subject.depth <= depth or (depth == 1 and not has_option):
        return
    if has_option and not subject.is_external:
        command = f"./autogen.sh -yaksa-depth={depth} before configure"
    else:
        directory = "yaksa's source" if subject.is_external else "modules/yaksa"
        command = f"./autogen.sh --pup-max-nesting={depth} in {directory}"
    cost = f"Datatypes nested deeper than {depth} are packed more slowly."
    if depth == 2:
        cost += (
            f" Measured on a CPU, one nested 3 deep takes {SLOWDOWN[2]:.1f} times as long with 2"
            f" blocks in its innermost level, and {SLOWDOWN[16]:.1f} times with 16."
            " Depth 2 is the default from MPICH 4.3."
        )
    edit = Edit(
        id=f"depth-{depth}",
        title=f"Generate yaksa's code to depth {depth}, not {subject.depth}",
        variant={"mpich.yaksa_depth": depth},
        configure=command,
        cost=cost,
    )
    yield edit, {"depth": depth}
