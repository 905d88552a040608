"""Write an approval down, and later hold the files against it."""

import json
import os
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from auditor.core.errors import UsageError
from auditor.core.files import staged_text, value_digest
from auditor.core.locks import writer_lock
from auditor.core.model.base import now
from auditor.core.model.signoff import Approval, ApprovedBuild, Item, Signoff, make_item, verdict_of
from auditor.core.paths import real_path
from auditor.core.run_directory import SIGNED_OFF
from auditor.core.units import abbreviated_list, plural
from auditor.core.version import __version__
from auditor.spec.problems import did_you_mean
from auditor.workflows.signoff import artifacts
from auditor.workflows.signoff.cautions import newer_run

_DIGEST, _RECORD = "digest", "Record"
_UNSIGNED = "The record is unsigned: anyone who can write to it could have forged it."
NAMESPACE = "mpiaudit-signoff"


def with_approval(
    checked: Signoff, path: Path, by: str, comment: str | None, *, is_signed: bool
) -> Signoff:
    """The record for `path`. Its paths start from there, so that it can move with the runs."""
    home = real_path(path).parent
    record = checked.model_copy(deep=True)
    record.approval = Approval(by=by, at=now(), comment=comment, signed=is_signed)
    record.inputs = {os.path.relpath(name, home): sha for name, sha in checked.inputs.items()}
    for build in record.builds:
        if not os.access(build.run, os.W_OK):
            record.notices.append(
                f"{build.run} is read-only, so it is not marked as signed off. Keep the record in "
                "or beside its matrix's directory, where `history prune` finds it."
            )
        build.run = os.path.relpath(build.run, home)
    record.digest = _digest_of(json.loads(record.as_json()))
    return record


def check_is_free(path: Path) -> None:
    if taken := next(filter(os.path.lexists, (path, signature_of(path))), None):
        raise UsageError(
            f"{taken} exists, and an approval is never replaced; name another --record"
        )


@contextmanager
def publish_record(record: Signoff, path: Path, key: Path | None) -> Iterator[None]:
    """The approval stands only if the block finishes, and no other has taken its name."""
    text = record.as_json()
    signed = sign(text.encode(), key) if key else None
    with writer_lock(path), ExitStack() as files:
        check_is_free(path)
        # They get their names in the reverse order, so the record is last.
        files.enter_context(staged_text(path, text))
        if signed:
            files.enter_context(staged_text(signature_of(path), signed))
        for run in (real_path(path).parent / build.run for build in record.builds):
            if os.access(run, os.W_OK):
                files.enter_context(staged_text(run / SIGNED_OFF, f"{record.digest}\n"))
        yield


def _digest_of(stored: dict[str, object]) -> str:
    return value_digest({key: value for key, value in stored.items() if key != _DIGEST})


def verify(
    path: Path,
    allowed_signers: Path | None = None,
    installs: Mapping[str, Path] | None = None,
    *,
    artifacts_only: bool = False,
) -> Signoff:
    """With `installs`, those copies are held against it, and nothing else."""
    content, record, approval = _read(path)
    home, builds = path.resolve().parent, {build.variant: build for build in record.builds}
    is_whole = record.digest == _digest_of(json.loads(content))
    told = f"Approved by {approval.by} on {approval.at:%Y-%m-%d}." if is_whole else "It was edited."
    items = [make_item(_RECORD, "as it was written", "passed" if is_whole else "failed", told)]
    items += _signature(path, content, approval, allowed_signers)
    for name, directory in (installs or {}).items():
        if name not in builds:
            raise UsageError(f"{path} approves no {name}. {did_you_mean(name, builds)}")
        changes = artifacts.changes_in(directory, builds[name].install, may_be_packed=True)
        items.append(_as_approved(builds[name], changes))
    if not installs:
        for build in record.builds:
            changes = artifacts.changes_since_approval(build, home / build.run)
            items.append(_as_approved(build, changes))
        items += [] if artifacts_only else [_inputs(record, home)]
    notices = [] if signature_of(path).is_file() else [_UNSIGNED]
    if not installs:
        newer = (newer_run(each.variant, real_path(home / each.run)) for each in record.builds)
        notices += filter(None, newer)
    notices += (f"At approval: {notice}" for notice in record.notices)
    made = {"tool_version": __version__, "created": now(), "digest": None, "notices": notices}
    return record.model_copy(update=made | {"items": items, "verdict": verdict_of(items)})


def _read(path: Path) -> tuple[bytes, Signoff, Approval]:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    record = Signoff.from_json(content, path, "a sign-off that this mpiaudit reads")
    if record.approval is None or record.digest is None:
        raise UsageError(f"{path} is a report, and no approval; `signoff approve` writes those")
    return content, record, record.approval


def _signature(path: Path, content: bytes, approval: Approval, allowed: Path | None) -> list[Item]:
    file = signature_of(path)
    if not file.is_file():
        is_needed = approval.signed or allowed
        return (
            [make_item(_RECORD, "signature", "failed", f"There is no {file}.")] if is_needed else []
        )
    is_good, told = check_signature(content, file, approval.by, allowed)
    if is_good and not allowed:
        told += ". Whose key that is was not checked; give --allowed-signers."
    elif allowed and not is_good:
        told += f" It must be whole, and by a key that {allowed} has for {approval.by}."
    return [make_item(_RECORD, "signature", "passed" if is_good else "failed", told)]


def _as_approved(build: ApprovedBuild, changes: Iterator[str]) -> Item:
    if found := list(changes):
        return make_item(build.variant, "as approved", "failed", abbreviated_list(found))
    return make_item(
        build.variant, "as approved", "passed", plural(len(build.install.files), "file")
    )


def _inputs(record: Signoff, home: Path) -> Item:
    """The record holds what they led to, so they need not travel with it."""
    found = {name: artifacts.digest_of(home / name) for name in record.inputs}
    label = "checklist, waivers and evidence"
    if changed := [name for name, sha in found.items() if sha not in (None, record.inputs[name])]:
        told = f"Changed: {abbreviated_list(changed)}. --artifacts-only leaves these out."
        return make_item("Inputs", label, "failed", told)
    absent = [name for name, sha in found.items() if sha is None]
    return make_item(
        "Inputs", label, "passed", f"Not here: {abbreviated_list(absent)}." if absent else ""
    )


def signature_of(record: Path) -> Path:
    return record.with_name(f"{record.name}.sig")


def sign(content: bytes, key: Path) -> str:
    done = _ssh_keygen(content, "sign", "-q", "-f", key)
    if done.returncode:
        raise UsageError(f"ssh-keygen could not sign with {key}: {_said(done)}")
    return done.stdout.decode()


def check_signature(
    content: bytes, signature: Path, signer: str, allowed: Path | None
) -> tuple[bool, str]:
    """Whether it is good, and in ssh-keygen's words. Without `allowed`, any key will do."""
    action = ("verify", "-f", allowed, "-I", signer) if allowed else ("check-novalidate",)
    done = _ssh_keygen(content, *action, "-s", signature)
    return not done.returncode, _said(done)


def _ssh_keygen(content: bytes, *arguments: str | Path) -> "subprocess.CompletedProcess[bytes]":
    argv = ["ssh-keygen", "-Y", *arguments, "-n", NAMESPACE]
    try:
        return subprocess.run(argv, input=content, capture_output=True, check=False)
    except FileNotFoundError:
        raise UsageError("signatures need ssh-keygen, from OpenSSH 8.2 or later") from None


def _said(done: "subprocess.CompletedProcess[bytes]") -> str:
    return " ".join((done.stderr + done.stdout).decode(errors="replace").split())
