"""Record the files that a sign-off covers, and detect later changes to them."""

import hashlib
import os
import re
import stat
import tarfile
from collections.abc import Collection, Iterator, Mapping
from io import BufferedReader
from pathlib import Path, PurePosixPath
from typing import cast

from auditor.core.errors import UsageError
from auditor.core.files import file_digest
from auditor.core.model.audit import Audit
from auditor.core.model.install import File
from auditor.core.model.provenance import Provenance
from auditor.core.model.signoff import ApprovedBuild, TreeContents
from auditor.core.paths import as_text
from auditor.core.run_directory import AUDIT, INSTALL, MEASUREMENT, PROVENANCE, VARIANT
from auditor.formats.compression import DECOMPRESSION_ERRORS, check_zstd_is_complete, decompressed
from auditor.inventory.tree import mode_of, walk
from auditor.spec.layers import read_file
from auditor.spec.validation import validate
from auditor.spec.variant import Variant
from auditor.workflows.run import packed_mode

_PREFIX_DIR = "."
_OPEN_TO_ALL = stat.S_IROTH | stat.S_IXOTH
_TARBALL_ERRORS = (OSError, tarfile.TarError, *DECOMPRESSION_ERRORS)
_TARBALL_NAME = re.compile(r".*\.(tar(\.(gz|bz2|xz|zstd?|lz\w*|Z))?|t[gx]z|tbz2?|tzst)")
_CHUNK, _END_BYTES = 1 << 20, 2 * tarfile.BLOCKSIZE


def main_library(audit: Audit) -> File:
    return max(audit.files, key=lambda file: (file.is_core_library, file.is_linked, file.bytes))


def describe_build(name: str, run: Path, audit: Audit) -> ApprovedBuild:
    """Take digests from the audit, so that the approved files are the ones that were checked."""
    library = main_library(audit)
    extras = [*(run / name for name in (AUDIT, VARIANT, PROVENANCE, MEASUREMENT)), *_tarballs(run)]
    # A mode is read from the disk only if the audit did not record it.
    directories = [_PREFIX_DIR, *sorted(walk(run / INSTALL).directories)]
    modes = read_modes(run / INSTALL, [*(file.path for file in audit.files), *directories])
    modes |= {file.path: file.mode for file in audit.files if file.mode}
    return ApprovedBuild(
        variant=name,
        run=as_text(run),
        library=library.path,
        library_sha256=library.sha256,
        install=TreeContents(
            files={file.path: file.sha256 for file in audit.files},
            links={link.path: link.target for link in audit.links},
            modes=modes,
        ),
        beside={as_text(path.name): file_digest(path) for path in extras if path.is_file()},
        spec=audit.variant,
        overrides=audit.overrides,
        provenance=audit.provenance,
    )


def read_modes(install: Path, names: list[str]) -> dict[str, str]:
    return {name: mode for name in names if (mode := mode_of(install / name))}


def changes_since_audit(build: ApprovedBuild, run: Path, prefix: str) -> Iterator[str]:
    yield from changes_in_install(run / INSTALL, build.install)
    yield from world_writable_directories(build)
    yield from _check_run_records(build, run)
    for tarball in _tarballs(run):
        try:
            packed = _read_tarball(tarball, prefix)
        except _TARBALL_ERRORS as error:
            yield f"{tarball.name} cannot be read ({error})"
            continue
        changes = _compare_trees(build.install, packed, may_be_packed=True)
        for change in (*changes, *_check_extra_directories(build, packed)):
            yield f"in {tarball.name}, {change}"


def world_writable_directories(build: ApprovedBuild) -> Iterator[str]:
    """The audit does not record the modes of directories, so they are checked here."""
    for name, mode in (build.install.modes or {}).items():
        if name not in build.install.files and int(mode, 8) & stat.S_IWOTH:
            yield f"{name} has the mode {mode}, so anyone can write to it"


def _check_extra_directories(build: ApprovedBuild, packed: TreeContents) -> Iterator[str]:
    """Allow only the prefix's parents. tar applies their modes, which must let everyone enter."""
    for name, mode in (packed.modes or {}).items():
        if name in (build.install.modes or {}) or name in packed.files:
            continue
        if set(name.split("/")) != {".."}:
            yield f"the directory {name} is new"
        elif int(mode, 8) & (stat.S_IRWXO | stat.S_ISUID) != _OPEN_TO_ALL:
            yield f"{name} has the mode {mode}"


def _check_run_records(build: ApprovedBuild, run: Path) -> Iterator[str]:
    """Compare the audit with the variant and provenance files, from which people may rebuild."""
    if not build.provenance:
        return
    try:
        variant = validate(read_file(run / VARIANT), Variant)
        provenance = Provenance.model_validate_json((run / PROVENANCE).read_bytes())
    except (OSError, ValueError, UsageError):
        yield f"{VARIANT} or {PROVENANCE} cannot be read"
        return
    if variant.as_data() != Variant.model_validate(build.spec).as_data():
        yield f"{VARIANT} is not the one that was audited"
    if provenance != build.provenance:
        yield f"{PROVENANCE} is not the one that was audited"


