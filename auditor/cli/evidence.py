"""`mpiaudit evidence`: check the output of benchmarks and profilers."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from auditor.cli import options
from auditor.cli.option_groups import Reports, with_option_groups
from auditor.core.paths import as_paths


@with_option_groups
def evidence(
    files: Annotated[
        list[str],
        Argument(
            metavar="FILE...",
            help="IMB or OSU benchmark output, a Caliper mpi-report, a table of memory use by "
            "node count, or results saved by `measure`.",
        ),
    ],
    baseline: options.ResultBaseline = None,
    tolerance: options.Tolerance = None,
    binary: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="The benchmark's executable, to check how it was compiled."),
    ] = None,
    nodes: Annotated[
        int | None, Option(min=1, metavar="N", help="Extrapolate memory use to this many nodes.")
    ] = None,
    variant: Annotated[
        str | None, options.variant_option("Variant whose `scale` and `policy` apply.")
    ] = None,
    overrides: options.Overrides = None,
    waivers: options.WaiverFiles = None,
    fail_on: options.FailOn = "error",
    *,
    reports: Reports,
) -> None:
    """Check benchmark results, profiles and memory measurements."""
    from auditor.cli.destinations import check_destinations
    from auditor.cli.output import report_and_exit
    from auditor.pipeline.evidence import check_evidence, read_evidence, waive_evidence
    from auditor.spec.load import variant_files
    from auditor.spec.waivers import load_waivers

    paths, baseline_paths = as_paths(files), as_paths(baseline or [])
    expected = options.load_optional_variant(variant, overrides)
    other_inputs = [*(binary or []), *variant_files(variant, expected), *(waivers or [])]
    check_destinations(reports, [*paths, *baseline_paths, *other_inputs])
    result = check_evidence(
        read_evidence(paths),
        read_evidence(baseline_paths),
        tolerance=tolerance,
        variant=expected,
        nodes=nodes,
        binaries=binary or (),
        fail_on=fail_on,
    )
    if waivers:
        result = waive_evidence(result, load_waivers(*waivers), expected)
    report_and_exit(result, reports)
