"""Bind an install that was built elsewhere to the files that its audit read."""

import os
from collections.abc import Iterator
from pathlib import Path

from auditor.core.errors import MpiauditError
from auditor.core.model.audit import Audit
from auditor.core.model.signoff import ApprovedBuild, TreeContents
from auditor.core.paths import as_text, engine_image
from auditor.inventory.tree import walk
from auditor.workflows.signoff import artifacts


def describe_install(name: str, audit: Audit) -> ApprovedBuild:
    """Take digests from the audit, so that the approved files are the ones that were checked."""
    roots, inputs = list(map(Path, audit.location.roots)), dict(audit.location.digests)
    files = {file.path: file for file in audit.files if not file.path.startswith("../")}
    links = {link.path: link.target for link in audit.links if not link.path.startswith("../")}
    contents = TreeContents(files={path: file.sha256 for path, file in files.items()}, links=links)
    # A package has no modes, and the digests of an image's directory are among the inputs.
    on_disk = [file for file in audit.files if file.mode]
    directory = roots[0] if on_disk and len(roots) == 1 and roots[0].is_dir() else None
    if directory:
        names = [".", *sorted(walk(directory).directories)]
        contents.modes = artifacts.read_modes(directory, names)
        contents.modes |= {file.path: file.mode for file in on_disk if file.mode}
        inputs |= _dependencies(directory, audit)
    elif on_disk:
        inputs |= {
            as_text(r): f.sha256 or "" for r in roots for f in on_disk if f.path == r.resolve().name
        }
    library = artifacts.main_library(audit)
    return ApprovedBuild(
        variant=name,
        run=None,
        directory=as_text(directory) if directory else None,
        inputs=inputs,
        library=library.path,
        library_sha256=library.sha256,
        install=contents,
        beside={},
        spec=audit.variant,
        overrides=audit.overrides,
    )


def _dependencies(directory: Path, audit: Audit) -> dict[str, str]:
    """Include the names of the links that the loader follows, since those can be changed too."""
    digests = {file.path: file.sha256 for file in audit.files if file.path.startswith("../")}
    digests |= {link.path: digests[link.inside] for link in audit.links if link.inside in digests}
    return {os.path.normpath(directory / name): digest or "" for name, digest in digests.items()}


def unbound_roots(build: ApprovedBuild, audit: Audit) -> Iterator[str]:
    bound = {os.path.realpath(path) for path in (*build.inputs, build.directory or "/")}
    is_image = any(target.is_image for target in audit.targets)
    for root in audit.location.roots:
        if os.path.realpath(root) not in bound and not (is_image and build.inputs):
            yield f"{root} is missing, or is one of several directories, which cannot be bound"


def changes_in(build: ApprovedBuild, base: Path) -> Iterator[str]:
    """`base` is the directory that the build's paths are relative to."""
    if build.directory:
        yield from artifacts.changes_in_install(base / build.directory, build.install)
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


def changes_in_copy(build: ApprovedBuild, copy: Path) -> Iterator[str]:
    """Compare a deployed directory with the install, or a file with its packages or image."""
    if build.run or build.directory or copy.is_dir():
        yield from artifacts.changes_in_install(copy, build.install, may_be_packed=True)
    elif _digest_of(str(copy), Path()) not in build.inputs.values():
        yield f"{as_text(copy)} is not a package or image that was approved"
