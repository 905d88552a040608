"""Private engines, with their own directories and sockets, in a network that has only loopback."""

import os
import pwd
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from auditor.build.cache import cache_directory
from tests.support.binaries import run

# scripts/test-engines unpacks the engines into this directory.
_UNPACKED = Path(sys.prefix, "engines")
PATH = f"{_UNPACKED}/bin:{os.environ['PATH']}:/usr/sbin:/sbin:{_UNPACKED}/apptainer/bin"
ADDRESS_VARIABLES = {"docker": "DOCKER_HOST", "podman": "CONTAINER_HOST"}
REGISTRY = "localhost:5000"
_SUBORDINATE_IDS = "700000:65536"


@contextmanager
def running(argv, is_ready, log, env=None):
    env = {**os.environ, "PATH": PATH, **(env or {})}
    with (
        log.open("w") as output,
        subprocess.Popen(argv, stdout=output, stderr=output, env=env, cwd="/") as process,
    ):
        try:
            deadline = time.monotonic() + 120
            while not is_ready():
                assert process.poll() is None, log.read_text()
                assert time.monotonic() < deadline, log.read_text()
                time.sleep(0.05)
            yield process
        finally:
            process.terminate()


def listens(path):
    with socket.socket(socket.AF_UNIX) as probe, suppress(OSError):
        probe.connect(str(path))
        return True
    return False


@dataclass(frozen=True)
class Account:
    """Root, or a user who exists only inside the site's mount namespace."""

    name: str
    uid: int
    home: Path
    enter: tuple[str, ...]
    """The prefix that runs a command on the site as this account."""

    @property
    def env(self):
        return {"HOME": str(self.home), "XDG_RUNTIME_DIR": str(self.home / "run"), "PATH": PATH}

    def own(self, directory):
        subprocess.run(["chown", "-hR", f"{self.uid}:{self.uid}", directory], check=True)


@dataclass
class Site:
    """An isolated test machine, which starts each daemon on first use."""

    directory: Path
    root: Account
    user: Account
    registry: str = REGISTRY
    _daemons: dict = field(default_factory=dict)

    def address(self, engine, account):
        if engine not in ADDRESS_VARIABLES:
            return None
        key = (engine, account.name if engine == "podman" else "root")
        if key not in self._daemons:
            stack = ExitStack()
            daemon = _podman(account) if engine == "podman" else _docker(self.root, self.user)
            self._daemons[key] = stack, stack.enter_context(daemon)
        return self._daemons[key][1]

    def stop(self, engine, account):
        self._daemons.pop((engine, account.name))[0].close()

    def close(self):
        with ExitStack() as cleanup:
            for stack, _ in self._daemons.values():
                cleanup.push(stack)


@contextmanager
def site(directory):
    """Yield a Site with root and one user, whose network has a registry and nothing else."""
    uid = max(entry.pw_uid for entry in pwd.getpwall() if entry.pw_uid < 60000) + 4000
    additions = {
        "passwd": f"packager:x:{uid}:{uid}::{directory}/packager:/bin/sh",
        "group": f"packager:x:{uid}:",
        "subuid": f"packager:{_SUBORDINATE_IDS}",
        "subgid": f"packager:{_SUBORDINATE_IDS}",
    }
    script = ["ip link set lo up", "mount --make-rshared /"]
    for name, line in additions.items():
        (directory / name).write_text(f"{Path('/etc', name).read_text()}{line}\n")
        script.append(f"mount --bind {directory / name} /etc/{name}")
    script += [*_expose_to_user(directory), f"touch {directory}/ready", "exec sleep infinity"]
    argv = ["unshare", "--net", "--mount", "sh", "-ec", "\n".join(script)]
    with running(argv, (directory / "ready").exists, directory / "site.log") as holder:
        enter = ("nsenter", f"--target={holder.pid}", "--net", "--mount")
        drop = ("setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups")
        root = Account("root", 0, directory / "root", enter)
        user = Account("packager", uid, directory / "packager", (*enter, *drop))
        for account in (root, user):
            (account.home / "run").mkdir(parents=True, mode=0o700)
            account.own(account.home)
        with _registry(root), closing(Site(directory, root, user)) as test_site:
            yield test_site


def _expose_to_user(scratch):
    """Yield mount commands that let the user reach Python, this checkout and the cache."""
    paths = {Path(sys.base_prefix), Path(sys.prefix), Path(__file__).parents[2], cache_directory()}
    needed = sorted(filter(Path.exists, paths))
    private = {path: [p for p in path.parents if not p.stat().st_mode & 0o001] for path in needed}
    for number, cover in enumerate({parents[-1] for parents in private.values() if parents}):
        saved = scratch / f"covered-{number}"
        yield f"mkdir {saved}; mount --rbind {cover} {saved}; mount --make-rprivate {saved}"
        yield f"mount --make-private /; mount -t tmpfs -o mode=755 none {cover}"
        for path in (path for path in needed if path.is_relative_to(cover)):
            yield f"mkdir -p {path}; mount --rbind {saved / path.relative_to(cover)} {path}"
        yield f"umount --lazy {saved}; mount --make-rshared /"


