"""Check that each command offers, and writes, every format of its document."""

import dataclasses
import inspect

import pytest
import typer.main

from auditor.cli.main import app
from auditor.core.model.audit import Audit
from auditor.core.model.diff import Diff
from auditor.core.model.evidence import Evidence
from auditor.core.model.forecast import Forecast
from auditor.core.model.signoff import Signoff
from auditor.core.model.slim import Slimming
from auditor.report.formats import FORMATS
from tests.support import formats

DOCUMENTS = {
    "audit": Audit,
    "build": Audit,
    "diff": Diff,
    "evidence": Evidence,
    "forecast": Forecast,
    "measure": Evidence,
    "signoff approve": Signoff,
    "signoff check": Signoff,
    "signoff verify": Signoff,
    "slim": Slimming,
}
# A night's page is part of the matrix's site, so FORMATS has no entry for it.
NIGHT_COMMANDS = ["matrix", "history merge", "history report"]
EXPECTED_FORMATS = {name: set(FORMATS[document]) for name, document in DOCUMENTS.items()} | {
    name: {"json", "html"} for name in NIGHT_COMMANDS
}
ALL_FORMATS = set().union(*FORMATS.values())


def commands(group, prefix=""):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{prefix}{name} ")
        else:
            yield prefix + name, command


COMMANDS = dict(commands(typer.main.get_command(app)))


def format_options(command):
    flags = {flag.removeprefix("--") for parameter in command.params for flag in parameter.opts}
    return flags & ALL_FORMATS


@pytest.mark.parametrize("name", EXPECTED_FORMATS)
def test_report_options_are_the_formats_of_the_document(name):
    # An approval's SBOM is made from the audits, which a sign-off does not contain.
    attached = {"sbom"} if name == "signoff approve" else set()
    assert format_options(COMMANDS[name]) == EXPECTED_FORMATS[name] | attached
    # This also catches a report option that no document has a format for.
    group = inspect.unwrap(COMMANDS[name].callback).__annotations__["reports"]
    assert {field.name for field in dataclasses.fields(group)} == EXPECTED_FORMATS[name]


def test_other_commands_write_at_most_json():
    for name in COMMANDS.keys() - EXPECTED_FORMATS.keys():
        assert format_options(COMMANDS[name]) <= {"json"}, name
    assert set(DOCUMENTS.values()) == FORMATS.keys()


def ci_options(stem):
    return [f"--markdown={stem}.md", f"--junit={stem}.xml", f"--sarif={stem}.sarif"]


@pytest.mark.parametrize(("settings", "code"), [([], 0), (["--set=policy.max_file_size=1kB"], 1)])
def test_build_writes_the_same_ci_reports_as_audit(settings, code, mpiaudit, variant, tmp_path):
    build = mpiaudit("build", "--variant", variant, "--out=out", *settings, *ci_options("build"))
    audit = mpiaudit("audit", (tmp_path / "out/tiny/latest").resolve(), *ci_options("audit"))
    assert (build.code, audit.code) == (code, code)

    assert (tmp_path / "build.md").read_text().startswith("## FAIL" if code else "## PASS")
    cases = {rule: result for (_, rule), result in formats.junit(tmp_path / "build.xml").items()}
    assert cases["oversized-file"] == (["failure"] if code else [])
    for suffix in ("md", "xml", "sarif"):
        built, audited = (tmp_path / f"{stem}.{suffix}" for stem in ("build", "audit"))
        assert built.read_text() == audited.read_text()
    results = formats.sarif(tmp_path / "build.sarif")["results"]
    assert ("oversized-file" in {result["ruleId"] for result in results}) == bool(code)
