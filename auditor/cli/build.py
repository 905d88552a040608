from pathlib import Path
from typing import Annotated, Literal

import typer

from auditor.cli.options import FailOn, HtmlFile, JsonFile, Overrides
from auditor.errors import UsageError
from auditor.resources import DEFAULT_OUT
from auditor.units import parse_duration


def _seconds(text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def build(
    variant: Annotated[str, typer.Option(metavar="NAME|FILE", help="A shipped variant or a file.")],
    overrides: Overrides = None,
    engine: Annotated[
        Literal["auto", "docker", "podman", "apptainer", "bwrap"],
        typer.Option(help="The container engine. This release has bwrap."),
    ] = "auto",
    jobs: Annotated[
        int | None,
        typer.Option("--jobs", "-j", min=1, help="Compilers at once. [default: all cores]"),
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where runs are kept.")] = DEFAULT_OUT,
    timeout: Annotated[
        float | None,
        typer.Option(parser=_seconds, metavar="TIME", help="Give up after this long: 90m, 2h."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the toolchain and the commands; run nothing.")
    ] = False,
    rebuild: Annotated[
        bool, typer.Option("--rebuild", help="Build even if the cache has this build.")
    ] = False,
    refresh_toolchain: Annotated[
        bool, typer.Option("--refresh-toolchain", help="Make the toolchain again.")
    ] = False,
    tarball: Annotated[
        bool, typer.Option("--tarball", help="Also pack the install for deployment.")
    ] = False,
    fail_on: FailOn = "error",
    json_file: JsonFile = None,
    html_file: HtmlFile = None,
) -> None:
    """Build a variant in a container, audit it and write a report."""
    from auditor.build.builder import BuildOptions, usable_cores
    from auditor.build.engines import candidates, choose_engine
    from auditor.build.plan import plan_for
    from auditor.cli.output import check_destinations, deliver
    from auditor.cli.progress import ConsoleProgress
    from auditor.run import REPORT, run_build
    from auditor.spec.load import load_variant

    plan = plan_for(load_variant(variant, overrides or [], for_build=True))
    options = BuildOptions(jobs or usable_cores(), timeout, rebuild, refresh_toolchain)
    if dry_run:
        if json_file or html_file:
            raise UsageError("--dry-run makes no audit, so it takes neither --json nor --html")
        print(plan.describe(candidates(engine)[0], options.jobs))
        return
    check_destinations(json_file, html_file)
    chosen = choose_engine(engine, plan.toolchain)
    with ConsoleProgress() as progress:
        progress.note(f"building {plan.variant.name} with {chosen.name}")
        run = run_build(plan, chosen, options, out, progress, fail_on=fail_on, tarball=tarball)
    deliver(
        run.audit, json_file, html_file, {"Tarball": run.tarball, "Report": run.folder / REPORT}
    )
