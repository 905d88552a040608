"""Slim one file: write its smaller copy, verify it, and describe the change."""

import os
import re
import shutil
import struct
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from auditor.core.errors import UsageError
from auditor.core.files import digest_in_background, file_digest
from auditor.core.model.gpu import arch_order
from auditor.core.model.install import File
from auditor.core.model.slim import ArchitectureChange, SlimmedFile
from auditor.core.units import abbreviated_list, format_size
from auditor.formats.layout import RefusalError, Spool
from auditor.formats.region import FormatError
from auditor.inventory.scan import opened
from auditor.rules.analysis.gpu import coverage, gpu_models
from auditor.workflows.slim.plan import FilePlan, SlimOptions

_VENDOR_LIBRARIES = {
    "NVIDIA": r"cublas|cudadevrt|cudnn|cufft|cufile|cupti|curand|cusolver|cusparse|cutensor|"
    r"custatevec|cudss|nccl|npp|nvcomp|nvinfer|nvjpeg|nvshmem|nvblas|sharp|hcoll",
    "AMD": r"roc[a-z]+[._-]|hip[a-z]+[._-]|rccl|MIOpen",
    "HPE": r"mpi_gtl_",
    "Intel": r"ccl[._-]|mkl_",
}


@dataclass(frozen=True)
class Outcome:
    file: SlimmedFile
    original: File | None = None
    result: File | None = None
    """The GPU code of the file and of its copy, if it has any that could be read."""


def slim_file(source: Path, name: str, copy: Path | None, options: SlimOptions) -> Outcome:
    """Write `copy` only if the file is slimmed. With None, find the size that it would have."""
    state = _change_marker(source)
    with (
        digest_in_background(source) as digest,
        opened(source) as region,
        tempfile.TemporaryFile(dir=copy.parent) if copy else Path(os.devnull).open("wb") as spool,
    ):
        plan = before = None
        fields: dict[str, Any] = {"status": "unchanged", "reason": "it has no GPU section"}
        try:
            if (plan := FilePlan.read(region)).units:
                before = plan.facts(name, is_slimmed=False)
                _require_no_checksum_file(source)
                plan.repack(options, Spool(spool.fileno()))
                fields = _write(plan, copy, options, digest)
        except (RefusalError, FormatError, struct.error) as error:
            cause = "a header has an impossible value: " if isinstance(error, struct.error) else ""
            fields = {"status": "refused", "reason": f"{cause}{error}"}
            if copy:
                copy.unlink(missing_ok=True)
        unchanged = {"bytes_after": region.size, "sha256_after": digest()}
        file = SlimmedFile(
            path=name, bytes_before=region.size, sha256_before=digest(), **unchanged | fields
        )
    if _change_marker(source) != state:
        raise UsageError(f"{source} changed while it was read")
    if not plan or not before:
        return Outcome(file)
    is_slimmed = file.status == "slimmed"
    after = plan.facts(name, is_slimmed=True) if is_slimmed else before
    file.architectures = _architecture_changes(
        before, plan.saved_bytes() if is_slimmed else Counter()
    )
    for arch, model in gpu_models(before).items():
        if (covered := coverage(before, arch)).runs:
            is_kept = coverage(after, arch).served == covered.served
            (file.gpus_kept if is_kept else file.gpus_lost).append(model)
    if is_slimmed:
        file.notices = list(_notices(plan, before))
    return Outcome(file, before, after)


def _change_marker(path: Path) -> tuple[int, int, int]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def _require_no_checksum_file(source: Path) -> None:
    for name in (f".{source.name}.hmac", f"{source.name}.hmac"):
        if os.path.lexists(source.with_name(name)):
            raise RefusalError(f"it may check its own bytes against {name}")


def _write(
    plan: FilePlan, copy: Path | None, options: SlimOptions, digest: Callable[[], str]
) -> dict[str, Any]:
    if not (layout := plan.lay_out(options, digest())):
        causes = "".join(f"; GPU code stays because {reason}" for reason in plan.frozen_bytes())
        return {"status": "unchanged", "reason": f"it would not be smaller{causes}"}
    fields = {"status": "slimmed", "bytes_after": layout.size, "sha256_after": None}
    if copy:
        with open(copy, "xb", buffering=0, opener=_open_private) as stream:
            layout.write(stream.fileno())
        with digest_in_background(copy) as new_digest, opened(copy) as written:
            plan.verify(written)
            fields["sha256_after"] = new_digest()
    return fields


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def copy_unchanged(source: Path, copy: Path, digest: str) -> None:
    with source.open("rb") as old, open(copy, "xb", opener=_open_private) as new:
        shutil.copyfileobj(old, new)
    if file_digest(copy) != digest:
        raise UsageError(f"{source} changed while it was read")


def _architecture_changes(before: File, saved: Counter[str]) -> list[ArchitectureChange]:
    old: Counter[str] = Counter()
    for target in (target for group in before.gpu_containers for target in group.targets):
        old[target.arch] += target.bytes
    return [
        ArchitectureChange(arch=arch, bytes_before=old[arch], bytes_after=old[arch] - saved[arch])
        for arch in sorted(old, key=arch_order)
    ]


def _notices(plan: FilePlan, file: File) -> Iterator[str]:
    for reason, size in plan.frozen_bytes().items():
        yield f"{format_size(size)} of GPU code stays as it is, because {reason}."
    if sections := plan.foreign_sections():
        yield f"The GPU code in {abbreviated_list(sections)} stays as it is."
    for vendor, pattern in _VENDOR_LIBRARIES.items():
        if any(re.match(f"lib({pattern})", name) for name in (file.name, file.soname or "")):
            yield f"This is a vendor's library ({vendor}). Its licence may forbid changing it."
