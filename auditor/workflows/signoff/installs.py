"""Bind an install that was built elsewhere to the files that its audit read."""

from collections.abc import Iterator, Sequence
from itertools import compress
from pathlib import Path

from auditor.core.errors import MpiauditError
from auditor.core.model.audit import Audit
from auditor.core.model.signoff import ApprovedBuild, TreeContents
from auditor.core.paths import as_text, engine_image, real_path
from auditor.inventory.conda_environment import NOT_IN_BASE
from auditor.inventory.image import is_image_directory
from auditor.inventory.tree import walk
from auditor.workflows.audit import audit_paths
from auditor.workflows.signoff import artifacts


def describe_install(name: str, audit: Audit, sources: Sequence[str]) -> ApprovedBuild:
    """Take digests from the audit, so that the approved files are the ones that were checked."""
    roots, inputs = _real_roots(audit), dict(audit.location.digests)
    files = [file for file in audit.files if not file.path.startswith("../")]
    links = {link.path: link.target for link in audit.links if not link.path.startswith("../")}
    contents = TreeContents(files={file.path: file.sha256 for file in files}, links=links)
    # What was unpacked from a package or an image has no modes.
    modes = {file.path: file.mode for file in files if file.mode}
    directory = roots[0] if modes and len(roots) == 1 and roots[0].is_dir() else None
    if directory:
        names = [".", *sorted(walk(directory, _left_out(contents)).directories)]
        contents.modes = artifacts.read_modes(directory, names) | modes
    else:
        loose = (root for root in roots if as_text(root.name) in modes)
        inputs |= {as_text(root): contents.files[as_text(root.name)] or "" for root in loose}
    is_own = [any(map(Path(path).is_relative_to, roots)) for path in inputs]
    library = artifacts.main_library(audit)
    return ApprovedBuild(
        variant=name,
        run=None,
        sources=list(sources),
        directory=as_text(directory) if directory else None,
        inputs=inputs,
        packages=[] if directory else list(compress(inputs.values(), is_own)),
        library=library.path,
        library_sha256=library.sha256,
        install=contents,
        beside={},
        spec=audit.variant,
        overrides=audit.overrides,
    )


def _real_roots(audit: Audit) -> list[Path]:
    roots = map(Path, audit.location.roots)
    return [root if engine_image(root) else real_path(root) for root in roots]


def _left_out(contents: TreeContents) -> Sequence[str]:
    return NOT_IN_BASE if any(name.startswith("conda-meta/") for name in contents.files) else ()


def unbound_roots(build: ApprovedBuild, audit: Audit) -> Iterator[str]:
    bound = [Path(path) for path in (*build.inputs, build.directory) if path]
    for root in _real_roots(audit):
        if root not in bound and not (is_image_directory(root) and build.packages):
            yield f"{root} is missing, or is one of several directories; sign off one at a time"


def changes_in(build: ApprovedBuild, base: Path) -> Iterator[str]:
    """`base` is the directory that the build's paths are relative to."""
    if build.directory:
        skip = _left_out(build.install)
        yield from artifacts.changes_in_install(base / build.directory, build.install, skip=skip)
    for name, expected in build.inputs.items():
        if (actual := _digest_of(name, base)) != expected:
            yield f"{name} {'has changed' if actual else 'is missing or cannot be read'}"


def _digest_of(name: str, base: Path) -> str | None:
    if not (image := engine_image(name)):
        return artifacts.digest_if_readable(base / name)
    from auditor.build.engines.docker.export import image_id

    try:
        return image_id(*image)
    except MpiauditError:
        return None


def displaced(builds: Sequence[ApprovedBuild], base: Path) -> dict[str, list[str]]:
    """Return, by variant, what users would now get in place of files that have not changed.

    A link, a default module or a cache's manifest may lead elsewhere, or an install may be new.
    """
    changes: dict[str, list[str]] = {}
    for sources in dict.fromkeys(tuple(build.sources) for build in builds):
        if not sources or engine_image(sources[0]):
            continue
        group = [build for build in builds if tuple(build.sources) == sources]
        try:
            result = audit_paths([base / source for source in sources], None, low_memory=True)
        except MpiauditError as error:
            changes |= {build.variant: [str(error).splitlines()[0]] for build in group}
            continue
        installs = result.installs or [result]
        read = [{*_real_roots(audit), *map(Path, audit.location.digests)} for audit in installs]
        approved = set[Path]()
        for build in group:
            names = filter(None, (build.directory, *build.inputs))
            paths = {real_path(base / name): name for name in names}
            best = max(read, key=lambda used: len(used & paths.keys()))
            changes[build.variant] = [
                f"{paths[p]} is no longer used" for p in paths if p not in best
            ]
            approved |= paths.keys()
        new = [str(audit.label) for audit in result.installs if _is_new(audit, approved)]
        new += (skipped.spec for skipped in result.unaudited if skipped.is_a_gap)
        changes[group[0].variant] += (f"{label} is new, and was not approved" for label in new)
    return changes


def _is_new(audit: Audit, approved: set[Path]) -> bool:
    is_image = any(target.is_image for target in audit.targets)
    return not is_image and approved.isdisjoint(_real_roots(audit))


def changes_in_copy(build: ApprovedBuild, copy: Path) -> Iterator[str]:
    """Compare a deployed directory with the install, or a package or image with its own."""
    if not build.packages or (copy.is_dir() and not is_image_directory(copy)):
        skip = () if build.run else _left_out(build.install)
        yield from artifacts.changes_in_install(copy, build.install, may_be_packed=True, skip=skip)
        return
    if copy.is_dir():
        is_same = {*map(artifacts.digest_if_readable, walk(copy).files.values())} == {
            *build.packages
        }
    else:
        is_same = _digest_of(str(copy), Path()) in build.packages
    if not is_same:
        yield f"{as_text(copy)} is not a package or image that was approved"
