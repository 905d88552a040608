"""Variants as a `spack.yaml`. Each key is carried over, or named as left out."""

from collections.abc import Iterator, Sequence
from typing import Any

import yaml

from auditor.core.model.spack import FLAGS, SpecNode
from auditor.core.units import release_series
from auditor.spec import cpus
from auditor.spec.spack import recipe
from auditor.spec.spack.notes import Notes
from auditor.spec.toolchain import load_toolchain
from auditor.spec.variant import Variant

_NO_PART_OF_A_BUILD = ("name", "description", "toolchain")
_REASONS = {
    "mpich.static": "Spack always builds the static libraries too",
    "prefix": "Spack chooses it",
}


def to_spack(variants: Sequence[Variant]) -> tuple[str, Notes]:
    notes, specs = Notes(), []
    for variant in variants:
        own = Notes()
        specs.append(str(_Export(variant, own).spec))
        lead = f"{variant.name}: " if len(variants) > 1 else ""
        notes.warnings += [lead + each for each in own.warnings]
        notes.left_out += [lead + each for each in own.left_out]
    is_one = len(set(specs)) == 1
    settings = {
        "specs": list(dict.fromkeys(specs)),
        "concretizer": {"unify": is_one},
        "view": is_one,
    }
    return notes.as_comments() + yaml.safe_dump(
        {"spack": settings}, sort_keys=False, width=1000
    ), notes


