"""Convert variants to a `spack.yaml`. Each key is either converted or reported as left out."""

from collections.abc import Iterator, Sequence
from typing import Any

import yaml

from auditor.core.errors import UsageError
from auditor.core.model.spack import FLAGS, OptionValue, SpecNode
from auditor.core.units import release_series
from auditor.spec import cpus
from auditor.spec.spack import recipe
from auditor.spec.spack.notes import Notes
from auditor.spec.toolchain import load_toolchain
from auditor.spec.variant import Variant

_UNREPORTED_KEYS = ("name", "description", "toolchain")
_LEFT_OUT_REASONS = {
    "mpich.static": "Spack always builds the static libraries too",
    "prefix": "Spack chooses the prefix",
}


def to_spack(variants: Sequence[Variant]) -> tuple[str, Notes]:
    notes, specs = Notes(), []
    for variant in variants:
        builder = _SpecBuilder(variant)
        specs.append(str(builder.spec))
        label = f"{variant.name}: " if len(variants) > 1 else ""
        notes.warnings += [label + note for note in builder.notes.warnings]
        notes.left_out += [label + note for note in builder.notes.left_out]
    specs = list(dict.fromkeys(specs))
    is_single = len(specs) == 1
    settings = {"specs": specs, "concretizer": {"unify": is_single}, "view": is_single}
    text = yaml.safe_dump({"spack": settings}, sort_keys=False, width=1000)
    return notes.as_comments() + text, notes


