"""Write and sign the record of an approval, and verify files against it later."""

import json
import os
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from hashlib import sha256
from pathlib import Path

from auditor.core.errors import UsageError
from auditor.core.files import staged_text, value_digest
from auditor.core.locks import writer_lock
from auditor.core.model.base import now
from auditor.core.model.signoff import Approval, ApprovedBuild, Item, Signoff, make_item, verdict_of
from auditor.core.paths import engine_image, real_path
from auditor.core.run_directory import SIGNED_OFF
from auditor.core.units import abbreviated_list, plural
from auditor.core.version import __version__
from auditor.spec.problems import did_you_mean
from auditor.workflows.signoff import artifacts
from auditor.workflows.signoff.cautions import newer_run_notice
from auditor.workflows.signoff.installs import changes_in, changes_in_copy, displaced

_DIGEST, _RECORD = "digest", "Record"
_UNSIGNED = "The record is unsigned: anyone who can write to it could have forged it."
_EDITED = "The record was edited."
_SSH_NAMESPACE = "mpiaudit-signoff"


def with_approval(
    checked: Signoff,
    path: Path,
    by: str,
    comment: str | None,
    attachments: Mapping[Path, str],
    *,
    is_signed: bool,
) -> Signoff:
    """Return the record to save at `path`. Its paths are relative, so it can move with the runs."""
    base = real_path(path).parent
    record = checked.model_copy(deep=True)
    record.approval = Approval(by=by, at=now(), comment=comment, signed=is_signed)
    record.inputs = _relative_to(base, checked.inputs)
    attached = {
        str(real_path(name)): sha256(text.encode()).hexdigest()
        for name, text in attachments.items()
    }
    record.attachments = _relative_to(base, attached)
    for build in record.builds:
        build.inputs = _relative_to(base, build.inputs)
        build.sources = list(_relative_to(base, dict.fromkeys(build.sources, "")))
        build.directory = build.directory and os.path.relpath(build.directory, base)
        if not build.run:
            continue
        if not os.access(build.run, os.W_OK):
            record.notices.append(
                f"{build.run} is read-only, so it is not marked as signed off. Keep the record in "
                "or beside its matrix's directory, where `history prune` finds it."
            )
        build.run = os.path.relpath(build.run, base)
    record.digest = _record_digest(json.loads(record.as_json()))
    return record


def _relative_to(base: Path, digests: Mapping[str, str]) -> dict[str, str]:
    return {
        name if engine_image(name) else os.path.relpath(name, base): digest
        for name, digest in digests.items()
    }


def check_is_free(path: Path) -> None:
    if taken := next(filter(os.path.lexists, (path, signature_of(path))), None):
        raise UsageError(f"{taken} exists, and an approval is never replaced; use another --record")


@contextmanager
def publish_record(record: Signoff, path: Path, key: Path | None) -> Iterator[None]:
    """Write the record only if the block succeeds and no other approval has taken its path."""
    text = record.as_json()
    signature = _sign(text.encode(), key) if key else None
    with writer_lock(path), ExitStack() as files:
        check_is_free(path)
        # The files are renamed into place in reverse order, so the record appears last.
        files.enter_context(staged_text(path, text))
        if signature:
            files.enter_context(staged_text(signature_of(path), signature))
        for run in (real_path(path).parent / build.run for build in record.builds if build.run):
            if os.access(run, os.W_OK):
                files.enter_context(staged_text(run / SIGNED_OFF, f"{record.digest}\n"))
        yield


def _record_digest(stored: dict[str, object]) -> str:
    return value_digest({key: value for key, value in stored.items() if key != _DIGEST})


