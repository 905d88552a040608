"""Failures that are shown to the user as a message, with the exit code of each."""

from typing import Literal

TransientCause = Literal["disk-full", "download"]
"""A cause of failure that may go away on a retry."""


class MpiauditError(Exception):
    exit_code = 2
    transient: TransientCause | None = None


class UsageError(MpiauditError):
    """An option, spec or path is invalid, or there is nothing to audit."""


class BuildError(MpiauditError):
    """The build, a download or the engine failed."""

    exit_code = 3

    def __init__(self, message: str, transient: TransientCause | None = None) -> None:
        super().__init__(message)
        self.transient = transient


class EngineError(BuildError):
    """A container daemon refused a request or cannot be reached."""


class NothingToAuditError(UsageError):
    pass