class _SpecBuilder:
    def __init__(self, variant: Variant) -> None:
        self._variant, self.notes = variant, Notes()
        self._version = variant.mpich.version if variant.states("mpich", "version") else None
        self._toolchain = load_toolchain(variant.toolchain) if variant.toolchain else None
        self._remaining = dict(_keys_to_convert(variant))
        self.spec = SpecNode("mpich")
        self._add_version()
        self._add_features()
        self._add_gpu()
        self._add_yaksa()
        self._add_flags()
        self._add_dependencies()
        for key, value in self._remaining.items():
            text = yaml.safe_dump([value], default_flow_style=True, width=1000).strip()[1:-1]
            reason = f" ({_LEFT_OUT_REASONS[key]})" if key in _LEFT_OUT_REASONS else ""
            self.notes.left_out.append(f"{key}: {text}{reason}")

    def _mark_converted(self, *keys: str) -> None:
        for key in keys:
            self._remaining.pop(key, None)

    def _dependency(self, name: str) -> SpecNode:
        return self.spec.dependencies.setdefault(name, SpecNode(name))

    def _add_version(self) -> None:
        version, is_rocm = self._version, self._variant.asked_backend == "rocm"
        if version and is_rocm and release_series(version) < recipe.FIRST_WITH_ROCM:
            self.notes.warnings.append(
                f"Spack refuses +rocm on MPICH {version}, so the spec asks for 4.1"
            )
            self._version = "{}.{}".format(*recipe.FIRST_WITH_ROCM)
            self.spec.versions = [self._version]
        elif version:
            self.spec.versions = [version if version.count(".") > 1 else f"={version}"]
        self._mark_converted("mpich.version")

    def _add_features(self) -> None:
        variant, mpich, options = self._variant, self._variant.mpich, self.spec.options
        if variant.states("mpich", "device") or mpich.netmod:
            is_sock = mpich.netmods == ["sock"]
            options["device"] = ("ch3:sock" if is_sock else mpich.channel,)
            if not is_sock and (variant.toolchain or mpich.netmod or ":" in mpich.device):
                options["netmod"] = (mpich.netmods[0],)
            for netmod in mpich.netmods[1:]:
                self.notes.left_out.append(f"the {netmod} netmod (Spack builds only one)")
        for switch in recipe.SHARED_SWITCHES:
            if (is_on := getattr(mpich, switch)) != recipe.DEFAULTS[switch]:
                options[switch] = is_on
        if mpich.pmi != "default":
            options["pmi"] = (mpich.pmi,)
        if mpich.pmi == "pmix":
            options["hydra"] = False
        if mpich.datatype_engine != "auto":
            options["datatype-engine"] = (mpich.datatype_engine,)
        spack_options = {argument: option for option, argument in recipe.CONFIGURE_ARGS.items()}
        options |= dict(spack_options[arg] for arg in mpich.configure_args if arg in spack_options)
        keys = ("device", "netmod", "pmi", "datatype_engine", "configure_args")
        self._mark_converted(*(f"mpich.{key}" for key in (*keys, *recipe.SHARED_SWITCHES)))
        if mpich.static:
            self._mark_converted("mpich.static")
        if unconverted := [arg for arg in mpich.configure_args if arg not in spack_options]:
            self._remaining["mpich.configure_args"] = unconverted

    def _add_gpu(self) -> None:
        backend, archs = self._variant.asked_backend, self._variant.gpu.archs
        if len(self._variant.asked_backends) > 1:
            raise UsageError("gpu.archs lists NVIDIA and AMD GPUs, but MPICH supports one vendor's")
        self._mark_converted("gpu.backend", "gpu.archs")
        if backend in (None, "none"):
            return
        gpu_options: dict[str, OptionValue] = {backend: True}
        if archs:
            gpu_options[recipe.ARCH_OPTIONS[backend]] = tuple(a.removeprefix("sm_") for a in archs)
        self.spec.options |= gpu_options
        if not self._version or recipe.has_yaksa_package(self._version):
            self.spec.versions = self.spec.versions or ["4"]
            self._dependency("yaksa").options |= gpu_options
        elif lost := recipe.lost_archs(self.spec, self._version):
            self.notes.warnings.append(f"{lost.message} {lost.remedy}")
        if self.spec.options.get("netmod") == ("ucx",):
            # Spack propagates +cuda to UCX, but not +rocm.
            self._dependency("ucx").options[backend] = True

    def _add_yaksa(self) -> None:
        mpich = self._variant.mpich
        has_yaksa_package = recipe.has_yaksa_package(self._version or "4")
        if mpich.engine != "yaksa" or (mpich.yaksa_depth == 2 and not has_yaksa_package):
            self._mark_converted("mpich.yaksa_depth")
        elif has_yaksa_package and mpich.yaksa_depth in recipe.YAKSA_BY_DEPTH:
            self._dependency("yaksa").versions = [recipe.YAKSA_BY_DEPTH[mpich.yaksa_depth]]
            self._mark_converted("mpich.yaksa_depth")

    def _add_flags(self) -> None:
        cpu = self._variant.policy.cpu
        toolchain = self._toolchain
        implied = cpus.tuning_flags(cpu, toolchain.compilers) if cpu and toolchain else []
        for key in FLAGS[:-1]:
            flags = [flag for flag in getattr(self._variant.mpich, key) if flag not in implied]
            # Spack splits flags at every space.
            if not any(" " in flag for flag in flags):
                if flags:
                    self.spec.options[key] = tuple(flags)
                self._mark_converted(f"mpich.{key}")
        if cpu and (target := cpus.find_cpu(cpu)):
            self.spec.options["target"] = (target.name,)
            self._mark_converted("policy.cpu")

    def _add_dependencies(self) -> None:
        variant = self._variant
        self._mark_converted("ucx.provider")
        if variant.ucx.version and self.spec.options.get("netmod") == ("ucx",):
            self._dependency("ucx").versions = [variant.ucx.version]
            self._mark_converted("ucx.version")
        if not (toolchain := self._toolchain):
            return
        family, version = toolchain.compilers.family, toolchain.compilers.release
        self.spec.compilers[family] = SpecNode(family, versions=[version] if version else [])
        if kit := toolchain.kit(variant.gpu.backend):
            name = recipe.KITS[variant.gpu.backend]
            self._dependency(name).versions = [self._kit_version(kit.version)]

    def _kit_version(self, version: str) -> str:
        for arch, first in recipe.FIRST_CUDA_FOR.items():
            if arch in self._variant.gpu.archs and release_series(version)[0] < first:
                self.notes.warnings.append(
                    f"Spack refuses {arch} with CUDA {version}, so the spec asks for {first}"
                )
                version = str(first)
        if self._variant.gpu.backend == "rocm" and release_series(version) < recipe.OLDEST_ROCM:
            self.notes.warnings.append(
                f"Spack no longer builds ROCm {version}: make it an external, or use a later one"
            )
        return version


def _keys_to_convert(variant: Variant) -> Iterator[tuple[str, Any]]:
    """Yield the keys with non-default values, and `static`, whose default differs from Spack's."""
    if variant.states("mpich", "static"):
        yield "mpich.static", variant.mpich.static
    for name, value in variant.model_dump(exclude_defaults=True).items():
        if isinstance(value, dict):
            yield from ((f"{name}.{key}", item) for key, item in value.items())
        elif name not in _UNREPORTED_KEYS:
            yield name, value
