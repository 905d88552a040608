"""Signatures, which are all ssh-keygen's work."""

import subprocess
from pathlib import Path

from auditor.errors import UsageError

NAMESPACE = "mpiaudit-signoff"


def signature_of(record: Path) -> Path:
    return record.with_name(f"{record.name}.sig")


def sign(content: bytes, key: Path) -> str:
    done = _ssh_keygen(content, "sign", "-q", "-f", key)
    if done.returncode:
        raise UsageError(f"ssh-keygen could not sign with {key}: {_said(done)}")
    return done.stdout.decode()


def check(content: bytes, signature: Path, signer: str, allowed: Path | None) -> tuple[bool, str]:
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
