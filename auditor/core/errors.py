"""Failures that are shown to the user as a message, with the exit code of each."""


class MpiauditError(Exception):
    exit_code = 2


class UsageError(MpiauditError):
    """Bad usage, spec or path, or nothing to audit."""


class BuildError(MpiauditError):
    """The build, a download or the engine failed."""

    exit_code = 3


class EngineError(BuildError):
    """A daemon refused a call, or is gone."""


class NothingToAuditError(UsageError):
    pass
