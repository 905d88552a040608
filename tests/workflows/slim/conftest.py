import pytest


@pytest.fixture
def slim(mpiaudit):
    """Slim a path to `out`, and return the exit code and the entry of the first file."""

    def run(path, *options, to="out"):
        outcome = mpiaudit("slim", path, "--to", to, *options, "--json=-")
        assert outcome.out, outcome.err
        return outcome.code, outcome.json["files"][0]

    return run
