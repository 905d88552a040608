"""Convert an MPICH spec to variant keys. Each part is either converted or reported as left out."""

import re
from typing import Any

from auditor.core.model.spack import (
    FLAGS,
    OptionValue,
    SpackError,
    SpecNode,
    option_text,
    version_bounds,
    version_matches,
    version_numbers,
)
from auditor.spec import cpus
from auditor.spec.catalogue import catalogue
from auditor.spec.fields import RELEASE
from auditor.spec.spack import recipe
from auditor.spec.spack.notes import Notes

_CHOICES = {
    "device": ("ch4", "ch3", "ch3:sock"),
    "netmod": ("tcp", "ofi", "ucx"),
    "pmi": ("default", "pmi", "pmi2", "pmix"),
    "datatype-engine": ("auto", "yaksa", "dataloop"),
}
_SPACK_ONLY_OPTIONS = ("netmod=mxm", "pmi=cray", "pmi=off")
# Spack adds these to every package, and every toolchain has them, so they are not reported.
_RUNTIMES = re.compile(r".*-runtime|glibc|musl")


class VariantSettings:
    def __init__(self, spec: SpecNode, notes: Notes) -> None:
        self._spec, self._notes = spec, notes
        # Each step removes what it converts from these two, and the rest is reported.
        self._options, self._packages = dict(spec.options), dict(spec.dependencies)
        self.backend = recipe.backend_of(spec)
        self.mpich: dict[str, Any] = {"version": self._choose_version(spec)}
        self.data: dict[str, Any] = {"mpich": self.mpich}
        self._convert_features()
        self._convert_gpu()
        self._convert_yaksa()
        self._convert_ucx()
        self._convert_flags()
        self._convert_glibc()
        self._report_remaining()

    def _pop_option(self, option: str) -> OptionValue:
        return self._options.pop(option, recipe.DEFAULTS.get(option, ()))

    def _pop_choice(self, option: str) -> str:
        value, choices = self._pop_option(option), _CHOICES[option]
        if isinstance(value, tuple) and len(value) == 1 and value[0] in choices:
            return value[0]
        text = option_text(option, value)
        if text not in _SPACK_ONLY_OPTIONS and not self._spec.is_concrete:
            raise SpackError(f"{text} is not one of {', '.join(choices)}")
        self._notes.left_out.append(f"{text}; the variant uses {choices[0]}")
        return choices[0]

    def _choose_version(self, node: SpecNode) -> str:
        """Return the exact version if there is one, or else the newest match, as Spack does."""
        exact = [v for v in node.versions if re.fullmatch(r"=[^,]+|\d+\.\d+\.\w+", v)]
        if exact and re.fullmatch(RELEASE, version := exact[0].removeprefix("=")):
            return version
        known = sorted(catalogue(node.name), key=version_numbers, reverse=True)
        matching = [version for version in known if version_matches(node.versions, version)]
        bounds = [bound for bound in version_bounds(node.versions) if re.fullmatch(RELEASE, bound)]
        chosen = [*matching, *reversed(bounds), *known][0]
        if (matching or bounds) and not re.search(r"@git\.|\w=", node.label):
            self._notes.choices.append(f"{node.name} {chosen}, for {node.label}")
        else:
            note = f"{node.label}: set {node.name}.source; the variant uses {chosen}"
            self._notes.left_out.append(note)
        return chosen

    def _convert_features(self) -> None:
        given_netmod = self._options.get("netmod")
        device, netmod, pmi = map(self._pop_choice, ("device", "netmod", "pmi"))
        self.mpich["device"] = recipe.device_of(device, netmod)
        if pmi == "pmix" and self._options.get("hydra"):
            raise SpackError("pmi=pmix and +hydra contradict each other")
        if (device, netmod) in (("ch4", "tcp"), ("ch3", "ucx")):
            option = option_text("netmod", given_netmod or (netmod,))
            raise SpackError(f"device={device} has no {option}")
        if given_netmod is None and device != "ch3:sock":
            self._notes.choices.append("netmod=ofi, which is Spack's default")
        self.mpich["datatype_engine"] = self._pop_choice("datatype-engine")
        self.mpich |= {option: self._pop_option(option) for option in recipe.SHARED_SWITCHES}
        self.mpich |= {"pmi": pmi, "static": True}
        arguments = [
            argument
            for (option, value), argument in recipe.CONFIGURE_ARGS.items()
            if self._pop_option(option) == value and (option, pmi) != ("hydra", "pmix")
        ]
        if arguments:
            self.mpich["configure_args"] = arguments

    def _convert_gpu(self) -> None:
        if [self._pop_option(backend) for backend in recipe.ARCH_OPTIONS] == [True, True]:
            raise SpackError("+cuda and +rocm contradict each other")
        self.data["gpu"] = {"backend": self.backend}
        if self.backend == "none":
            return
        self._pop_option(recipe.ARCH_OPTIONS[self.backend])
        kit = self._packages.pop(recipe.KITS[self.backend], None)
        if kit and not kit.is_concrete:
            self._report_options(kit)
        if archs := recipe.asked_archs(self._spec):
            self.data["gpu"]["archs"] = archs
        if lost := recipe.lost_archs(self._spec, self.mpich["version"]):
            self._notes.warnings.append(f"{lost.message} {lost.remedy}")

    def _convert_yaksa(self) -> None:
        device, engine = self.mpich["device"], self.mpich["datatype_engine"]
        uses_yaksa = device.startswith("ch4") and engine != "dataloop"
        if not uses_yaksa or not (yaksa := self._packages.pop("yaksa", None)):
            return
        if depth := recipe.depth_of(yaksa):
            self.mpich["yaksa_depth"] = depth
        if yaksa.versions:
            suffix = ", at the same depth" if depth else ""
            self._notes.left_out.append(f"^{yaksa.label}: MPICH's bundled yaksa is used{suffix}")
        self._report_options(yaksa)

    def _convert_ucx(self) -> None:
        ucx = self._packages.get("ucx")
        if not ucx or not self.mpich["device"].endswith("ucx") or ucx.is_external:
            return
        del self._packages["ucx"]
        if ucx.versions:
            self.data["ucx"] = {"version": self._choose_version(ucx)}
        self._report_options(ucx)

    def _report_options(self, dependency: SpecNode) -> None:
        implied = {k: v for k, v in self._spec.options.items() if k in ("platform", "os", "target")}
        implied |= {"build_system": ("autotools",), "level_zero": False}
        implied |= {backend: backend == self.backend for backend in recipe.ARCH_OPTIONS}
        options, archs = dependency.options, set(recipe.archs_of(dependency, self.backend))
        if archs <= set(recipe.asked_archs(self._spec)):
            implied |= {key: options.get(key, ()) for key in recipe.ARCH_OPTIONS.values()}
        lost = [option_text(k, v) for k, v in options.items() if implied.get(k) != v]
        compilers = set(map(str, self._spec.compilers.values()))
        lost += [f"%{node}" for node in dependency.compilers.values() if str(node) not in compilers]
        if lost:
            self._notes.left_out.append(f"^{dependency.name} {' '.join(lost)}")
        self._report_origin(dependency)

    def _report_origin(self, node: SpecNode) -> None:
        left_out = self._notes.left_out
        if node.namespace not in (None, "builtin"):
            left_out.append(f"any differences in the recipe {node.namespace}.{node.name}")
        if node.hash and not node.is_concrete:
            left_out.append(f"^{node.name} /{node.hash}: pass the install's prefix, not its hash")
        left_out += node.ignored

    def _convert_flags(self) -> None:
        for option in FLAGS[:-1]:
            if flags := self._spec.words(option):
                self.mpich[option] = list(flags)
                self._pop_option(option)
        target = self._spec.words("target")
        if len(target) == 1 and cpus.find_cpu(target[0]):
            self._pop_option("target")
            self.data["policy"] = {"cpu": target[0]}

    def _convert_glibc(self) -> None:
        """Promise the oldest glibc that the spec allows."""
        glibc = self._packages.get("glibc")
        bounds = [b for b in version_bounds(glibc.versions if glibc else []) if b[0].isdigit()]
        if bounds:
            self.data.setdefault("policy", {})["glibc"] = min(bounds, key=version_numbers)

    def _report_remaining(self) -> None:
        spec, left_out = self._spec, self._notes.left_out
        defaults = recipe.DEFAULTS | {"platform": ("linux",)}
        if options := [option_text(k, v) for k, v in self._options.items() if defaults.get(k) != v]:
            left_out.append(" ".join(options))
        packages = [
            f"^{node.label if node.is_concrete else node}"
            for name, node in self._packages.items()
            if not _RUNTIMES.fullmatch(name)
        ]
        if packages:
            left_out.append(f"{' '.join(packages)}: libraries come from the toolchain")
        self._report_origin(spec)
        if spec.is_external:
            self._notes.warnings.append("this mpich is external, so Spack does not build it")
