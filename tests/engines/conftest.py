"""Real engines, started here. A test's `engine` is `NAME` for root, or `NAME-user`."""

import os
import shutil
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from auditor.build.engines.bwrap import Bubblewrap
from auditor.build.log import BuildLog, Progress
from auditor.build.steps import Command
from auditor.spec.toolchain import load_toolchain
from tests.support import engines, images
from tests.support.binaries import run
from tests.support.workplace import Workplace

DATA = Path(__file__).parents[1] / "data"
VARIANT = """\
toolchain: small.yaml
mpich: {version: 4.1.1, source: source, device: ch3, fortran: false, hwloc: false}
"""


@contextmanager
def open_root(toolchain):
    with (
        BuildLog(Path(os.devnull), Progress(), None) as log,
        Bubblewrap().image(load_toolchain(toolchain), log) as image,
    ):
        yield image


@pytest.fixture(scope="session")
def small_root():
    with open_root(str(DATA / "small.yaml")) as image:
        yield Path(image.reference)


@pytest.fixture(scope="session")
def autotools_project(tmp_path_factory):
    """Generated in `cpu`. `small` has no automake, so make fails if an engine loses an mtime."""
    directory = shutil.copytree(DATA / "autotools", tmp_path_factory.mktemp("project") / "source")
    lines = []
    with (
        open_root("cpu") as image,
        Bubblewrap().container(image, {"/build": directory}) as inside,
    ):
        assert inside.run(Command(("autoreconf", "--install"), "/build"), lines.append) == 0, lines
    return directory


@pytest.fixture(scope="session")
def vendors_image(site, small_root, tmp_path_factory):
    reference = f"{site.registry}/vendor:1"
    scratch = tmp_path_factory.mktemp("image")
    images.push_vendors_image(small_root, site.address("docker", site.root), reference, scratch)
    return reference


@pytest.fixture(scope="session")
def rpm_image(site, tmp_path_factory):
    reference, scratch = f"{site.registry}/enterprise:9", tmp_path_factory.mktemp("image")
    images.rpm_repositories(repositories := tmp_path_factory.mktemp("repositories"))
    with (
        open_root(str(DATA / "small-rpm.yaml")) as image,
        Bubblewrap().container(image, {"/build": repositories}) as inside,
    ):
        for name in ("own", "extra"):
            assert inside.run(Command(("createrepo_c", name), "/build"), print) == 0
        address = site.address("docker", site.root)
        images.push_rpm_image(Path(image.reference), repositories, address, reference, scratch)
    return reference


@pytest.fixture(scope="session")
def conda_root():
    with open_root(str(DATA / "small-conda.yaml")) as image:
        yield Path(image.reference)


@pytest.fixture
def workplace(site, small_root):
    """Make workplaces whose cache contains only their account's toolchains."""

    def make(engine):
        name, _, as_user = engine.partition("-")
        account = site.user if as_user else site.root
        toolchains = account.home / "toolchains"
        if not toolchains.exists():
            toolchains.mkdir()
            run("cp", "-a", small_root.parent, toolchains)
            account.own(toolchains)
        directory = Path(tempfile.mkdtemp(dir=account.home))
        (directory / "cache").mkdir()
        (directory / "tmp").mkdir()
        (directory / "cache/toolchains").symlink_to(toolchains)
        shutil.copytree(DATA / "tiny", directory / "source")
        shutil.copy(DATA / "small.yaml", directory)
        (directory / "tiny.yaml").write_text(VARIANT)
        account.own(directory)
        address = site.address(name, account)
        env = {"MPIAUDIT_CACHE": str(directory / "cache"), "MPIAUDIT_ENGINE": name}
        env |= {"MPIAUDIT_IMAGE_NETWORK": "none", "TMPDIR": str(directory / "tmp")}
        env |= {engines.ADDRESS_VARIABLES[name]: address} if address else {}
        return Workplace(name, account, address, directory, env)

    return make


@pytest.fixture
def here(workplace, engine):
    return workplace(engine)


@pytest.fixture
def sleeper():
    """A command that ignores SIGTERM, and a marker that identifies its processes."""
    marker = f"600.{time.time_ns()}"
    return marker, f"trap '' TERM; setsid sleep {marker} & sleep {marker}"
