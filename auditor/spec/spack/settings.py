"""An MPICH spec as a variant's keys. Each part of the spec is taken, or named as left out."""

import re
from typing import Any

from auditor.core.model.spack import (
    FLAGS,
    OptionValue,
    SpackError,
    SpecNode,
    option_text,
    options_text,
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
_SPACKS_ALONE = ("netmod=mxm", "pmi=cray", "pmi=off")
# What these add to every package is in any toolchain too.
_RUNTIMES = re.compile(r".*-runtime|glibc|musl")


class VariantSettings:
    def __init__(self, spec: SpecNode, notes: Notes) -> None:
        self._spec, self._notes = spec, notes
        self._untaken, self._untaken_packages = dict(spec.options), dict(spec.dependencies)
        self.backend = recipe.backend_of(spec)
        self.mpich: dict[str, Any] = {"version": self._version(spec)}
        self.data: dict[str, Any] = {"mpich": self.mpich}
        self._features()
        self._gpu()
        self._yaksa()
        self._ucx()
        self._flags()
        self._name_the_rest()

    def _take(self, option: str) -> OptionValue:
        return self._untaken.pop(option, recipe.DEFAULTS.get(option, ()))

    def _choice(self, option: str) -> str:
        value, choices = self._take(option), _CHOICES[option]
        if isinstance(value, tuple) and len(value) == 1 and value[0] in choices:
            return value[0]
        text = option_text(option, value)
        if text not in _SPACKS_ALONE and not self._spec.is_concrete:
            raise SpackError(f"{text} is not one of {', '.join(choices)}")
        self._notes.left_out.append(f"{text}; this says {choices[0]}")
        return choices[0]

    def _version(self, node: SpecNode) -> str:
        """The one that is named, or else the newest, which is what Spack takes."""
        named = [
            each.removeprefix("=")
            for each in node.versions
            if re.fullmatch(r"=[^,]+|\d+\.\d+\.\w+", each)
        ]
        if named and re.fullmatch(RELEASE, named[0]):
            return named[0]
        known = sorted(catalogue(node.name), key=version_numbers, reverse=True)
        admitted = [each for each in known if version_matches(node.versions, each)]
        numbered = [each for each in version_bounds(node.versions) if re.fullmatch(RELEASE, each)]
        chosen = next(iter([*admitted, *reversed(numbered), *known]))
        if (admitted or numbered) and not re.search(r"@git\.|\w=", node.label):
            self._notes.choices.append(f"{node.name} {chosen}, for {node.label}")
        else:
            self._notes.left_out.append(
                f"{node.label}: give {node.name}.source; this says {chosen}"
            )
        return chosen

    def _features(self) -> None:
        is_default_netmod = "netmod" not in self._untaken
        device, netmod, pmi = map(self._choice, ("device", "netmod", "pmi"))
        self.mpich["device"] = recipe.device_of(device, netmod)
        if pmi == "pmix" and self._untaken.get("hydra"):
            raise SpackError("pmi=pmix and +hydra contradict each other")
        if (device, netmod) in (("ch4", "tcp"), ("ch3", "ucx")):
            raise SpackError(f"device={device} has no netmod={netmod}")
        if is_default_netmod and device != "ch3:sock":
            self._notes.choices.append("netmod=ofi, which is Spack's default")
        self.mpich["datatype_engine"] = self._choice("datatype-engine")
        self.mpich |= {option: self._take(option) for option in recipe.SAME_NAME}
        self.mpich |= {"pmi": pmi, "static": True}
        arguments = [
            argument
            for (option, value), argument in recipe.CONFIGURE_ARGS.items()
            if self._take(option) == value and (option, pmi) != ("hydra", "pmix")
        ]
        if arguments:
            self.mpich["configure_args"] = arguments

    def _gpu(self) -> None:
        if [self._take(backend) for backend in recipe.ARCH_OPTIONS] == [True, True]:
            raise SpackError("+cuda and +rocm contradict each other")
        self.data["gpu"] = {"backend": self.backend}
        if self.backend == "none":
            return
        self._take(recipe.ARCH_OPTIONS[self.backend])
        kit = self._untaken_packages.pop(recipe.KITS[self.backend], None)
        if kit and not kit.is_concrete:
            self._name_options_of(kit)
        if archs := recipe.asked_archs(self._spec):
            self.data["gpu"]["archs"] = archs
        if lost := recipe.lost_archs(self._spec, self.mpich["version"]):
            self._notes.warnings.append(f"{lost.message} {lost.remedy}")

    def _yaksa(self) -> None:
        is_used = (
            self.mpich["device"].startswith("ch4") and self.mpich["datatype_engine"] != "dataloop"
        )
        if not is_used or not (yaksa := self._untaken_packages.pop("yaksa", None)):
            return
        if depth := recipe.depth_of(yaksa):
            self.mpich["yaksa_depth"] = depth
        if yaksa.versions:
            same = ", at the same depth" if depth else ""
            self._notes.left_out.append(f"^{yaksa.label}: MPICH's own yaksa is built in{same}")
        self._name_options_of(yaksa)

    def _ucx(self) -> None:
        ucx = self._untaken_packages.get("ucx")
        if not ucx or not self.mpich["device"].endswith("ucx") or ucx.is_external:
            return
        del self._untaken_packages["ucx"]
        if ucx.versions:
            self.data["ucx"] = {"version": self._version(ucx)}
        self._name_options_of(ucx)

    def _name_options_of(self, dependency: SpecNode) -> None:
        carried = {k: v for k, v in self._spec.options.items() if k in ("platform", "os", "target")}
        carried |= {"build_system": ("autotools",), "level_zero": False}
        carried |= {backend: backend == self.backend for backend in recipe.ARCH_OPTIONS}
        archs = set(recipe.archs_of(dependency, self.backend))
        if archs <= set(recipe.asked_archs(self._spec)):
            carried |= {
                key: dependency.options.get(key, ()) for key in recipe.ARCH_OPTIONS.values()
            }
        own = [option_text(k, v) for k, v in dependency.options.items() if carried.get(k) != v]
        compilers = set(map(str, self._spec.compilers.values()))
        own += [f"%{each}" for each in dependency.compilers.values() if str(each) not in compilers]
        if own:
            self._notes.left_out.append(f"^{dependency.name} {' '.join(own)}")
        self._name_origin_of(dependency)

    def _name_origin_of(self, node: SpecNode) -> None:
        left_out = self._notes.left_out
        if node.namespace not in (None, "builtin"):
            left_out.append(f"whatever the recipe {node.namespace}.{node.name} does differently")
        if node.hash and not node.is_concrete:
            left_out.append(f"^{node.name} /{node.hash}: name the install's prefix, not its hash")
        left_out += node.unread

    def _flags(self) -> None:
        for option in FLAGS[:-1]:
            if flags := self._spec.words(option):
                self.mpich[option] = list(flags)
                self._take(option)
        target = self._spec.words("target")
        if len(target) == 1 and cpus.find_cpu(target[0]):
            self._take("target")
            self.data["policy"] = {"cpu": target[0]}

    def _name_the_rest(self) -> None:
        spec, left_out = self._spec, self._notes.left_out
        defaults = recipe.DEFAULTS | {"platform": ("linux",)}
        if options := [each for each in self._untaken.items() if defaults.get(each[0]) != each[1]]:
            left_out.append(options_text(options))
        packages = [
            f"^{node.label if node.is_concrete else node}"
            for name, node in self._untaken_packages.items()
            if not _RUNTIMES.fullmatch(name)
        ]
        if packages:
            left_out.append(f"{' '.join(packages)}: libraries are the toolchain's")
        self._name_origin_of(spec)
        if spec.is_external:
            self._notes.warnings.append("this mpich is external, so Spack does not build it")
