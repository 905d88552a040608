"""The Apptainer engine, which cluster nodes usually have instead of Docker."""

import os
import platform
import shlex
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from auditor.build import process
from auditor.build.cache import CONTAINERS, cache_directory, cache_entry, scratch_directory
from auditor.build.engines.base import ToolchainOrigin, isolated_argv
from auditor.build.engines.image_engine import ImageEngine, inspect_image, pull_error
from auditor.build.host import HostError, user_namespace_fix
from auditor.build.image import Image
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
_PREFIXES = ("APPTAINER", "SINGULARITY")
# All other settings are unset, because some, such as APPTAINER_BIND, expose the host.
_HARMLESS_SETTINGS = ("_CONFIG_FILE", "_CONFIGDIR", "_CACHEDIR", "_TMPDIR", "_NO_HTTPS", "_NOHTTPS")
_PULL_SETTINGS = ("_USERNAME", "_PASSWORD", "_FILE", "_DOCKER_HOST", "_LIBRARY")
# Apptainer sets these variables itself, so they do not come from the image.
_INJECTED = {"HOME", "LANG", "PROMPT_COMMAND", "PS1", "PWD", "SHLVL", "TERM", "USER_PATH", "_"}
_SIF = "image.sif"


def _command(*arguments: str | Path, keep_logins: bool = False) -> list[str | Path]:
    harmless = _HARMLESS_SETTINGS + (_PULL_SETTINGS if keep_logins else ())
    names = [name for name in os.environ if name.startswith(_PREFIXES)]
    unset = [f"--unset={name}" for name in names if "ENV_" in name or not name.endswith(harmless)]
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
        argv = self.argv(command.directory, *isolated_argv(command, self.image.environment))
        # Apptainer only forwards SIGTERM, and a compiler has nothing to save.
        return process.run(argv, on_line, deadline, seconds_to_stop=1)

    def collect(self, *paths: str, deadline: float | None = None) -> None:
        """Do nothing, because the directories are mounted."""

    def argv(self, directory: str, *command: str) -> list[str | Path]:
        options = (*_ISOLATION, *self.options, f"--pwd={directory}")
        return _command("--silent", "exec", *options, self.image.reference, *command)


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
            self._try_container()
            self._version = process.capture_output(_command("--version"))[1].replace("version ", "")
        return self._version

    def _try_container(self) -> None:
        """Run `true` in an empty root with the host's programs mounted, which needs no image."""
        host_paths = [path for path in Path("/").glob("*") if path.name.startswith(("bin", "lib"))]
        with tempfile.TemporaryDirectory() as empty:
            directories = {str(path): path for path in (Path("/usr"), *host_paths)}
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

    def is_cached(self, toolchain: Toolchain, origin: ToolchainOrigin) -> bool:
        if origin == "bootstrap":
            return rootfs.is_cached(toolchain)
        return (cache_directory() / "toolchains" / _cache_key(toolchain)).is_dir()

    def from_root(
        self, toolchain: Toolchain, log: BuildLog, refresh: bool
    ) -> AbstractContextManager[Image]:
        return rootfs.open_root(toolchain, self.options.mirrors, log, refresh)

    @contextmanager
    def from_image(self, toolchain: Toolchain, log: BuildLog, refresh: bool) -> Iterator[Image]:
        def make(directory: Path) -> None:
            self._prepare(toolchain, directory, log).save(directory)

        def is_valid(directory: Path) -> bool:
            is_external = Image.load(directory).reference == str(toolchain.image_file)
            return is_external or (directory / _SIF).is_file()

        key, title = _cache_key(toolchain), f"{toolchain.name}: {toolchain.image}, for Apptainer"
        with cache_entry(
            "toolchains", key, make, log, renew=refresh, description=title, is_valid=is_valid
        ) as directory:
            sif = directory / _SIF if (directory / _SIF).exists() else toolchain.image_file
            yield replace(Image.load(directory), reference=str(sif))

    def _prepare(self, toolchain: Toolchain, directory: Path, log: BuildLog) -> Image:
        """Build a SIF file, unless the toolchain names one that already has every package."""
        if file := toolchain.image_file:
            image = self._inspect(file, f"{file.name} (sha256:{file_digest(file)})", log)
            if set(toolchain.packages) <= image.packages.keys():
                return image
        log.progress.note(f"making {toolchain.name} from {toolchain.image}")
        sif, definition = directory / _SIF, directory / "image.def"
        definition.write_text(self.definition(toolchain), encoding="utf-8")
        # Apptainer's cache would duplicate the layers in a home directory that often has a quota.
        argv = _command("build", "--disable-cache", "--notest", sif, definition, keep_logins=True)
        try:
            log.run_on_host(*argv)
        except PhaseError as error:
            _, is_pull, reason = error.reason.partition("conveyor failed to get: ")
            raise (pull_error(log, toolchain, reason) if is_pull else error) from None
        # Apptainer does not report which image a name resolved to.
        return self._inspect(sif, f"{toolchain.image} (SIF sha256:{file_digest(sif)})", log)

    def _inspect(self, sif: Path, origin: str, log: BuildLog) -> Image:
        with self.container(Image(str(sif), origin, {}), {}) as container:
            argv = container.argv("/", "/usr/bin/env", "--null")
            start = partial(process.run, argv, deadline=log.deadline)
            lines = log.output("read the image's environment", start)
        settings = (setting.partition("=") for setting in "\n".join(lines).split("\0"))
        environment = {
            name: value
            for name, _, value in settings
            if name.isidentifier() and not (name in _INJECTED or name.startswith(_PREFIXES))
        }
        return inspect_image(self, str(sif), origin, environment, log)

    @contextmanager
    def container(self, image: Image, directories: Mapping[str, Path]) -> Iterator[_Container]:
        if Path(image.reference).is_dir():
            rootfs.check_intact(Path(image.reference))
        # Without a work directory, the container's /tmp has 64 MB, too little for nvcc.
        with scratch_directory(CONTAINERS, "Apptainer's /tmp") as scratch:
            # Docker's images leave this file to the engine.
            (scratch / "hosts").write_text(HOSTS)
            options = [f"--workdir={scratch}", _bind(scratch / "hosts", "/etc/hosts")]
            options += [f"{_bind(host, inside)},ro" for inside, host in image.mounts.items()]
            yield _Container(image, [*options, *self._options(directories)])

    def _options(self, directories: Mapping[str, Path]) -> list[str]:
        cpus, memory = self.options.cpus, self.options.memory
        options = [_bind(host, inside) for inside, host in directories.items()]
        if cpus:
            options.append(f"--cpus={cpus}")
        if memory:
            options += [f"--memory={memory}", f"--memory-swap={memory}"]
        return options


def _cache_key(toolchain: Toolchain) -> str:
    content: list[object] = [apptainer_definition(toolchain, NO_MIRRORS), platform.machine()]
    if toolchain.image_file:
        status = toolchain.image_file.stat()
        content += [status.st_size, status.st_mtime_ns]
    return f"apptainer-{value_digest(content)[:16]}"
