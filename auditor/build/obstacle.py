"""Why something does not work on this machine, and the command that mends it."""

import shutil

from auditor.errors import BuildError

_INSTALLERS = {"apt-get": "install", "dnf": "install", "zypper": "install", "pacman": "-S"}
_OUTSIDE_DEBIAN = {"docker.io": "docker", "uidmap": "shadow-utils", "xz-utils": "xz"}


class Obstacle(BuildError):
    def __init__(self, reason: str, mend: str | None = None) -> None:
        super().__init__(f"{reason.rstrip('.')}. Run: {mend}" if mend else reason)
        self.reason = reason
        self.mend = mend


def installing(*debian_packages: str) -> str:
    manager = next(filter(shutil.which, _INSTALLERS), "apt-get")
    renamed = {} if manager == "apt-get" else _OUTSIDE_DEBIAN
    names = " ".join(renamed.get(name, name) for name in debian_packages)
    return f"sudo {manager} {_INSTALLERS[manager]} {names}"
