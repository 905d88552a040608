"""What answers at an address, and what it can do."""

from dataclasses import dataclass, replace
from typing import Literal

from auditor.build.engines.docker.daemon import Client, Daemon

_SECONDS_TO_ANSWER = 20


@dataclass(frozen=True)
class Server:
    daemon: Daemon
    product: Literal["Docker", "Podman"]
    version: str
    cores: int
    is_rootless: bool
    limits_cpus: bool
    limits_memory: bool

    def __str__(self) -> str:
        rootless = ", rootless," if self.is_rootless else ""
        return f"{self.product} {self.version}{rootless} at {self.daemon.address}"


def greet(daemon: Daemon) -> Server:
    def ask(client: Client) -> Server:
        version, info = client.version(), client.info()
        is_podman = any("Podman" in part["Name"] for part in version.get("Components") or [])
        is_rootless = bool(info.get("Rootless")) or "rootless" in str(info.get("SecurityOptions"))
        # There Podman claims the limits, and then ignores them.
        has_cgroups = not (is_rootless and info.get("CgroupVersion") != "2")
        return Server(
            replace(daemon, api_version=client.api_version),
            "Podman" if is_podman else "Docker",
            version["Version"],
            info["NCPU"],
            is_rootless,
            limits_cpus=has_cgroups and bool(info.get("CpuCfsQuota") or is_podman),
            limits_memory=has_cgroups and bool(info.get("MemoryLimit") or is_podman),
        )

    return daemon.ask(ask, _SECONDS_TO_ANSWER)
