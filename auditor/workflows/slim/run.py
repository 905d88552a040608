"""Slim a file or a whole prefix, and publish the copy only if it serves every GPU asked for."""

import os
import re
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

from auditor.core.errors import UsageError
from auditor.core.files import atomic_create, remove_tree
from auditor.core.model.base import now
from auditor.core.model.install import File, main_containers
from auditor.core.model.slim import Slimming
from auditor.core.paths import as_text, real_path
from auditor.core.units import abbreviated_list
from auditor.core.version import __version__
from auditor.formats import ar, elf
from auditor.formats.packages.reader import detect_format
from auditor.inventory.scan import opened
from auditor.inventory.tree import check_exists
from auditor.rules.analysis.gpu import coverage
from auditor.rules.analysis.paths import is_known_plugin
from auditor.spec.gpus import VENDOR_NAMES, backend_of
from auditor.workflows.slim.file import Outcome, copy_unchanged, slim_file
from auditor.workflows.slim.plan import SlimOptions

_CHECKSUM_LIST = re.compile(
    r"(.*/)?([^/]+\.dist-info/RECORD|\.spack/install_manifest\.json|conda-meta/[^/]+\.json)"
    r"|info/paths\.json"
)


def check_paths(source: Path, destination: Path | None) -> None:
    check_exists(source)
    if source.is_file():
        with opened(source) as region:
            if detect_format(region):
                raise UsageError(f"{source} is a package; unpack it, and slim the directory")
            if not elf.is_elf(region) and region.peek(0, 8) not in (ar.MAGIC, ar.THIN_MAGIC):
                raise UsageError(f"{source} is not a library, an object or a static archive")
    if destination and (os.path.lexists(destination) or real_path(destination).exists()):
        raise UsageError(f"{destination} exists; --to takes a new path")
    if destination and real_path(destination).is_relative_to(real_path(source)):
        raise UsageError(f"{destination} is inside {source}, which must not change")


@contextmanager
def staged_slimming(
    source: Path, destination: Path | None, options: SlimOptions, *, is_dry_run: bool = False
) -> Iterator[Slimming]:
    """Yield the result. The copy appears at `destination` when the block succeeds."""
    check_paths(source, destination)
    target = real_path(destination) if destination and not is_dry_run else None
    with atomic_create(target) if target else nullcontext() as scratch:
        copier = _Copier(options)
        if source.is_dir():
            copier.copy_tree(source, scratch)
        else:
            copier.copy_file(real_path(source), as_text(source.name), scratch)
        outcomes = sorted(copier.outcomes, key=lambda outcome: outcome.file.path)
        files = [outcome.file for outcome in outcomes]
        is_refused = source.is_file() and files[0].status == "refused"
        if is_refused:
            problems = [f"{files[0].path} was refused: {files[0].reason}."]
        else:
            problems = list(_unserved_gpus(outcomes, options.keep, is_prefix=source.is_dir()))
        if problems and scratch:
            remove_tree(scratch)
            for file in (file for file in files if file.status == "slimmed"):
                file.sha256_after = None
        yield Slimming(
            tool_version=__version__,
            created=now(),
            verdict="refused" if is_refused else "fail" if problems else "pass",
            source=as_text(source),
            destination=as_text(destination) if destination else None,
            is_dry_run=is_dry_run,
            keep=list(options.keep),
            codec=options.codec,
            problems=problems,
            notices=[] if problems else list(_notices(source, outcomes, options)),
            files=files,
        )


