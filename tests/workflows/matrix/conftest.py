import pytest

MATRIX = """\
matrix:
  include:
    - {variant: tiny.yaml, name: a}
    - {variant: other.yaml, name: b}
"""


@pytest.fixture
def night(mpiaudit, variant, write):
    """Run a matrix of the tiny project, whose cell `b` is `other.yaml`."""
    write(MATRIX, "m.yaml")
    write("extends: tiny.yaml\nmpich: {romio: false}", "other.yaml")

    def run(*arguments):
        outcome = mpiaudit("matrix", "m.yaml", "--out=out", "--json=-", *arguments)
        outcome.cells = {cell["cell"]: cell for cell in outcome.json["cells"]}
        outcome.verdicts = [cell["verdict"] for cell in outcome.cells.values()]
        return outcome

    return run


@pytest.fixture
def edit_b(write):
    def edit(*, before=None, more=""):
        script = f"configure_args: [{f'BEFORE={before}'!r}]" if before else ""
        write(f"extends: tiny.yaml\nmpich: {{romio: false, {script}}}\n{more}", "other.yaml")

    return edit


@pytest.fixture
def bloat_b(edit_b):
    return lambda: edit_b(before='echo "const char table[3000000] = {1};" >> mpi.c')


@pytest.fixture
def pages(tmp_path):
    return tmp_path / "out/m/site"
