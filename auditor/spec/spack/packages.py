"""Apply the `packages` section of a Spack environment to a spec."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from typing import Any

from auditor.core.model.spack import ARCHITECTURE, FLAGS, SpackError, SpecNode
from auditor.spec.spack import recipe
from auditor.spec.spack.manifest import as_list
from auditor.spec.spack.syntax import parse_spec

_Settings = dict[str, Any]
_LANGUAGES = ("c", "cxx", "fortran")


def provider_of(virtual: str, packages: _Settings) -> SpecNode:
    """Return the preferred provider of a virtual package, or a nameless node if there is none."""
    providers = (packages.get("all") or {}).get("providers") or {}
    settings = packages.get(virtual) or {}
    candidates = [*_requirements(settings, SpecNode()), *_preferences(settings)]
    candidates += map(parse_spec, as_list(providers.get(virtual)))
    return next((node for node in candidates if node.name), SpecNode())


def apply_packages(spec: SpecNode, packages: _Settings) -> None:
    providers = (provider_of(language, packages) for language in _LANGUAGES)
    spec.prefer(SpecNode(compilers={node.name: node for node in providers if node.name}))
    for_mpich, for_all = packages.get("mpich") or {}, packages.get("all") or {}
    _apply_settings(for_mpich, spec)
    common = _common_defaults(for_all, for_mpich, spec)
    # Sites set cuda_arch for all packages, but it applies only to those that are +cuda.
    backend = recipe.backend_of(spec)
    if backend == "none":
        switches = {key: common.options.get(key, False) for key in recipe.ARCH_OPTIONS}
        backend = recipe.backend_of(SpecNode(options=switches | spec.options))
    gpu_options = {backend, recipe.ARCH_OPTIONS[backend]} if backend != "none" else set()
    known = {*recipe.DEFAULTS, *ARCHITECTURE, *FLAGS} - {*recipe.ARCH_OPTIONS} | gpu_options
    spec.prefer(replace(_select_options(common, known), compilers=common.compilers))
    for name in recipe.dependencies_of(spec):
        node, settings = spec.dependencies.get(name, SpecNode(name)), packages.get(name) or {}
        _apply_settings(settings, node)
        if name == "yaksa":
            node.prefer(_select_options(_common_defaults(for_all, settings, node), gpu_options))
        if node != SpecNode(name):
            spec.dependencies[name] = node


def _apply_settings(settings: _Settings, node: SpecNode) -> None:
    for constraint in _requirements(settings, node):
        if _is_compatible(node, constraint):
            node.constrain(constraint)
        else:
            node.ignored.append(f"{node.name}'s require: {constraint}, which contradicts the spec")
    externals = (parse_spec(entry["spec"]) for entry in as_list(settings.get("externals")))
    if external := next((spec for spec in externals if _is_compatible(node, spec)), None):
        node.constrain(external)
        node.is_external = True
    for constraint in _preferences(settings):
        node.prefer(constraint)
    if "package_attributes" in settings:
        node.ignored.append(f"{node.name}'s package_attributes")


def _common_defaults(for_all: _Settings, settings: _Settings, node: SpecNode) -> SpecNode:
    """Collect the settings under `all` that the package's own settings do not override."""
    inherited, defaults = {k: v for k, v in for_all.items() if k not in settings}, SpecNode()
    for constraint in (*_requirements(inherited, node), *_preferences(inherited)):
        defaults.prefer(constraint)
    return defaults


def _select_options(node: SpecNode, options: set[str]) -> SpecNode:
    return SpecNode(options={key: value for key, value in node.options.items() if key in options})


def _is_compatible(node: SpecNode, constraint: SpecNode) -> bool:
    try:
        deepcopy(node).constrain(constraint)
    except SpackError:
        return False
    return not (node.compilers and constraint.compilers.keys() - node.compilers.keys())


def _requirements(settings: _Settings, node: SpecNode) -> Iterator[SpecNode]:
    """Yield the required constraints. Among alternatives, Spack picks the first that fits."""
    for item in as_list(settings.get("require")):
        rule = {"spec": item} if isinstance(item, str) else item
        texts = as_list(rule.get("spec") or rule.get("one_of") or rule.get("any_of"))
        choices = sorted(map(parse_spec, texts), key=lambda spec: not _is_compatible(node, spec))
        if _condition_applies(rule.get("when", ""), node, f"require: {' or '.join(texts)}"):
            yield from choices[:1]
    for item in as_list(settings.get("conflict")):
        forbidden = parse_spec(item if isinstance(item, str) else item["spec"])
        switches = {k: not v for k, v in forbidden.options.items() if isinstance(v, bool)}
        if isinstance(item, str) and len(switches) == 1 and str(forbidden)[1:] in switches:
            yield SpecNode(options=dict(switches))
        elif _is_compatible(node, forbidden):
            node.ignored.append(f"conflict: {forbidden}")


def _condition_applies(condition: str, node: SpecNode, description: str) -> bool:
    wanted = parse_spec(condition)
    as_built = replace(node, options=recipe.DEFAULTS | node.options)
    if not as_built.satisfies(wanted) and _is_compatible(as_built, wanted):
        node.ignored.append(f"{description}, when {condition}")
    return as_built.satisfies(wanted)


def _preferences(settings: _Settings) -> Iterator[SpecNode]:
    for item in (*as_list(settings.get("prefer")), *as_list(settings.get("variants"))):
        yield parse_spec(item if isinstance(item, str) else item["spec"])
    for key, sigil in (("version", "@"), ("compiler", "%"), ("target", "target=")):
        yield from (parse_spec(sigil + word) for word in as_list(settings.get(key))[:1])
