"""The bytes that a sign-off is bound to, and whether they are still those."""

import hashlib
import os
import re
import stat
import tarfile
from collections.abc import Iterator, Mapping
from io import BufferedReader
from pathlib import Path, PurePosixPath
from typing import cast

from auditor.core.errors import UsageError
from auditor.core.files import file_digest
from auditor.core.model.audit import Audit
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

_TOP = "."
_OPEN_TO_ALL = stat.S_IROTH | stat.S_IXOTH
UNREADABLE_TARBALL = (OSError, tarfile.TarError, *DECOMPRESSION_ERRORS)
_NAME = re.compile(r".*\.(tar(\.(gz|bz2|xz|zstd?|lz\w*|Z))?|t[gx]z|tbz2?|tzst)")
_CHUNK, _END_BYTES = 1 << 20, 2 * tarfile.BLOCKSIZE


def build_of(name: str, run: Path, audit: Audit) -> ApprovedBuild:
    """Its install's digests are the audit's, so that what is approved is what was judged."""
    library = max(audit.files, key=lambda file: (file.is_core_library, file.is_linked, file.bytes))
    own = (run / each for each in (AUDIT, VARIANT, PROVENANCE, MEASUREMENT))
    # Only what the audit did not record is taken as it is now.
    directories = [_TOP, *sorted(walk(run / INSTALL).directories)]
    modes = _modes(run / INSTALL, [*(file.path for file in audit.files), *directories])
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
        beside={as_text(p.name): file_digest(p) for p in (*own, *tarballs_in(run)) if p.is_file()},
        spec=audit.variant,
        overrides=audit.overrides,
        provenance=audit.provenance,
    )


def _modes(install: Path, names: list[str]) -> dict[str, str]:
    return {name: mode for name in names if (mode := mode_of(install / name))}


def changes_since_audit(build: ApprovedBuild, run: Path, prefix: str) -> Iterator[str]:
    yield from changes_in(run / INSTALL, build.install)
    # The audit records no directory's mode.
    for name, mode in (build.install.modes or {}).items():
        if name not in build.install.files and int(mode, 8) & stat.S_IWOTH:
            yield f"{name} has the mode {mode}, so anyone can write to it"
    yield from _disagreeing_records(build, run)
    for tarball in tarballs_in(run):
        try:
            packed = read_tarball(tarball, prefix)
        except UNREADABLE_TARBALL as error:
            yield f"{tarball.name} cannot be read ({error})"
            continue
        changes = [
            *_changes(build.install, packed, may_be_packed=True),
            *_other_directories(build, packed),
        ]
        yield from (f"in {tarball.name}, {each}" for each in changes)


def _other_directories(build: ApprovedBuild, packed: TreeContents) -> Iterator[str]:
    """tar gives the prefix's parents their modes too, so every user must be able to enter them."""
    for name, mode in (packed.modes or {}).items():
        if name in (build.install.modes or {}) or name in packed.files:
            continue
        if set(name.split("/")) != {".."}:
            yield f"the directory {name} is new"
        elif int(mode, 8) & (stat.S_IRWXO | stat.S_ISUID) != _OPEN_TO_ALL:
            yield f"{name} has the mode {mode}"


def _disagreeing_records(build: ApprovedBuild, run: Path) -> Iterator[str]:
    """A run that mpiaudit built keeps these beside its audit, for people to read and rebuild."""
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
    yield from changes_in(run / INSTALL, build.install)
    tarballs = [as_text(path.name) for path in tarballs_in(run)]
    if build.install.modes is None:
        # Such a record covered no other kind of tarball.
        tarballs = [name for name in tarballs if name.endswith(".tar.gz")]
    names = {*build.beside, MEASUREMENT, *tarballs}
    found = {name: digest_of(run / name) for name in names if os.path.lexists(run / name)}
    yield from _differences(build.beside, found)


def changes_in(
    install: Path, expected: TreeContents, *, may_be_packed: bool = False
) -> Iterator[str]:
    """A copy that was unpacked from a tarball has the tarball's modes."""
    if not install.is_dir():
        yield f"{as_text(install)} is gone"
        return
    tree = walk(install)
    files = {name: digest_of(path) for name, path in tree.files.items()}
    found = TreeContents(
        files=files, links=tree.links, modes=_modes(install, list(expected.modes or ()))
    )
    yield from _changes(expected, found, may_be_packed=may_be_packed)
    yield from (f"{name} cannot be read" for name in tree.failures)
    gone = {*(expected.modes or ())} - {*(found.modes or ()), *expected.files}
    yield from (f"the directory {name} is gone" for name in sorted(gone))


def digest_of(path: Path) -> str | None:
    try:
        return file_digest(path) if path.is_file() else None
    except OSError:
        return None


def _changes(expected: TreeContents, found: TreeContents, *, may_be_packed: bool) -> Iterator[str]:
    yield from _differences(expected.files, found.files)
    yield from (f"the link {each}" for each in _differences(expected.links, found.links))
    for name, mode in (found.modes or {}).items():
        if approved := (expected.modes or {}).get(name):
            # A directory inherits set-group-ID from wherever it is put.
            mask = ~stat.S_ISGID if name not in expected.files else ~0
            # The site makes the prefix, with a group and a mode of its own.
            mask = stat.S_IRWXO if name == _TOP else mask
            allowed = [int(approved, 8), *[packed_mode(int(approved, 8))] * may_be_packed]
            if name not in found.links and all((each ^ int(mode, 8)) & mask for each in allowed):
                yield f"{name} has the mode {mode}, not {approved}"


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


def tarballs_in(run: Path) -> list[Path]:
    return sorted(path for path in run.glob("*.t*") if _NAME.fullmatch(path.name))


def read_tarball(tarball: Path, prefix: str) -> TreeContents:
    """Paths start from the prefix. Raise one of UNREADABLE_TARBALL."""
    with tarball.open("rb") as file:
        check_zstd_is_complete(file)
        stream = decompressed(file)
        with tarfile.open(fileobj=stream, mode="r:") as tar:
            contents = _contents(tar, prefix)
            stream.seek(tar.offset)
        # tarfile stops quietly at a damaged header, and only the last bytes check the whole stream.
        rest = 0
        while chunk := stream.read(_CHUNK):
            rest += len(chunk)
            if chunk.strip(b"\0"):
                raise tarfile.ReadError("it has damaged or hidden members after its last good one")
    if rest < _END_BYTES:
        raise EOFError("it is cut short")
    return contents


def _contents(tar: tarfile.TarFile, prefix: str) -> TreeContents:
    def named(member: str) -> str:
        if ".." in PurePosixPath(member).parts:
            raise tarfile.ReadError(f"the name {as_text(member)} climbs out of its directory")
        return as_text(os.path.relpath(PurePosixPath("/", member), prefix))

    contents, modes = TreeContents(), {}
    for member in tar:
        name = named(member.name)
        if name in contents.files or name in contents.links:
            raise tarfile.ReadError(f"it has {name} twice")
        if member.issym():
            contents.links[name] = as_text(member.linkname)
            continue
        modes[name] = f"{member.mode & 0o7777:04o}"
        if member.islnk():
            contents.files[name] = contents.files.get(named(member.linkname))
        elif not member.isdir():
            stream = cast("BufferedReader | None", tar.extractfile(member))
            digest = hashlib.file_digest(stream, "sha256").hexdigest() if stream else None
            contents.files[name] = digest
    return contents.model_copy(update={"modes": modes})
