from pathlib import Path
from typing import Annotated

import typer

from auditor.cli.option_groups import Reports, with_option_groups
from auditor.cli.options import (
    FailOn,
    Overrides,
    ResultBaseline,
    Tolerance,
    WaiverFiles,
    optional_variant,
    variant_option,
)
from auditor.core.paths import as_paths


@with_option_groups
def evidence(
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE...",
            help="IMB's or OSU's output, Caliper's mpi-report, a table of memory against nodes, "
            "or a saved measurement.",
        ),
    ],
    baseline: ResultBaseline = None,
    tolerance: Tolerance = None,
    binary: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="The benchmark's program, to see how it was compiled."),
    ] = None,
    nodes: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Project memory to this many nodes.")
    ] = None,
    variant: Annotated[str | None, variant_option("For its scale and its policy.")] = None,
    overrides: Overrides = None,
    waivers: WaiverFiles = None,
    fail_on: FailOn = "error",
    *,
    reports: Reports,
) -> None:
    """Read benchmarks, profiles and tables of memory, and judge them."""
    from auditor.cli.destinations import check_destinations
    from auditor.cli.output import deliver
    from auditor.pipeline.evidence import check_evidence, read_evidence, waive_evidence
    from auditor.spec.load import variant_files
    from auditor.spec.waivers import load_waivers

    paths, earlier = as_paths(files), as_paths(baseline or [])
    asked = optional_variant(variant, overrides)
    reads = [*paths, *earlier, *(binary or []), *variant_files(variant, asked), *(waivers or [])]
    check_destinations(reports, reads)
    result = check_evidence(
        read_evidence(paths),
        read_evidence(earlier),
        tolerance=tolerance,
        variant=asked,
        nodes=nodes,
        binaries=binary or (),
        fail_on=fail_on,
    )
    if waivers:
        result = waive_evidence(result, load_waivers(*waivers), asked)
    deliver(result, reports)
