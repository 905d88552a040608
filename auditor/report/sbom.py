"""Write audits as a CycloneDX software bill of materials."""

from collections.abc import Iterable, Iterator, Mapping

from cyclonedx.model import HashAlgorithm, HashType, Property
from cyclonedx.model.bom import Bom
from cyclonedx.model.component import Component, ComponentScope, ComponentType
from cyclonedx.model.dependency import Dependency
from cyclonedx.output.json import JsonV1Dot6
from packageurl import PackageURL

from auditor.core.model.audit import Audit
from auditor.core.model.install import File, Identity, Package
from auditor.core.version import __version__
from auditor.report import summary
from auditor.report.findings import group_by
from auditor.report.untrusted import shorten

# Each component's name, and the start of the names of the files that are its own.
_EMBEDDED = {
    "yaksa": ("yaksa", "libyaksa"),
    "romio": ("ROMIO", "libromio"),
    "hwloc": ("hwloc", "libhwloc"),
    "json-c": ("json-c", "libjson-c"),
    "libfabric": ("libfabric", "libfabric"),
    "ucx": ("UCX", "libuc"),
}
_MAX_VERSION_LENGTH = 200
_PURL_TYPES = {"conda": "conda", "wheel": "pypi"}


def render_sbom(title: str, audits: Mapping[str, Audit]) -> str:
    bom = Bom()
    bom.metadata.timestamp = max(audit.created for audit in audits.values())
    tool = Component(name="mpiaudit", version=__version__, type=ComponentType.APPLICATION)
    bom.metadata.tools.components.add(tool)
    root = bom.metadata.component = Component(
        name=title, type=ComponentType.APPLICATION, bom_ref=title
    )
    installs = {
        f"{name}/{summary.install_label(install)}" if audit.installs else name: install
        for name, audit in audits.items()
        for install in audit.installs or [audit]
    }
    root_edges = Dependency(root.bom_ref)
    for name, install in installs.items():
        component, needs = _install_component(name, install), list(_requirements(name, install))
        bom.components.update([component, *needs])
        bom.dependencies.add(Dependency(component.bom_ref, [Dependency(n.bom_ref) for n in needs]))
        root_edges.dependencies.add(Dependency(component.bom_ref))
    bom.dependencies.add(root_edges)
    skipped = (f"{s.spec} {s.reason}" for audit in audits.values() for s in audit.unaudited)
    bom.metadata.properties.update(_properties({"not-audited": skipped}))
    return JsonV1Dot6(bom).output_as_string(indent=1) + "\n"


def _properties(values: Mapping[str, Iterable[object]]) -> list[Property]:
    pairs = ((name, value) for name, items in values.items() for value in items if value)
    return [Property(name=f"mpiaudit:{name}", value=str(value)) for name, value in pairs]


def _version(text: str | None) -> str | None:
    """A library may record any text, but the schema limits its length."""
    return text and shorten(text, _MAX_VERSION_LENGTH)


def _hashes(digest: str | None) -> list[HashType]:
    return [HashType(alg=HashAlgorithm.SHA_256, content=digest)] if digest else []


def _install_component(name: str, audit: Audit) -> Component:
    reference, identity = f"install:{name}", audit.identity
    by_package = group_by(audit.files, lambda file: file.package)
    roots = {root.rpartition("/")[2] for root in audit.location.roots}
    digests = {path.rpartition("/")[2]: sha for path, sha in audit.location.digests.items()}

    def describe(files: list[File]) -> list[Component]:
        return [_file_component(reference, file, identity) for file in files]

    packages = [
        _package_component(reference, package, digests, describe(by_package.pop(package.label)))
        for package in audit.packages
        if package.name and package.label in by_package
    ]
    files = describe([file for group in by_package.values() for file in group])
    return Component(
        name=summary.mpi_name(audit) or name,
        version=_version(identity.version),
        type=ComponentType.LIBRARY,
        bom_ref=reference,
        components=[*packages, *files],
        properties=_properties(
            {
                "verdict": [audit.verdict],
                "device": [identity.device],
                "prefix": [audit.location.prefix],
                "machine": audit.requirements.machines if audit.requirements else (),
                "input": (f"{name} sha256:{digests[name]}" for name in sorted(roots & {*digests})),
            }
        ),
    )


def _package_component(
    parent: str, package: Package, digests: Mapping[str, str], files: list[Component]
) -> Component:
    name, kind = str(package.name), _PURL_TYPES.get(package.profile)
    return Component(
        name=name,
        version=_version(package.version),
        type=ComponentType.LIBRARY,
        bom_ref=f"{parent}|package:{package.label}",
        purl=PackageURL(kind, name=name, version=package.version)
        if kind and name.strip(" /")
        else None,
        hashes=_hashes(digests.get(package.label)),
        properties=_properties({"spack-hash": [package.hash]}),
        components=files,
    )


def _file_component(parent: str, file: File, identity: Identity) -> Component:
    reference = f"{parent}|file:{file.path}"
    archs = dict.fromkeys(code.arch for code in file.gpu)
    return Component(
        name=file.path,
        type=ComponentType.FILE,
        bom_ref=reference,
        hashes=_hashes(file.sha256),
        properties=_properties({"soname": [file.soname], "gpu": archs, "unreadable": [file.error]}),
        components=_embedded(reference, file, identity),
    )


def _embedded(parent: str, file: File, identity: Identity) -> Iterator[Component]:
    """MPI's release says nothing certain about the version of a copy inside it."""
    evidence = identity.evidence.get("embedded")
    from_strings = identity.embedded or {} if evidence and evidence.path == file.path else {}
    has_yaksa = bool(file.yaksa_levels) or (file.is_core_library and _embeds_yaksa(identity, file))
    for key, (name, own_name) in _EMBEDDED.items():
        is_present = key in (*file.components, *file.gpu_components, *from_strings) or (
            key == "yaksa" and has_yaksa
        )
        if is_present and not file.name.startswith(own_name):
            yield Component(
                name=name,
                version=from_strings.get(key),
                type=ComponentType.LIBRARY,
                bom_ref=f"{parent}|embedded:{key}",
            )


def _embeds_yaksa(identity: Identity, file: File) -> bool:
    evidence = identity.evidence.get("yaksa_depth")
    return bool(evidence and evidence.path == file.path)


def _requirements(install: str, audit: Audit) -> Iterator[Component]:
    """List what the nodes must provide. The version that they have is not known."""
    needs = audit.requirements
    wanted = [("glibc", [needs.glibc], False)] if needs and needs.glibc else []
    wanted += [
        (lib.name, lib.versions, lib.is_optional) for lib in (needs.libraries if needs else ())
    ]
    for name, versions, is_optional in wanted:
        yield Component(
            name=name,
            type=ComponentType.LIBRARY,
            bom_ref=f"install:{install}|needs:{name}",
            scope=ComponentScope.OPTIONAL if is_optional else ComponentScope.REQUIRED,
            properties=_properties({"provided-by": ["nodes"], "oldest-version": versions}),
        )