def verify(
    path: Path,
    allowed_signers: Path | None = None,
    installs: Mapping[str, Path] | None = None,
    *,
    artifacts_only: bool = False,
) -> Signoff:
    """Verify a record with its runs and inputs, or with only the copies in `installs`."""
    content, record, approval = _read_approval(path)
    base, builds = path.resolve().parent, {build.variant: build for build in record.builds}
    is_intact = record.digest == _record_digest(json.loads(content))
    detail = f"Approved by {approval.by} on {approval.at:%Y-%m-%d}." if is_intact else _EDITED
    items = [make_item(_RECORD, "as it was written", "passed" if is_intact else "failed", detail)]
    items += _signature_items(path, content, approval, allowed_signers)
    notices = [] if signature_of(path).is_file() else [_UNSIGNED]
    for name, directory in (installs or {}).items():
        if name not in builds:
            raise UsageError(f"{path} does not approve {name}. {did_you_mean(name, builds)}")
        items.append(_build_item(builds[name], list(changes_in_copy(builds[name], directory))))
    if not installs:
        replaced = displaced(record.builds, base)
        for build in record.builds:
            if not build.run:
                faults = list(changes_in(build, base)) or replaced.get(build.variant, [])
                items.append(_build_item(build, faults))
                continue
            changes = artifacts.changes_since_approval(build, base / build.run)
            items.append(_build_item(build, list(changes)))
            if notice := newer_run_notice(build.variant, real_path(base / build.run)):
                notices.append(notice)
        for name, digest in record.attachments.items():
            is_same = artifacts.digest_if_readable(base / name) == digest
            detail = "" if is_same else "It has changed, or is missing."
            items.append(make_item(_RECORD, name, "passed" if is_same else "failed", detail))
        if not artifacts_only:
            items.append(_inputs_item(record, base))
    notices += (f"At approval: {notice}" for notice in record.notices)
    header = {"tool_version": __version__, "created": now(), "digest": None, "notices": notices}
    return record.model_copy(update=header | {"items": items, "verdict": verdict_of(items)})


def _read_approval(path: Path) -> tuple[bytes, Signoff, Approval]:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    record = Signoff.from_json(content, path, "a sign-off that this mpiaudit reads")
    if record.approval is None or record.digest is None:
        raise UsageError(f"{path} is a report, not an approval; create one with `signoff approve`")
    return content, record, record.approval


def _signature_items(
    path: Path, content: bytes, approval: Approval, allowed: Path | None
) -> list[Item]:
    """Check the signature. Without an `allowed` signers file, any key is accepted."""
    file = signature_of(path)
    if not file.is_file():
        missing = make_item(_RECORD, "signature", "failed", f"There is no {file}.")
        return [missing] if approval.signed or allowed else []
    action = ("verify", "-f", allowed, "-I", approval.by) if allowed else ("check-novalidate",)
    process = _ssh_keygen(content, *action, "-s", file)
    is_valid, detail = process.returncode == 0, _output_text(process)
    if is_valid and not allowed:
        detail += ". The key's owner was not checked; give --allowed-signers."
    elif allowed and not is_valid:
        detail += (
            f" The record must be unchanged, and signed with {approval.by}'s key in {allowed}."
        )
    return [make_item(_RECORD, "signature", "passed" if is_valid else "failed", detail)]


def _build_item(build: ApprovedBuild, changes: list[str]) -> Item:
    detail = abbreviated_list(changes) if changes else plural(len(build.install.files), "file")
    return make_item(build.variant, "as approved", "failed" if changes else "passed", detail)


def _inputs_item(record: Signoff, base: Path) -> Item:
    """A changed input fails. A missing one passes, because the record contains its results."""
    actual = {name: artifacts.digest_if_readable(base / name) for name in record.inputs}
    label = "checklist, waivers and evidence"
    if changed := [name for name, sha in actual.items() if sha not in (None, record.inputs[name])]:
        detail = f"Changed: {abbreviated_list(changed)}. Use --artifacts-only to ignore these."
        return make_item("Inputs", label, "failed", detail)
    missing = [name for name, sha in actual.items() if sha is None]
    detail = f"Not found: {abbreviated_list(missing)}." if missing else ""
    return make_item("Inputs", label, "passed", detail)


def signature_of(record: Path) -> Path:
    return record.with_name(f"{record.name}.sig")


def _sign(content: bytes, key: Path) -> str:
    process = _ssh_keygen(content, "sign", "-q", "-f", key)
    if process.returncode:
        raise UsageError(f"ssh-keygen could not sign with {key}: {_output_text(process)}")
    return process.stdout.decode()


def _ssh_keygen(content: bytes, *arguments: str | Path) -> "subprocess.CompletedProcess[bytes]":
    argv = ["ssh-keygen", "-Y", *arguments, "-n", _SSH_NAMESPACE]
    try:
        return subprocess.run(argv, input=content, capture_output=True, check=False)
    except FileNotFoundError:
        raise UsageError("signatures need ssh-keygen, from OpenSSH 8.2 or later") from None


def _output_text(process: "subprocess.CompletedProcess[bytes]") -> str:
    return " ".join((process.stderr + process.stdout).decode(errors="replace").split())