def changes_since_approval(build: ApprovedBuild, run: Path) -> Iterator[str]:
    yield from changes_in_install(run / INSTALL, build.install)
    tarballs = [as_text(path.name) for path in _tarballs(run)]
    if build.install.modes is None:
        # An older record, without modes, covered only .tar.gz files.
        tarballs = [name for name in tarballs if name.endswith(".tar.gz")]
    names = {*build.beside, MEASUREMENT, *tarballs}
    actual = {name: digest_if_readable(run / name) for name in names if os.path.lexists(run / name)}
    yield from _compare_entries(build.beside, actual)


def changes_in_install(
    install: Path,
    expected: TreeContents,
    *,
    may_be_packed: bool = False,
    skip: Collection[str] = (),
) -> Iterator[str]:
    """With `may_be_packed`, also accept the modes that a copy unpacked from the tarball has."""
    if not install.is_dir():
        yield f"{as_text(install)} is missing"
        return
    tree = walk(install, skip)
    files = {name: digest_if_readable(path) for name, path in tree.files.items()}
    modes = read_modes(install, list(expected.modes or ()))
    actual = TreeContents(files=files, links=tree.links, modes=modes)
    yield from _compare_trees(expected, actual, may_be_packed=may_be_packed)
    yield from (f"{name} cannot be read" for name in tree.failures)
    missing = {*(expected.modes or ())} - {*modes, *expected.files}
    yield from (f"the directory {name} is missing" for name in sorted(missing))


def digest_if_readable(path: Path) -> str | None:
    try:
        return file_digest(path) if path.is_file() else None
    except OSError:
        return None


def _compare_trees(
    expected: TreeContents, actual: TreeContents, *, may_be_packed: bool
) -> Iterator[str]:
    yield from _compare_entries(expected.files, actual.files)
    yield from (f"the link {change}" for change in _compare_entries(expected.links, actual.links))
    for name, mode in (actual.modes or {}).items():
        approved = (expected.modes or {}).get(name)
        if not approved or name in actual.links:
            continue
        if name == _PREFIX_DIR:
            # The site creates the prefix, and chooses its owner's and group's permissions.
            mask = stat.S_IRWXO
        else:
            # A directory inherits set-group-ID from the directory that it is put in.
            mask = ~0 if name in expected.files else ~stat.S_ISGID
        allowed = [int(approved, 8)]
        if may_be_packed:
            allowed.append(packed_mode(int(approved, 8)))
        if int(mode, 8) & mask not in (bits & mask for bits in allowed):
            yield f"{name} has the mode {mode}, not {approved}"


def _compare_entries(
    expected: Mapping[str, str | None], actual: Mapping[str, str | None]
) -> Iterator[str]:
    for name in sorted({*expected, *actual}):
        if name not in actual or name not in expected:
            yield f"{name} is {'new' if name in actual else 'missing'}"
        elif actual[name] is None:
            yield f"{name} cannot be read"
        elif actual[name] != expected[name]:
            yield f"{name} has changed"


def _tarballs(run: Path) -> list[Path]:
    return sorted(path for path in run.glob("*.t*") if _TARBALL_NAME.fullmatch(path.name))


def _read_tarball(tarball: Path, prefix: str) -> TreeContents:
    """Return the contents, with paths relative to the prefix, or raise one of _TARBALL_ERRORS."""
    with tarball.open("rb") as file:
        check_zstd_is_complete(file)
        stream = decompressed(file)
        with tarfile.open(fileobj=stream, mode="r:") as tar:
            contents = _read_members(tar, prefix)
            stream.seek(tar.offset)
        # tarfile stops silently at a damaged header, and the stream's checksum is at its very end.
        trailing_bytes = 0
        while chunk := stream.read(_CHUNK):
            trailing_bytes += len(chunk)
            if chunk.strip(b"\0"):
                raise tarfile.ReadError("it has damaged or hidden members after its last good one")
    if trailing_bytes < _END_BYTES:
        raise EOFError("it is truncated")
    return contents


def _read_members(tar: tarfile.TarFile, prefix: str) -> TreeContents:
    def relative_name(member: str) -> str:
        if ".." in PurePosixPath(member).parts:
            raise tarfile.ReadError(f"the member name {as_text(member)} contains `..`")
        return as_text(os.path.relpath(PurePosixPath("/", member), prefix))

    contents, modes = TreeContents(), {}
    for member in tar:
        name = relative_name(member.name)
        if name in contents.files or name in contents.links:
            raise tarfile.ReadError(f"it contains {name} twice")
        if member.issym():
            contents.links[name] = as_text(member.linkname)
            continue
        modes[name] = f"{member.mode & 0o7777:04o}"
        if member.islnk():
            contents.files[name] = contents.files.get(relative_name(member.linkname))
        elif not member.isdir():
            stream = cast("BufferedReader | None", tar.extractfile(member))
            digest = hashlib.file_digest(stream, "sha256").hexdigest() if stream else None
            contents.files[name] = digest
    return contents.model_copy(update={"modes": modes})
