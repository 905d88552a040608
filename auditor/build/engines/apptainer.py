"""Apptainer, which cluster nodes have in Docker's place."""

import os
import platform
import shlex
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from auditor.build import process
from auditor.build.cache import CONTAINERS, cache_directory, cache_entry, scratch_directory
from auditor.build.engines.base import Image, ToolchainOrigin, isolated
from auditor.build.engines.image_engine import ImageEngine, failed_pull, inspect_image, load, save
from auditor.build.host import HostError, user_namespace_fix
from auditor.build.log import BuildLog, PhaseError
from auditor.build.mirrors import NO_MIRRORS
from auditor.build.steps import HOSTS, Command
from auditor.build.toolchains import rootfs
from auditor.build.toolchains.containerfile import apptainer_definition
from auditor.core.files import file_digest, value_digest
from auditor.spec.toolchain import Toolchain

_ISOLATION = shlex.split(
    "--containall --no-eval --no-privs --no-mount hostfs,bind-paths,cwd,home"
    " --net --network none --hostname localhost"
)
_ITS_VARIABLES = ("APPTAINER", "SINGULARITY")
# Sites and users set others, such as APPTAINER_BIND, to let the host in.
_HARMLESS_SETTINGS = ("_CONFIG_FILE", "_CONFIGDIR", "_CACHEDIR", "_TMPDIR", "_NO_HTTPS", "_NOHTTPS")
_FOR_PULLING = ("_USERNAME", "_PASSWORD", "_FILE", "_DOCKER_HOST", "_LIBRARY")
_SET_BY_IT = {"HOME", "LANG", "PROMPT_COMMAND", "PS1", "PWD", "SHLVL", "TERM", "USER_PATH", "_"}
_SIF = "image.sif"


def _program(*arguments: str | Path, keeps_logins: bool = False) -> list[str | Path]:
    harmless = _HARMLESS_SETTINGS + (_FOR_PULLING if keeps_logins else ())
    settings = [name for name in os.environ if name.startswith(_ITS_VARIABLES)]
    unset = [
        f"--unset={name}" for name in settings if "ENV_" in name or not name.endswith(harmless)
    ]
    return ["env", *unset, "apptainer", *arguments]


def _bind(host: Path, inside: str) -> str:
    # The option is a row of CSV.
    source = f"source={host}".replace('"', '""')
    return f'--mount=type=bind,"{source}",destination={inside}'


@dataclass(frozen=True)
class _Container:
    image: Image
    options: Sequence[str]

    def run(self, command: Command, on_line: process.OnLine, deadline: float | None = None) -> int:
        argv = self.argv(command.directory, *isolated(command, self.image.environment))
        # It only passes SIGTERM on, and a compiler has nothing to save.
        return process.run(argv, on_line, deadline, seconds_to_stop=1)

    def collect(self, *paths: str, deadline: float | None = None) -> None:
        """The directories are mounted."""

    def argv(self, directory: str, *command: str) -> list[str | Path]:
        options = (*_ISOLATION, *self.options, f"--pwd={directory}")
        return _program("--silent", "exec", *options, self.image.reference, *command)


