import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import pytest

from auditor.build.cache import cache_directory
from auditor.cli.main import main
from tests.support import engines, schemas
from tests.support.outcome import Outcome

TINY = Path(__file__).parent / "data/tiny"


def pytest_addoption(parser):
    parser.addoption("--engine", default="bwrap", help="Container engine for the real builds.")


@pytest.fixture(scope="session", autouse=True)
def _isolate_from_host_engines(tmp_path_factory):
    """Keep tests from reaching a daemon that they did not start, or using the user's settings."""
    absent_socket = f"unix://{tmp_path_factory.getbasetemp()}/absent.sock"
    with pytest.MonkeyPatch.context() as patch:
        for name in engines.ADDRESS_VARIABLES.values():
            patch.setenv(name, absent_socket)
        for name in ("DOCKER_TLS_VERIFY", "DOCKER_CERT_PATH", "MPIAUDIT_TOOLCHAIN_FROM"):
            patch.delenv(name, raising=False)
        patch.setenv("MPIAUDIT_ENGINE", "bwrap")
        yield


@pytest.fixture(scope="session")
def site():
    if os.geteuid():
        pytest.skip("starting private engines needs root")
    # pytest's own directory is closed to other users, and its path is too long for sockets.
    directory = Path(tempfile.mkdtemp(prefix="site-", dir="/tmp"))
    directory.chmod(0o755)
    try:
        with engines.site(directory) as test_site:
            yield test_site
    finally:
        shutil.rmtree(directory)


@pytest.fixture
def mpiaudit(monkeypatch, capsys, tmp_path):
    """Run mpiaudit in this process from tmp_path, and validate any JSON that it prints."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["mpiaudit", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        outcome = Outcome(exit_info.value.code, *capsys.readouterr())
        if "--json=-" in sys.argv and "--dry-run" not in sys.argv and outcome.out:
            schemas.check_output_of(sys.argv[1], outcome.json)
        return outcome

    return run


@pytest.fixture
def write(tmp_path):
    def write_file(text, name="variant.yaml"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write_file


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """Provide an empty cache that shares the user's toolchains, which take minutes to build."""
    toolchains = cache_directory() / "toolchains"
    toolchains.mkdir(parents=True, exist_ok=True)
    directory = tmp_path / "cache"
    directory.mkdir()
    (directory / "toolchains").symlink_to(toolchains)
    monkeypatch.setenv("MPIAUDIT_CACHE", str(directory))
    return directory


@pytest.fixture
def source(tmp_path):
    return shutil.copytree(TINY, tmp_path / "mpich-4.1.1")


@pytest.fixture
def variant(cache, source, write):
    return write(f"toolchain: cpu\nmpich: {{version: 4.1.1, source: {source.name}}}\n", "tiny.yaml")
