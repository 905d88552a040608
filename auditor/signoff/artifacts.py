"""The bytes that a sign-off is bound to, and whether they are still those."""

import hashlib
import os
import tarfile
import zlib
from collections.abc import Iterator, Mapping
from io import BufferedReader
from pathlib import Path, PurePosixPath
from typing import cast

from auditor.document import AUDIT, INSTALL, Audit
from auditor.files import file_digest
from auditor.inventory.inputs import as_text, walk
from auditor.runtime.evidence import MEASUREMENT
from auditor.signoff.document import Build, Contents

_TARBALLS = "*.tar.gz"


def build_of(name: str, run: Path, audit: Audit) -> Build:
    """Its install's digests are the audit's, so that what is approved is what was judged."""
    library = max(audit.files, key=lambda file: (file.is_core_library, file.is_linked, file.bytes))
    beside = filter(Path.is_file, [run / AUDIT, run / MEASUREMENT, *sorted(run.glob(_TARBALLS))])
    return Build(
        variant=name,
        run=as_text(run),
        library=library.path,
        library_sha256=library.sha256,
        install=Contents(
            files={file.path: file.sha256 for file in audit.files},
            links={link.path: link.target for link in audit.links},
        ),
        beside={as_text(path.name): file_digest(path) for path in beside},
    )


def changes_since_audit(build: Build, run: Path, prefix: str) -> Iterator[str]:
    yield from changes_in(run / INSTALL, build.install)
    for tarball in run.glob(_TARBALLS):
        try:
            packed = _packed(tarball, prefix)
        except (OSError, EOFError, tarfile.TarError, zlib.error) as error:
            yield f"{tarball.name} cannot be read ({error})"
        else:
            yield from (f"in {tarball.name}, {each}" for each in _changes(build.install, packed))


def changes_since_approval(build: Build, run: Path) -> Iterator[str]:
    yield from changes_in(run / INSTALL, build.install)
    names = {*build.beside, MEASUREMENT, *(as_text(path.name) for path in run.glob(_TARBALLS))}
    found = {name: digest_of(run / name) for name in names if os.path.lexists(run / name)}
    yield from _differences(build.beside, found)


def changes_in(install: Path, expected: Contents) -> Iterator[str]:
    if not install.is_dir():
        yield f"{as_text(install)} is gone"
        return
    tree = walk(install)
    files = {name: digest_of(path) for name, path in tree.files.items()}
    yield from _changes(expected, Contents(files=files, links=tree.links))
    yield from (f"{name} cannot be read" for name in tree.failures)


def digest_of(path: Path) -> str | None:
    try:
        return file_digest(path) if path.is_file() else None
    except OSError:
        return None


def _changes(expected: Contents, found: Contents) -> Iterator[str]:
    yield from _differences(expected.files, found.files)
    yield from (f"the link {each}" for each in _differences(expected.links, found.links))


def _differences(
    expected: Mapping[str, str | None], found: Mapping[str, str | None]
) -> Iterator[str]:
    for name in sorted({*expected, *found}):
        if name not in found or name not in expected:
            yield f"{name} is {'new' if name in found else 'gone'}"
        elif found[name] is None:
            yield f"{name} cannot be read"
        elif found[name] != expected[name]:
            yield f"{name} has changed"


def _packed(tarball: Path, prefix: str) -> Contents:
    contents = Contents()

    def named(member: str) -> str:
        return as_text(os.path.relpath(PurePosixPath("/", member), prefix))

    with tarfile.open(tarball, "r|gz") as tar:
        for member in tar:
            if member.issym():
                contents.links[named(member.name)] = as_text(member.linkname)
            elif member.islnk():
                contents.files[named(member.name)] = contents.files.get(named(member.linkname))
            elif not member.isdir():
                stream = cast("BufferedReader | None", tar.extractfile(member))
                digest = hashlib.file_digest(stream, "sha256").hexdigest() if stream else None
                contents.files[named(member.name)] = digest
    return contents
