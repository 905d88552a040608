import json
from typing import Annotated

import typer

from auditor import resources
from auditor.cli.options import Overrides

app = typer.Typer(no_args_is_help=True, help="List, show and check variants.")


@app.command("list")
def list_variants() -> None:
    """List the shipped variants."""
    from auditor.cli.output import console, listing
    from auditor.spec import shipped
    from auditor.spec.load import load_variant

    table = listing("Variant", "Toolchain", "MPICH", "For")
    for variant in map(load_variant, shipped.names(resources.VARIANTS)):
        table.add_row(variant.name, variant.toolchain, variant.mpich.version, variant.description)
    console().print(table)


@app.command()
def show(
    variant: Annotated[str, typer.Argument(metavar="NAME|FILE")], overrides: Overrides = None
) -> None:
    """Print a variant as YAML, with `extends` and defaults filled in."""
    from auditor.spec.load import load_variant

    print(load_variant(variant, overrides or []).as_yaml(), end="")


@app.command()
def validate(
    variants: Annotated[list[str], typer.Argument(metavar="NAME|FILE...")],
    overrides: Overrides = None,
) -> None:
    """Report every mistake in these variants."""
    from auditor.spec.load import load_variant
    from auditor.spec.problems import SpecError

    problems = []
    for reference in variants:
        try:
            variant = load_variant(reference, overrides or [], for_build=True)
        except SpecError as error:
            problems += error.problems
        else:
            print(f"{reference}: valid{'' if variant.toolchain else ', for `audit` only'}")
    if problems:
        raise SpecError(problems)


@app.command()
def schema() -> None:
    """Print the JSON Schema of a variant, for editors."""
    from auditor.spec.variant import json_schema

    print(json.dumps(json_schema(), indent=2))