class _Export:
    def __init__(self, variant: Variant, notes: Notes) -> None:
        self._variant, self._notes = variant, notes
        self._version = variant.mpich.version if variant.states("mpich", "version") else None
        self._toolchain = load_toolchain(variant.toolchain) if variant.toolchain else None
        self._untaken = dict(_stated(variant))
        self.spec = SpecNode("mpich")
        self._release()
        self._features()
        self._gpu()
        self._yaksa()
        self._flags()
        self._dependencies()
        for key, value in self._untaken.items():
            text = yaml.safe_dump([value], default_flow_style=True, width=1000).strip()[1:-1]
            notes.left_out.append(
                f"{key}: {text}" + (f" ({_REASONS[key]})" if key in _REASONS else "")
            )

    def _take(self, *keys: str) -> None:
        for key in keys:
            self._untaken.pop(key, None)

    def _dependency(self, name: str) -> SpecNode:
        return self.spec.dependencies.setdefault(name, SpecNode(name))

    def _release(self) -> None:
        version, is_rocm = self._version, self._variant.asked_backend == "rocm"
        if version and is_rocm and release_series(version) < recipe.FIRST_WITH_ROCM:
            self._notes.warnings.append(
                f"Spack refuses +rocm on MPICH {version}, so this asks for 4.1"
            )
            self._version = "{}.{}".format(*recipe.FIRST_WITH_ROCM)
            self.spec.versions = [self._version]
        elif version:
            self.spec.versions = [version if version.count(".") > 1 else f"={version}"]
        self._take("mpich.version")

    def _features(self) -> None:
        variant, mpich, options = self._variant, self._variant.mpich, self.spec.options
        if variant.states("mpich", "device") or mpich.netmod:
            is_sock = mpich.netmods == ["sock"]
            options["device"] = ("ch3:sock" if is_sock else mpich.channel,)
            if not is_sock and (variant.toolchain or mpich.netmod or ":" in mpich.device):
                options["netmod"] = (mpich.netmods[0],)
            self._notes.left_out += [
                f"the {each} netmod (Spack builds one)" for each in mpich.netmods[1:]
            ]
        for switch in recipe.SAME_NAME:
            is_on = getattr(mpich, switch)
            options |= {switch: is_on} if is_on != recipe.DEFAULTS[switch] else {}
        if mpich.pmi != "default":
            options |= {"pmi": (mpich.pmi,)} | ({"hydra": False} if mpich.pmi == "pmix" else {})
        if mpich.datatype_engine != "auto":
            options["datatype-engine"] = (mpich.datatype_engine,)
        known = {argument: option for option, argument in recipe.CONFIGURE_ARGS.items()}
        options |= dict(known[each] for each in mpich.configure_args if each in known)
        keys = ("device", "netmod", "pmi", "datatype_engine", "configure_args", *recipe.SAME_NAME)
        self._take(*(f"mpich.{key}" for key in keys), *["mpich.static"] * mpich.static)
        if others := [each for each in mpich.configure_args if each not in known]:
            self._untaken["mpich.configure_args"] = others

    def _gpu(self) -> None:
        backend, archs = self._variant.asked_backend, self._variant.gpu.archs
        self._take("gpu.backend", "gpu.archs")
        if backend in (None, "none"):
            return
        wanted = {backend: True} | (
            {recipe.ARCH_OPTIONS[backend]: tuple(each.removeprefix("sm_") for each in archs)}
            if archs
            else {}
        )
        self.spec.options |= wanted
        if not self._version or recipe.has_yaksa_package(self._version):
            self.spec.versions = self.spec.versions or ["4"]
            self._dependency("yaksa").options |= wanted
        elif lost := recipe.lost_archs(self.spec, self._version):
            self._notes.warnings.append(f"{lost.message} {lost.remedy}")
        if self.spec.options.get("netmod") == ("ucx",):
            # Spack hands +cuda down to UCX by itself, but not +rocm.
            self._dependency("ucx").options[backend] = True

    def _yaksa(self) -> None:
        mpich = self._variant.mpich
        is_own_package = recipe.has_yaksa_package(self._version or "4")
        if mpich.engine != "yaksa" or (mpich.yaksa_depth == 2 and not is_own_package):
            self._take("mpich.yaksa_depth")
        elif is_own_package and mpich.yaksa_depth in recipe.YAKSA_BY_DEPTH:
            self._dependency("yaksa").versions = [recipe.YAKSA_BY_DEPTH[mpich.yaksa_depth]]
            self._take("mpich.yaksa_depth")

    def _flags(self) -> None:
        cpu = self._variant.policy.cpu
        gcc = self._toolchain.compilers.gcc if self._toolchain else None
        implied = cpus.gcc_flags(cpu, gcc) if cpu and gcc else []
        for key in FLAGS[:-1]:
            flags = [each for each in getattr(self._variant.mpich, key) if each not in implied]
            # Spack splits flags at every space.
            if not any(" " in each for each in flags):
                self.spec.options |= {key: tuple(flags)} if flags else {}
                self._take(f"mpich.{key}")
        if cpu and (target := cpus.find_cpu(cpu)):
            self.spec.options["target"] = (target.name,)
            self._take("policy.cpu")

    def _dependencies(self) -> None:
        variant = self._variant
        self._take("ucx.provider")
        if variant.ucx.version and self.spec.options.get("netmod") == ("ucx",):
            self._dependency("ucx").versions = [variant.ucx.version]
            self._take("ucx.version")
        if not (toolchain := self._toolchain):
            return
        self.spec.compilers["gcc"] = SpecNode("gcc", versions=[toolchain.compilers.gcc])
        if kit := toolchain.kit(variant.gpu.backend):
            self._dependency(recipe.KITS[variant.gpu.backend]).versions = [self._kit(kit.version)]

    def _kit(self, version: str) -> str:
        for arch, first in recipe.FIRST_CUDA_FOR.items():
            if arch in self._variant.gpu.archs and release_series(version)[0] < first:
                self._notes.warnings.append(
                    f"Spack refuses {arch} with CUDA {version}, so this asks for {first}"
                )
                version = str(first)
        if self._variant.gpu.backend == "rocm" and release_series(version) < recipe.OLDEST_ROCM:
            self._notes.warnings.append(
                f"Spack no longer builds ROCm {version}: make it an external, or take a later one"
            )
        return version


def _stated(variant: Variant) -> Iterator[tuple[str, Any]]:
    """The keys that differ from their defaults, and `static`, whose default is not Spack's."""
    if variant.states("mpich", "static"):
        yield "mpich.static", variant.mpich.static
    for name, value in variant.model_dump(exclude_defaults=True).items():
        if isinstance(value, dict):
            yield from ((f"{name}.{key}", each) for key, each in value.items())
        elif name not in _NO_PART_OF_A_BUILD:
            yield name, value
