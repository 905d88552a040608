"""Builds here run in the real `cpu` toolchain, with a tiny project in MPICH's place."""

import pytest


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
