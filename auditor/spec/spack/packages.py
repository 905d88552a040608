"""What the `packages` section of an environment adds to a spec."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from typing import Any

from auditor.core.model.spack import ARCHITECTURE, FLAGS, SpackError, SpecNode
from auditor.spec.spack import recipe
from auditor.spec.spack.manifest import as_list
from auditor.spec.spack.syntax import parse_spec

PackagesSection = dict[str, Any]
_LANGUAGES = ("c", "cxx", "fortran")


def provider_of(virtual: str, packages: PackagesSection) -> SpecNode:
    """A nameless node if none is preferred."""
    preferred = as_list(((packages.get("all") or {}).get("providers") or {}).get(virtual))
    own = packages.get(virtual) or {}
    wishes = [*_required(own, SpecNode()), *_preferred(own), *map(parse_spec, preferred)]
    return next(filter(lambda wish: wish.name, wishes), SpecNode())


def configure(spec: SpecNode, packages: PackagesSection) -> None:
    compilers = filter(lambda each: each.name, (provider_of(each, packages) for each in _LANGUAGES))
    spec.prefer(SpecNode(compilers={each.name: each for each in compilers}))
    own, for_all = packages.get("mpich") or {}, packages.get("all") or {}
    _apply(own, spec)
    common = _common(for_all, own, spec)
    # Sites set cuda_arch for all packages, and it means nothing to one that is not +cuda.
    backend = recipe.backend_of(spec)
    if backend == "none":
        switches = {key: common.options.get(key, False) for key in recipe.ARCH_OPTIONS}
        backend = recipe.backend_of(SpecNode(options=switches | spec.options))
    of_gpu = {backend, recipe.ARCH_OPTIONS[backend]} if backend != "none" else set()
    known = {*recipe.DEFAULTS, *ARCHITECTURE, *FLAGS} - {*recipe.ARCH_OPTIONS} | of_gpu
    spec.prefer(replace(_only(common, known), compilers=common.compilers))
    for name in recipe.dependencies_of(spec):
        node, settings = spec.dependencies.get(name, SpecNode(name)), packages.get(name) or {}
        _apply(settings, node)
        if name == "yaksa":
            node.prefer(_only(_common(for_all, settings, node), of_gpu))
        if node != SpecNode(name):
            spec.dependencies[name] = node


def _apply(settings: PackagesSection, node: SpecNode) -> None:
    for wish in _required(settings, node):
        if _fits(node, wish):
            node.constrain(wish)
        else:
            node.unread.append(f"{node.name}'s require: {wish}, which contradicts the spec")
    externals = (parse_spec(each["spec"]) for each in as_list(settings.get("externals")))
    if external := next((each for each in externals if _fits(node, each)), None):
        node.constrain(external)
        node.is_external = True
    for wish in _preferred(settings):
        node.prefer(wish)
    if "package_attributes" in settings:
        node.unread.append(f"{node.name}'s package_attributes")


def _common(for_all: PackagesSection, own: PackagesSection, node: SpecNode) -> SpecNode:
    """A package's own setting takes the place of the one for all."""
    settings, whole = {k: v for k, v in for_all.items() if k not in own}, SpecNode()
    for wish in (*_required(settings, node), *_preferred(settings)):
        whole.prefer(wish)
    return whole


def _only(node: SpecNode, options: set[str]) -> SpecNode:
    return SpecNode(options={key: value for key, value in node.options.items() if key in options})


def _fits(node: SpecNode, wish: SpecNode) -> bool:
    try:
        deepcopy(node).constrain(wish)
    except SpackError:
        return False
    return not (node.compilers and wish.compilers.keys() - node.compilers.keys())


def _required(settings: PackagesSection, node: SpecNode) -> Iterator[SpecNode]:
    """Of alternatives, Spack prefers the first that fits."""
    for item in as_list(settings.get("require")):
        rule = {"spec": item} if isinstance(item, str) else item
        texts = as_list(rule.get("spec") or rule.get("one_of") or rule.get("any_of"))
        choices = sorted(map(parse_spec, texts), key=lambda each: not _fits(node, each))
        if _holds(rule.get("when", ""), node, f"require: {' or '.join(texts)}"):
            yield from choices[:1]
    for item in as_list(settings.get("conflict")):
        barred = parse_spec(item if isinstance(item, str) else item["spec"])
        switches = {k: not v for k, v in barred.options.items() if isinstance(v, bool)}
        if isinstance(item, str) and len(switches) == 1 and str(barred)[1:] in switches:
            yield SpecNode(options=dict(switches))
        elif _fits(node, barred):
            node.unread.append(f"conflict: {barred}")


def _holds(condition: str, node: SpecNode, what: str) -> bool:
    wanted = parse_spec(condition)
    as_built = replace(node, options=recipe.DEFAULTS | node.options)
    if not as_built.satisfies(wanted) and _fits(as_built, wanted):
        node.unread.append(f"{what}, when {condition}")
    return as_built.satisfies(wanted)


def _preferred(settings: PackagesSection) -> Iterator[SpecNode]:
    for item in (*as_list(settings.get("prefer")), *as_list(settings.get("variants"))):
        yield parse_spec(item if isinstance(item, str) else item["spec"])
    for key, lead in (("version", "@"), ("compiler", "%"), ("target", "target=")):
        yield from (parse_spec(lead + word) for word in as_list(settings.get(key))[:1])
