"""`mpiaudit slim`: write a smaller copy of GPU libraries that are already built."""

from contextlib import ExitStack
from typing import Annotated

from typer import Argument, Option

from auditor.cli import options
from auditor.cli.option_groups import Reports, with_option_groups
from auditor.core.errors import UsageError
from auditor.core.names import Codec
from auditor.core.paths import as_paths


@with_option_groups
def slim(
    path: Annotated[
        str, Argument(metavar="PATH", help="A shared library, object, static archive or prefix.")
    ],
    to: Annotated[
        str | None, Option(metavar="PATH", help="Where to write the copy. It must not exist.")
    ] = None,
    keep: Annotated[
        list[str] | None,
        Option(
            metavar="ARCH[,ARCH]",
            help="GPUs that the copy must serve, e.g. sm_90,gfx90a. [default: keep all code]",
        ),
    ] = None,
    variant: Annotated[
        str | None, options.variant_option("Serve the GPUs in this variant's gpu.archs.")
    ] = None,
    codec: Annotated[
        Codec, Option(help="How to compress NVIDIA code. zstd needs driver 550 or later.")
    ] = "lz4",
    dry_run: Annotated[
        bool, Option("--dry-run", help="Only show the sizes that would result.")
    ] = False,
    *,
    reports: Reports,
) -> None:
    """Write a smaller copy of a built GPU library or prefix."""
    from auditor.cli.destinations import check_destinations
    from auditor.cli.output import report_and_exit
    from auditor.core.run_directory import INSTALL
    from auditor.pipeline.load import is_audited_run
    from auditor.spec.load import variant_files
    from auditor.workflows.slim.plan import SlimOptions
    from auditor.workflows.slim.run import check_paths, staged_slimming

    if to is None and not dry_run:
        raise UsageError("name the copy with --to PATH, or use --dry-run")
    (source,), destination = as_paths(path), None if to is None else as_paths(to)[0]
    source = source / INSTALL if is_audited_run(source) else source
    loaded = options.load_optional_variant(variant, None)
    if loaded and not loaded.gpu.archs:
        raise UsageError(f"{variant} has no gpu.archs; name the GPUs with --keep")
    gpus = dict.fromkeys([*_parse_gpus(keep or []), *(loaded.gpu.archs if loaded else [])])
    check_paths(source, destination)
    check_destinations(reports, variant_files(variant, loaded), trees=[source, destination])
    with ExitStack() as stack:
        staged = staged_slimming(
            source, destination, SlimOptions(tuple(gpus), codec), is_dry_run=dry_run
        )
        result = stack.enter_context(staged)
        copy = destination if result.verdict == "pass" and not dry_run else None
        report_and_exit(result, reports, {"Copy": copy}, staged=stack)


def _parse_gpus(lists: list[str]) -> list[str]:
    from auditor.spec.conflicts import suggest_arch
    from auditor.spec.gpus import backend_of

    gpus = []
    for text in lists:
        if not (names := text.replace(",", " ").split()):
            raise UsageError("--keep is empty; check for an unset variable")
        gpus += names
    for gpu in gpus:
        if not backend_of(gpu):
            raise UsageError(f"--keep: {gpu!r} is not an architecture. {suggest_arch(gpu)}")
    return gpus
