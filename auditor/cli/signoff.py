"""`mpiaudit signoff`: check a release against a checklist, approve it and verify it later."""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from auditor.cli.option_groups import CiReports, OptionGroup, Reports, with_option_groups
from auditor.cli.options import NightName, WaiverFiles, text_option
from auditor.core.errors import UsageError
from auditor.core.paths import as_paths

if TYPE_CHECKING:
    from auditor.core.model.audit import Audit
    from auditor.core.model.signoff import Signoff

app = Typer(
    help="Check a release against a checklist, and record its approval.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
_DEFAULT_RECORD = Path("signoff.json")


@dataclass(frozen=True)
class ReleaseOptions(OptionGroup):
    checklist: Annotated[str, Option(metavar="FILE", help="A checklist, or the shipped `release`.")]
    runs: Annotated[
        list[str] | None,
        Argument(
            metavar="[RUNS]...",
            help="Output directory of `matrix` or `build`, or a run. "
            "Not needed for variants that have an `install`.",
        ),
    ] = None
    night: NightName = None
    baseline: Annotated[
        list[str] | None,
        Option(metavar="RUNS", help="Runs of the last release. [default: from the checklist]"),
    ] = None
    waivers: WaiverFiles = None
    confirm: Annotated[
        list[str] | None, Option(metavar="ITEM", help="Confirm that this manual item is done.")
    ] = None


@app.command()
@with_option_groups
def check(release: ReleaseOptions, reports: CiReports) -> None:
    """Check whether a release meets its checklist."""
    from auditor.cli.destinations import check_destinations
    from auditor.cli.output import report_and_exit
    from auditor.spec.checklist import find_checklist

    check_destinations(reports, [find_checklist(release.checklist), *(release.waivers or [])])
    report_and_exit(_run_checklist(release, reports)[0], reports)


@app.command()
@with_option_groups
def approve(
    release: ReleaseOptions,
    by: Annotated[
        str, text_option("NAME", "The approver. With --key, use their allowed-signers identity.")
    ],
    record: Annotated[
        Path, Option(metavar="FILE", help="Where to write the sign-off record.")
    ] = _DEFAULT_RECORD,
    key: Annotated[
        Path | None,
        Option(metavar="FILE", exists=True, dir_okay=False, help="Sign with this SSH key."),
    ] = None,
    comment: Annotated[str | None, text_option("TEXT", "Comment to save in the record.")] = None,
    sbom: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write a CycloneDX SBOM, and attach it to the record."),
    ] = None,
    *,
    reports: CiReports,
) -> None:
    """Check a release and, if it passes, record its approval.

    The record names the approver, and contains the hash of every approved file.
    """
    from auditor.cli.destinations import check_destinations, is_stream
    from auditor.cli.output import print_notes, report_and_exit
    from auditor.spec.checklist import find_checklist
    from auditor.workflows.signoff import record as records

    inputs = [find_checklist(release.checklist), *(release.waivers or []), key]
    check_destinations(reports, inputs)
    if not record.is_dir():
        records.check_is_free(record)
    signature = records.signature_of(record) if record.name else None
    check_destinations(reports, inputs, record=record, key=signature, sbom=sbom)
    if sbom and (is_stream(sbom) or os.path.lexists(sbom)):
        raise UsageError(f"--sbom must be a new file, since the record refers to it; not {sbom}")
    if not by.strip():
        raise UsageError("--by is empty; if it comes from a variable, check that it is set")
    result, audits = _run_checklist(release, reports, record)
    if result.verdict != "pass":
        pending = [f"--confirm {item.label}" for item in result.items if item.status == "pending"]
        hint = f" Once they are done, add {' '.join(pending)}." if result.verdict != "fail" else ""
        print_notes([f"Nothing was approved, because some items are not met.{hint}"])
        report_and_exit(result, reports)
    attachments = {}
    if sbom:
        from auditor.report.sbom import render_sbom

        attachments[sbom] = render_sbom(result.checklist, audits)
    result = records.with_approval(
        result, record, by.strip(), comment, attachments, is_signed=key is not None
    )
    staged_record = records.publish_record(result, record, key)
    outputs = ((path, partial(str, text)) for path, text in attachments.items())
    report_and_exit(
        result, reports, {"Record": record, "SBOM": sbom}, *outputs, staged=staged_record
    )


@app.command()
@with_option_groups
def verify(
    record: Annotated[
        Path, Argument(metavar="[RECORD]", help="The record that `approve` wrote.")
    ] = _DEFAULT_RECORD,
    allowed_signers: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            exists=True,
            dir_okay=False,
            help="Require a signature by a key in this SSH allowed-signers file.",
        ),
    ] = None,
    install: Annotated[
        list[str] | None,
        Option(metavar="VARIANT=PATH", help="Verify this deployed copy, package or image instead."),
    ] = None,
    artifacts_only: Annotated[
        bool, Option("--artifacts-only", help="Ignore changes to checklist, waivers and evidence.")
    ] = False,
    *,
    reports: CiReports,
) -> None:
    """Verify that the approved files have not changed."""
    from auditor.cli.destinations import check_destinations
    from auditor.cli.output import report_and_exit
    from auditor.workflows.signoff import record as records

    signature = records.signature_of(record) if record.name else None
    check_destinations(reports, [record, signature, allowed_signers])
    copies = [text.partition("=") for text in install or []]
    if not all(name and directory for name, _, directory in copies):
        raise UsageError("--install takes VARIANT=PATH, such as cpu-ucx=/opt/mpich")
    installs = {name: Path(directory) for name, _, directory in copies}
    if len(installs) < len(copies):
        raise UsageError("--install names a variant twice; verify one copy of it at a time")
    result = records.verify(record, allowed_signers, installs, artifacts_only=artifacts_only)
    base = record.resolve().parent
    inputs = (base / name for name in result.inputs)
    check_destinations(reports, [*inputs, *installs.values(), *_release_files(result, base)])
    report_and_exit(result, reports)


def _run_checklist(
    release: ReleaseOptions, reports: Reports, record: Path | None = None
) -> tuple["Signoff", dict[str, "Audit"]]:
    from auditor.cli.destinations import check_destinations
    from auditor.spec.checklist import find_checklist
    from auditor.spec.fields import split_names
    from auditor.workflows.signoff.check import SignoffRequest, check_release

    confirmed = split_names(" ".join(release.confirm or []))
    baseline, runs = as_paths(release.baseline or []), as_paths(release.runs or [])
    checklist, waivers = find_checklist(release.checklist), release.waivers or []
    request = SignoffRequest(runs, checklist, release.night, baseline, waivers, confirmed)
    result, audits = check_release(request)
    # The files that the checklist refers to are known only after the check.
    files = _release_files(result, Path())
    check_destinations(reports, [*runs, *baseline, *result.inputs, *files], record=record)
    return result, audits


def _release_files(signoff: "Signoff", base: Path) -> list[Path]:
    names = list(signoff.attachments)
    for build in signoff.builds:
        directory = f"{build.run}/install" if build.run else build.directory
        names += (*build.inputs, *(f"{build.run}/{name}" for name in build.beside))
        names += (f"{directory}/{path}" for path in build.install.files if directory)
    return [base / name for name in names]
