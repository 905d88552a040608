"""`mpiaudit target`: describe the system that installs will run on."""

from typing import Annotated

from typer import Argument, Option

from auditor.cli.option_groups import Reports
from auditor.cli.options import JsonFile, MaxUnpacked
from auditor.core.paths import as_paths


def target(
    root: Annotated[
        str,
        Argument(
            metavar="[ROOT]",
            help="A root directory or an image. [default: this host]",
            show_default=False,
        ),
    ] = "/",
    directory: Annotated[
        list[str] | None,
        Option(metavar="DIR", help="Also record this directory's libraries, such as a site's UCX."),
    ] = None,
    max_unpacked: MaxUnpacked = None,
    json_file: JsonFile = None,
) -> None:
    """Describe this host, or a root, for `audit --target`."""
    from rich.console import Group

    from auditor.cli.destinations import STANDARD_OUTPUT, check_destinations
    from auditor.cli.output import write_and_print
    from auditor.inventory.target.open import open_targets
    from auditor.inventory.target.save import describe
    from auditor.report.requirements import describe_target
    from auditor.report.widgets import text

    paths = as_paths(root)
    check_destinations(Reports(json_file), [path for path in paths if path.is_file()])
    with open_targets(paths, max_unpacked) as (system,):
        result = describe(system, directory or ())
    lines = [describe_target(result.system), f"Libraries: {len(result.libraries):,}"]
    if json_file != STANDARD_OUTPUT:
        lines.append(f"Target: {json_file}" if json_file else "Save it with --json FILE.")
    write_and_print(Group(*map(text, lines)), [(json_file, result.as_json)])
