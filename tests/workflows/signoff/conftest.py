"""A night of the tiny project, with the cells `a` and `b`."""

import pytest

MATRIX = """\
matrix:
  include:
    - {variant: tiny.yaml, name: a}
    - {variant: tiny.yaml, name: b, mpich.configure_args: [%s]}
"""


@pytest.fixture
def night(mpiaudit, variant, write):
    def run(argument_of_b="", *options, out="out"):
        write(MATRIX % (argument_of_b and repr(argument_of_b)), "m.yaml")
        return mpiaudit("matrix", "m.yaml", f"--out={out}", *options)

    return run


@pytest.fixture
def signoff(mpiaudit, write):
    def run(*arguments, checklist="", variants="[a, b]", runs="out/m", command="check"):
        write(f"variants: {variants}\n{checklist}", "release.yaml")
        release = [] if command == "verify" else [runs, "--checklist=release.yaml"]
        outcome = mpiaudit("signoff", command, *release, "--json=-", *arguments)
        items = outcome.json["items"] if outcome.out else []
        outcome.statuses = {item["name"]: item["status"] for item in items}
        outcome.unmet = {
            item["name"]: item["detail"]
            for item in items
            if item["status"] not in ("passed", "waived")
        }
        return outcome

    return run