class Apptainer(ImageEngine):
    name = "apptainer"
    _version: str | None = None

    def probe(self) -> str:
        if not shutil.which("apptainer"):
            raise HostError(
                "it is not installed, or its module is not loaded",
                "conda install --channel conda-forge apptainer",
            )
        if self._version is None:
            self._run_hosts_true()
            self._version = process.capture_output(_program("--version"))[1].replace("version ", "")
        return self._version

    def _run_hosts_true(self) -> None:
        """In an empty root that borrows the host's programs, so that no image is needed."""
        borrowed = [path for path in Path("/").glob("*") if path.name.startswith(("bin", "lib"))]
        with tempfile.TemporaryDirectory() as empty:
            directories = {str(path): path for path in (Path("/usr"), *borrowed)}
            for inside in (*directories, "/dev", "/etc", "/proc", "/sys", "/tmp", "/var/tmp"):
                Path(empty + inside).mkdir(parents=True)
            container = _Container(Image(empty, "", {}), self._options(directories))
            status, output = process.capture_output(container.argv("/", "true"))
        if status and "cgroup" in output:
            raise HostError(f"it cannot limit CPUs or memory here: {output}")
        if status:
            raise HostError(f"it cannot start a container: {output}", user_namespace_fix())

    def check_toolchain(self, toolchain: Toolchain) -> None:
        super().check_toolchain(toolchain)
        file = toolchain.image_file
        if file and self.options.toolchain_from != "bootstrap" and not file.is_file():
            raise HostError(f"there is no file {file}")

    def definition(self, toolchain: Toolchain) -> str:
        return apptainer_definition(toolchain, self.options.mirrors)

    def holds(self, toolchain: Toolchain, origin: ToolchainOrigin) -> bool:
        if origin == "bootstrap":
            return rootfs.is_cached(toolchain)
        return (cache_directory() / "toolchains" / _key(toolchain)).is_dir()

    def from_root(
        self, toolchain: Toolchain, log: BuildLog, refresh: bool
    ) -> AbstractContextManager[Image]:
        return rootfs.bootstrapped(toolchain, self.options.mirrors, log, refresh)

    @contextmanager
    def from_image(self, toolchain: Toolchain, log: BuildLog, refresh: bool) -> Iterator[Image]:
        def make(directory: Path) -> None:
            save(self._prepare(toolchain, directory, log), directory)

        def is_whole(directory: Path) -> bool:
            lies_elsewhere = load(directory).reference == str(toolchain.image_file)
            return lies_elsewhere or (directory / _SIF).is_file()

        key, told = _key(toolchain), f"{toolchain.name}: {toolchain.image}, for Apptainer"
        with cache_entry(
            "toolchains", key, make, log, renew=refresh, description=told, is_valid=is_whole
        ) as directory:
            sif = directory / _SIF if (directory / _SIF).exists() else toolchain.image_file
            yield replace(load(directory), reference=str(sif))

    def _prepare(self, toolchain: Toolchain, directory: Path, log: BuildLog) -> Image:
        """A SIF file that has every package is used where it lies."""
        if file := toolchain.image_file:
            image = self._inspected(file, f"{file.name} (sha256:{file_digest(file)})", log)
            if set(toolchain.packages) <= image.packages.keys():
                return image
        log.progress.note(f"making {toolchain.name} from {toolchain.image}")
        sif, definition = directory / _SIF, directory / "image.def"
        definition.write_text(self.definition(toolchain), encoding="utf-8")
        # Its own cache would keep the layers too, in a home directory that often has a quota.
        argv = _program("build", "--disable-cache", "--notest", sif, definition, keeps_logins=True)
        try:
            log.run_on_host(*argv)
        except PhaseError as error:
            _, is_pull, reason = error.reason.partition("conveyor failed to get: ")
            raise (failed_pull(log, toolchain, reason) if is_pull else error) from None
        # Apptainer does not tell which image a name led to.
        return self._inspected(sif, f"{toolchain.image} (SIF sha256:{file_digest(sif)})", log)

    def _inspected(self, sif: Path, origin: str, log: BuildLog) -> Image:
        with self.container(Image(str(sif), origin, {}), {}) as container:
            argv = container.argv("/", "/usr/bin/env", "--null")
            lines = log.output(
                "read the image's environment",
                lambda on_line: process.run(argv, on_line, log.deadline),
            )
        settings = (each.partition("=") for each in "\n".join(lines).split("\0"))
        environment = {
            name: value
            for name, _, value in settings
            if name.isidentifier() and not (name in _SET_BY_IT or name.startswith(_ITS_VARIABLES))
        }
        return inspect_image(self, str(sif), origin, environment, log)

    @contextmanager
    def container(self, image: Image, directories: Mapping[str, Path]) -> Iterator[_Container]:
        if Path(image.reference).is_dir():
            rootfs.check_intact(Path(image.reference))
        # Without a work directory, /tmp inside holds 64 MB, which nvcc outgrows.
        with scratch_directory(CONTAINERS, "Apptainer's /tmp") as scratch:
            # Docker's images leave this file to the engine.
            (scratch / "hosts").write_text(HOSTS)
            options = [f"--workdir={scratch}", _bind(scratch / "hosts", "/etc/hosts")]
            yield _Container(image, [*options, *self._options(directories)])

    def _options(self, directories: Mapping[str, Path]) -> list[str]:
        cpus, memory = self.options.cpus, self.options.memory
        options = [_bind(host, inside) for inside, host in directories.items()]
        options += [f"--cpus={cpus}"] if cpus else []
        return options + ([f"--memory={memory}", f"--memory-swap={memory}"] if memory else [])


def _key(toolchain: Toolchain) -> str:
    content: list[object] = [apptainer_definition(toolchain, NO_MIRRORS), platform.machine()]
    if toolchain.image_file:
        status = toolchain.image_file.stat()
        content += [status.st_size, status.st_mtime_ns]
    return f"apptainer-{value_digest(content)[:16]}"
