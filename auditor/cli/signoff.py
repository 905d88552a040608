from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from auditor.cli.option_groups import CiReports, Reports, with_option_groups
from auditor.cli.options import NightName, WaiverFiles, text_option
from auditor.core.errors import UsageError
from auditor.core.paths import as_paths

if TYPE_CHECKING:
    from auditor.core.model.signoff import Signoff

app = typer.Typer(
    help="Judge a release against a checklist, and record its approval.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
Runs = Annotated[
    list[str],
    typer.Argument(
        metavar="RUNS...", help="The directory of a matrix or of `build`, or single runs."
    ),
]
ChecklistFile = Annotated[str, typer.Option(metavar="FILE", help="A checklist, or `release`.")]
BaselineRuns = Annotated[
    list[str] | None,
    typer.Option(metavar="RUNS", help="The last release's, in place of the checklist's."),
]
Confirmed = Annotated[
    list[str] | None,
    typer.Option("--confirm", metavar="ITEM", help="A manual item that has been done."),
]


@app.command()
@with_option_groups
def check(
    runs: Runs,
    checklist: ChecklistFile,
    night: NightName = None,
    baseline: BaselineRuns = None,
    waivers: WaiverFiles = None,
    confirmed: Confirmed = None,
    *,
    reports: CiReports,
) -> None:
    """Say whether the release meets its checklist."""
    from auditor.cli.destinations import check_destinations
    from auditor.cli.output import deliver
    from auditor.spec.checklist import find_checklist

    check_destinations(reports, [find_checklist(checklist), *(waivers or [])])
    deliver(_checked(runs, checklist, night, baseline, waivers, confirmed, reports), reports)


@app.command()
@with_option_groups
def approve(
    runs: Runs,
    checklist: ChecklistFile,
    by: Annotated[
        str,
        typer.Option(
            parser=text_option,
            metavar="NAME",
            help="Who approves; with --key, as allowed signers has it.",
        ),
    ],
    record: Annotated[Path, typer.Option(metavar="FILE", help="Write the approval here.")] = Path(
        "signoff.json"
    ),
    key: Annotated[
        Path | None,
        typer.Option(metavar="FILE", exists=True, dir_okay=False, help="Sign with this SSH key."),
    ] = None,
    comment: Annotated[
        str | None, typer.Option(parser=text_option, metavar="TEXT", help="For the record.")
    ] = None,
    night: NightName = None,
    baseline: BaselineRuns = None,
    waivers: WaiverFiles = None,
    confirmed: Confirmed = None,
    *,
    reports: CiReports,
) -> None:
    """Check the release and, if it passes, record who approved which bytes."""
    from auditor.cli.destinations import check_destinations
    from auditor.cli.output import deliver, print_notes
    from auditor.spec.checklist import find_checklist
    from auditor.workflows.signoff import record as records
    from auditor.workflows.signoff.record import signature_of

    reads = [find_checklist(checklist), *(waivers or []), key]
    check_destinations(reports, reads)
    if not record.is_dir():
        records.check_is_free(record)
    check_destinations(
        reports, reads, record=record, key=signature_of(record) if record.name else None
    )
    if not by.strip():
        raise UsageError("--by is empty, as from a variable that is not set")
    result = _checked(runs, checklist, night, baseline, waivers, confirmed, reports, record=record)
    if result.verdict != "pass":
        pending = [f"--confirm {each.label}" for each in result.items if each.status == "pending"]
        hint = f" Once they are done, add {' '.join(pending)}." if result.verdict != "fail" else ""
        print_notes([f"Nothing was approved, since not every item is met.{hint}"])
        deliver(result, reports)
    result = records.with_approval(result, record, by.strip(), comment, is_signed=key is not None)
    deliver(result, reports, {"Record": record}, staged=records.publish_record(result, record, key))


@app.command()
@with_option_groups
def verify(
    record: Annotated[Path, typer.Argument(metavar="[RECORD]")] = Path("signoff.json"),
    allowed_signers: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", exists=True, dir_okay=False, help="Require a signature by one of these."
        ),
    ] = None,
    install: Annotated[
        list[str] | None,
        typer.Option(metavar="VARIANT=DIR", help="Verify this copy, in place of the runs."),
    ] = None,
    artifacts_only: Annotated[
        bool, typer.Option("--artifacts-only", help="Let the checklist and evidence have changed.")
    ] = False,
    *,
    reports: CiReports,
) -> None:
    """Hash the artifacts again, and say whether they are those that were approved."""
    from auditor.cli.destinations import check_destinations
    from auditor.cli.output import deliver
    from auditor.workflows.signoff import record as records
    from auditor.workflows.signoff.record import signature_of

    check_destinations(
        reports, [record, signature_of(record) if record.name else None, allowed_signers]
    )
    copies = [text.partition("=") for text in install or []]
    if not all(name and directory for name, _, directory in copies):
        raise UsageError("--install takes VARIANT=DIR, as cpu-ucx=/opt/mpich")
    installs = {name: Path(directory) for name, _, directory in copies}
    if len(installs) < len(copies):
        raise UsageError("--install names a variant twice; verify one copy of it at a time")
    result = records.verify(record, allowed_signers, installs, artifacts_only=artifacts_only)
    home = record.resolve().parent
    inputs = (home / name for name in result.inputs)
    check_destinations(reports, [*inputs, *installs.values(), *_files_of(result, home)])
    deliver(result, reports)


def _checked(
    runs: list[str],
    checklist: str,
    night: str | None,
    baseline: list[str] | None,
    waivers: list[Path] | None,
    confirmed: list[str] | None,
    reports: Reports,
    **others: Path,
) -> "Signoff":
    from auditor.cli.destinations import check_destinations
    from auditor.spec.checklist import find_checklist
    from auditor.spec.fields import split_names
    from auditor.workflows.signoff.check import SignoffRequest
    from auditor.workflows.signoff.check import check_release as judge

    names, earlier = split_names(" ".join(confirmed or [])), as_paths(baseline or [])
    result = judge(
        SignoffRequest(
            as_paths(runs), find_checklist(checklist), night, earlier, waivers or [], names
        )
    )
    # Only now is it known what the checklist names.
    check_destinations(
        reports, [*runs, *earlier, *result.inputs, *_files_of(result, Path())], **others
    )
    return result


def _files_of(signoff: "Signoff", home: Path) -> list[Path]:
    return [
        home / build.run / name
        for build in signoff.builds
        for name in (*build.beside, *(f"install/{path}" for path in build.install.files))
    ]
