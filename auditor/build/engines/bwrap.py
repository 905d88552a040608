"""Bubblewrap over a bootstrapped root: no daemon and no registry."""

import json
import platform
import shlex
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from auditor.build import debian, process
from auditor.build.cache import cached
from auditor.build.engines.base import BASE_ENVIRONMENT, Image
from auditor.build.log import BuildLog, PhaseError
from auditor.build.steps import Command
from auditor.files import value_digest
from auditor.spec.toolchain import Toolchain

_PROGRAMS = {"bwrap": "bubblewrap", "mmdebstrap": "mmdebstrap"}
_ISOLATION = shlex.split(
    "--unshare-all --hostname localhost --cap-drop ALL --die-with-parent --new-session"
)
# UCX and hwloc read the machine's layout from /sys.
_KERNEL_FOLDERS = shlex.split("--dev /dev --proc /proc --ro-bind-try /sys /sys --tmpfs /tmp")
_LIST_PACKAGES = Command(("dpkg-query", "--show", "--showformat=${Package} ${Version}\n"))


@dataclass(frozen=True)
class Sandbox:
    root: Path
    folders: Mapping[str, Path]

    def run(self, command: Command, on_line: process.OnLine, deadline: float | None = None) -> int:
        argv = ["bwrap", *_ISOLATION, *self._read_only(PurePosixPath("/")), *_KERNEL_FOLDERS]
        for inside, host in self.folders.items():
            argv += ["--bind", str(host), inside]
        settings = [
            f"{name}={value}" for name, value in {**BASE_ENVIRONMENT, **command.env}.items()
        ]
        argv += ["--remount-ro", "/", "--chdir", command.folder, "/usr/bin/env", "-i", *settings]
        return process.run([*argv, *command.argv], on_line, deadline)

    def _read_only(self, folder: PurePosixPath) -> Iterator[str]:
        """Bind the root piece by piece, since no mount point can be made in a read-only bind."""
        for host in sorted((self.root / folder.relative_to("/")).iterdir()):
            inside = folder / host.name
            if host.is_symlink():
                yield from ("--symlink", str(host.readlink()), str(inside))
            elif any(inside in PurePosixPath(mount).parents for mount in self.folders):
                yield from self._read_only(inside)
            else:
                yield from ("--ro-bind", str(host), str(inside))


class Bubblewrap:
    name = "bwrap"

    def obstacle(self, toolchain: Toolchain) -> str | None:
        if toolchain.bootstrap is None:
            return (
                f"{toolchain.name} exists only as the image {toolchain.image}, which it cannot pull"
            )
        if missing := [package for name, package in _PROGRAMS.items() if not shutil.which(name)]:
            return f"it is not installed. Run: sudo apt-get install {' '.join(missing)}"
        output: list[str] = []
        if process.run(["bwrap", *_ISOLATION, "--ro-bind", "/", "/", "true"], output.append):
            return f"it needs user namespaces, and says: {' '.join(output)}"
        return None

    def describe(self, toolchain: Toolchain) -> str:
        if toolchain.bootstrap is None:
            return f"# {self.name} cannot run this toolchain: {self.obstacle(toolchain)}"
        command = debian.bootstrap_command(toolchain.bootstrap, toolchain.packages, "root.tar")
        return shlex.join(command)

    @contextmanager
    def image(
        self, toolchain: Toolchain, log: BuildLog, *, refresh: bool = False
    ) -> Iterator[Image]:
        bootstrap = toolchain.bootstrap
        assert bootstrap is not None

        def make(folder: Path) -> None:
            log.progress.note(f"bootstrapping {toolchain.name}, which takes minutes the first time")
            debian.bootstrap_root(bootstrap, toolchain.packages, folder / "root", log)
            lines: list[str] = []
            if Sandbox(folder / "root", {}).run(_LIST_PACKAGES, lines.append):
                raise PhaseError(log.phase, f"the new root does not run: {' '.join(lines)}")
            packages = dict(line.split() for line in lines)
            (folder / "packages.json").write_text(json.dumps(packages, indent=1))

        # A cluster's home folders are shared by nodes of several architectures.
        content = [bootstrap.model_dump(), sorted(set(toolchain.packages)), platform.machine()]
        key = f"{bootstrap.suite}-{value_digest(content)[:16]}"
        with cached("toolchains", key, make, log, renew=refresh) as folder:
            packages = json.loads((folder / "packages.json").read_text())
            yield Image(str(folder / "root"), f"Debian {bootstrap.suite}, bootstrapped", packages)

    @contextmanager
    def container(self, image: Image, folders: Mapping[str, Path]) -> Iterator[Sandbox]:
        yield Sandbox(Path(image.reference), folders)