class _Copier:
    def __init__(self, options: SlimOptions) -> None:
        self.options = options
        self.outcomes: list[Outcome] = []
        self._by_inode: dict[tuple[int, int], tuple[Outcome, Path | None]] = {}

    def copy_tree(self, source: Path, copy: Path | None) -> None:
        pending, directories = [Path()], []
        while pending:
            relative = pending.pop()
            old, new = source / relative, copy / relative if copy else None
            mode = stat.S_IFDIR if old == source else old.lstat().st_mode
            if stat.S_ISREG(mode):
                self.copy_file(old, as_text(relative), new)
            elif stat.S_ISDIR(mode):
                pending += (relative / child.name for child in sorted(old.iterdir(), reverse=True))
                if new:
                    new.mkdir(0o700)
                    directories.append((real_path(old), new))
            elif not stat.S_ISLNK(mode):
                raise UsageError(
                    f"{old} is not a file, a directory or a link, so it cannot be copied"
                )
            elif new:
                new.symlink_to(os.readlink(old))  # noqa: PTH115 - Path would normalise the target.
                _copy_metadata(old, new)
        # A directory may be read-only, so it gets its mode after its content.
        for old, new in reversed(directories):
            _copy_metadata(old, new)

    def copy_file(self, source: Path, name: str, copy: Path | None) -> None:
        status = source.stat()
        if earlier := self._by_inode.get(inode := (status.st_dev, status.st_ino)):
            first, first_copy = earlier
            update = {"path": name, "hard_link_to": first.file.path}
            self.outcomes.append(Outcome(first.file.model_copy(update=update)))
            if copy and first_copy:
                copy.hardlink_to(first_copy)
            return
        outcome = slim_file(source, name, copy, self.options)
        self.outcomes.append(outcome)
        self._by_inode[inode] = outcome, copy
        if copy:
            if outcome.file.status != "slimmed":
                copy_unchanged(source, copy, outcome.file.sha256_before)
            _copy_metadata(source, copy)


def _copy_metadata(old: Path, new: Path) -> None:
    """Keep the owner where that is allowed, and the mode, times and extended attributes."""
    status, has_owner = old.lstat(), True
    try:
        os.lchown(new, status.st_uid, status.st_gid)
    except OSError:
        has_owner = False
    shutil.copystat(old, new, follow_symlinks=False)
    if not has_owner and stat.S_ISREG(status.st_mode):
        # Otherwise another user's program would run with this user's rights.
        new.chmod(stat.S_IMODE(status.st_mode) & ~(stat.S_ISUID | stat.S_ISGID))


def _unserved_gpus(
    outcomes: Sequence[Outcome], gpus: Sequence[str], *, is_prefix: bool
) -> Iterator[str]:
    files = [outcome.result for outcome in outcomes if outcome.result]
    originals = {outcome.file.path: outcome.original for outcome in outcomes}
    for gpu in gpus:
        backend = str(backend_of(gpu))
        relevant = [file for file in files if main_containers(file, backend)]
        lacking = [file for file in relevant if not coverage(file, gpu).runs]
        # A plugin may be meant for a few GPUs only, as UCC's for NVLink SHARP is.
        if is_prefix and len(lacking) < len(relevant):
            lacking = [file for file in lacking if not is_known_plugin(file)]
        yield from (_explain_unserved(originals[file.path] or file, gpu) for file in lacking)
        if not relevant:
            vendor = VENDOR_NAMES[backend]
            yield f"{gpu} would not be served: no readable library or object has {vendor} code."


def _explain_unserved(file: File, gpu: str) -> str:
    covered = coverage(file, gpu)
    share = f"code for it in only {covered.served:,} of its {covered.containers:,} containers"
    groups = main_containers(file, backend_of(gpu))
    present = ", ".join(dict.fromkeys(target.arch for group in groups for target in group.targets))
    content = share if covered.served else f"code only for {present}"
    return f"{gpu} would not be served: {file.path} has {content}."


def _notices(source: Path, outcomes: Sequence[Outcome], options: SlimOptions) -> Iterator[str]:
    for file in (outcome.result for outcome in outcomes if outcome.result):
        for gpu in (gpu for gpu in options.keep if main_containers(file, backend_of(gpu))):
            if (covered := coverage(file, gpu)).lacking or not covered.runs:
                share = f"{covered.served:,} of its {covered.containers:,} containers"
                yield f"Like the original, {file.path} has code for {gpu} in only {share}."
    unread = [o.file.path for o in outcomes if o.file.status == "refused" and not o.result]
    if unread and options.keep:
        yield f"Which GPUs {abbreviated_list(unread)} would serve could not be checked."
    if not any(outcome.file.status == "slimmed" for outcome in outcomes):
        return
    if options.codec == "zstd":
        yield "zstd needs NVIDIA's driver 550 (CUDA 12.4) or later."
    if source.is_dir():
        yield (
            "Absolute run paths, links and wrappers in the copy still lead to the original prefix, "
            "so deploy the copy in its place."
        )
    paths = (outcome.file.path for outcome in outcomes)
    if stale := list(filter(_CHECKSUM_LIST.fullmatch, paths)):
        yield f"The checksums in {abbreviated_list(stale)} are those of the original files."
