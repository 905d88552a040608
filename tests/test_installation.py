"""As a user gets it: in a new environment, far from this checkout, with no tool of the tests'."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

import auditor
from tests.support.binaries import run
from tests.support.schemas import validator

pytestmark = pytest.mark.installs
ROOT = Path(__file__).parents[1]
ENV = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """Contains what would be committed, so that nothing ignored can help."""
    directory = tmp_path_factory.mktemp("repository")
    names = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in names.split("\0"):
        if (ROOT / name).is_file():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, directory / name)
    git = ["git", "-C", directory, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=All"]):
        run(*git, *step)
    return directory


@pytest.fixture(scope="module", params=["wheel", "git"])
def programs(request, repository, tmp_path_factory):
    directory = tmp_path_factory.mktemp(request.param)
    wanted = f"git+{repository.as_uri()}"
    if request.param == "wheel":
        # By way of the source archive, as packagers do.
        run(sys.executable, "-m", "build", "--outdir", directory, repository, env=ENV)
        (wanted,) = directory.glob("*.whl")
    run(sys.executable, "-m", "venv", directory / "env", env=ENV)
    run(directory / "env/bin/pip", "install", "--no-compile", wanted, env=ENV)
    return directory / "env/bin"


@pytest.fixture
def installed(programs, cache, tmp_path):
    env = ENV | {name: value for name, value in os.environ.items() if name.startswith("MPIAUDIT")}
    return lambda name, *arguments: run(programs / name, *arguments, cwd=tmp_path, env=env)


def test_it_builds_audits_and_reports(installed, source, tmp_path):
    tiny = f"mpich={{version: 4.1.1, source: {source.name}, yaksa_depth: null}}"
    output = installed("mpiaudit", "build", "--variant=cpu-ucx", "--set", tiny, "--json=-")
    validator("audit").validate(audit := json.loads(output))
    assert [file["path"] for file in audit["files"]] == ["lib/libmpi.so.12"]
    assert "libmpi.so.12" in (tmp_path / "mpiaudit-out/cpu-ucx/latest/report.html").read_text()


def test_everything_that_is_shipped_came_along(installed, programs):
    assert installed("mpiaudit", "--version") == f"mpiaudit {auditor.__version__}\n"
    assert "rocm5.2" in installed("mpiaudit", "matrix", "nightly", "--dry-run")
    package = Path(installed("python", "-c", "import auditor; print(*auditor.__path__)").strip())
    assert package.is_relative_to(programs.parent)
    homes = dict.fromkeys(("variants", "containers", "reports", "schemas"), package / "data")
    for directory, home in (homes | {"auditor": package.parent}).items():
        names = run("git", "ls-files", directory, cwd=ROOT).split()
        assert [name for name in names if not (home / name).exists()] == []


def test_a_script_is_type_checked_against_it(programs, write, tmp_path):
    write("import auditor\nreveal_type(auditor.audit('.').files[0].bytes)\n", "script.py")
    checker = [sys.executable, "-m", "mypy", "--strict", "--python-executable", programs / "python"]
    assert 'int"' in run(*checker, "script.py", cwd=tmp_path, env=ENV)