def _dockerd(directory):
    directory.mkdir(exist_ok=True)
    (directory / "daemon.json").write_text(f'{{"deprecated-key-path": "{directory}/key.json"}}')
    return [
        *("dockerd", f"--config-file={directory}/daemon.json", f"--pidfile={directory}/pid"),
        *(f"--data-root={directory}/data", f"--exec-root={directory}/exec"),
        *("--bridge=none", "--iptables=false", "--ip6tables=false"),
        *("--ip-forward=false", "--ip-masq=false"),
    ]


@contextmanager
def _docker(root, user):
    """Yield the address of a daemon that root runs and the user may use."""
    directory = root.home.with_name("docker")
    address = f"unix://{directory}/docker.sock"
    argv = [*root.enter, *_dockerd(directory), f"--host={address}", f"--group={user.name}"]
    with running(argv, lambda: listens(directory / "docker.sock"), directory / "log", root.env):
        yield address


@contextmanager
def remote_docker(site):
    """Yield the settings for a daemon behind TLS, which cannot see the user's files."""
    directory = site.directory / "remote"
    directory.mkdir()
    key, cert = directory / "key.pem", directory / "cert.pem"
    subject = ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost"]
    run("openssl", "req", "-x509", "-nodes", "-keyout", key, "-out", cert, *subject)
    (directory / "ca.pem").symlink_to(cert)
    site.user.own(key)
    hide_home = [
        "unshare",
        "--mount",
        "sh",
        "-ec",
        f'mount -t tmpfs - {site.user.home}; exec "$@"',
        "-",
    ]
    argv = [*site.root.enter, *hide_home, *_dockerd(directory), "--host=tcp://127.0.0.1:2376"]
    argv += ["--tlsverify", f"--tlscacert={cert}", f"--tlscert={cert}", f"--tlskey={key}"]
    log = directory / "log"
    with running(argv, lambda: "API listen on" in log.read_text(), log, site.root.env):
        yield {
            "DOCKER_HOST": "tcp://localhost:2376",
            "DOCKER_TLS_VERIFY": "1",
            "DOCKER_CERT_PATH": str(directory),
            "no_proxy": "localhost",
        }


@contextmanager
def _podman(account):
    """Yield the address of the account's own service, which has no network."""
    directory = account.home / "podman"
    (directory / "networks").mkdir(parents=True, exist_ok=True)
    # Podman's default limits are higher than root may set inside a container.
    ulimits = 'default_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]'
    (directory / "containers.conf").write_text(
        f'[containers]\nnetns = "none"\n{ulimits}\n'
        f'[network]\nnetwork_config_dir = "{directory}/networks"\n'
        f'[engine]\ncgroup_manager = "cgroupfs"\nevents_logger = "file"\nruntime = "runc"\n'
        f'tmp_dir = "{directory}/tmp"\nimage_copy_tmp_dir = "{directory}"\n'
    )
    (directory / "registries.conf").write_text(
        f'[[registry]]\nlocation = "{REGISTRY}"\ninsecure = true\n'
    )
    os.chown(directory, account.uid, account.uid)
    os.chown(directory / "networks", account.uid, account.uid)
    env = account.env | {
        "CONTAINERS_CONF": str(directory / "containers.conf"),
        "CONTAINERS_REGISTRIES_CONF": str(directory / "registries.conf"),
    }
    address = f"unix://{directory}/podman.sock"
    argv = [*account.enter, "env", "--unset=CONTAINER_HOST", "podman", f"--root={directory}/data"]
    argv += [f"--runroot={directory}/run", "--storage-driver=overlay"]
    argv += ["system", "service", "--time=0", address]
    is_listening = partial(listens, directory / "podman.sock")
    try:
        with running(["setsid", *argv], is_listening, directory / "log", env) as service:
            try:
                yield address
            finally:
                # Rootless, the service is a child that the first process does not stop.
                os.killpg(service.pid, signal.SIGTERM)
    finally:
        # Rootless Podman leaves a process behind, to hold its user namespace.
        for pause in [
            *account.home.glob("run/libpod/tmp/pause.pid"),
            *directory.glob("tmp/pause.pid"),
        ]:
            with suppress(ProcessLookupError):
                os.kill(int(pause.read_text()), signal.SIGKILL)


@contextmanager
def _registry(root):
    directory = root.home.with_name("registry")
    directory.mkdir()
    (directory / "config.yml").write_text(
        f"version: 0.1\nhttp: {{addr: '{REGISTRY}'}}\n"
        f"storage: {{filesystem: {{rootdirectory: {directory}/data}}}}\n"
    )
    argv = [*root.enter, "docker-registry", "serve", directory / "config.yml"]
    with running(
        argv, lambda: "listening on" in (directory / "log").read_text(), directory / "log"
    ):
        yield REGISTRY
