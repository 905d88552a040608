"""Builds here run in the real `cpu` toolchain, with a tiny project in MPICH's place."""

import shutil
from pathlib import Path

import pytest

from auditor.build.cache import cache_folder

TINY = Path(__file__).parents[1] / "data/tiny"


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache, but for the user's toolchains, which take minutes to make."""
    toolchains = cache_folder() / "toolchains"
    toolchains.mkdir(parents=True, exist_ok=True)
    folder = tmp_path / "cache"
    folder.mkdir()
    (folder / "toolchains").symlink_to(toolchains)
    monkeypatch.setenv("MPIAUDIT_CACHE", str(folder))
    return folder


@pytest.fixture
def source(tmp_path):
    return shutil.copytree(TINY, tmp_path / "mpich-4.1.1")


@pytest.fixture
def variant(cache, source, write):
    return write(f"toolchain: cpu\nmpich: {{version: 4.1.1, source: {source.name}}}\n", "tiny.yaml")


@pytest.fixture
def build(mpiaudit, variant):
    def run(*arguments, before=None):
        if before:
            arguments += ("--set", f"mpich.configure_args=[{f'BEFORE={before}'!r}]")
        return mpiaudit("build", "--variant", variant, "--out", "out", "--json", "-", *arguments)

    return run


@pytest.fixture
def runs(tmp_path):
    return tmp_path / "out/tiny"
