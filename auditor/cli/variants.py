import sys
from pathlib import Path
from typing import Annotated

import typer

from auditor.cli.options import Overrides, variant_names
from auditor.cli.schema import schema as print_schema
from auditor.core import resources
from auditor.core.errors import UsageError

app = typer.Typer(no_args_is_help=True, help="List, show, check and convert variants.")


@app.command("list")
def list_variants() -> None:
    """List the shipped variants."""
    from auditor.cli import output
    from auditor.spec import shipped
    from auditor.spec.load import load_variant

    table = output.plain_table("Variant", "Toolchain", "MPICH", "For")
    for variant in map(load_variant, shipped.names(resources.VARIANTS)):
        table.add_row(variant.name, variant.toolchain, variant.mpich.version, variant.description)
    output.show(table, [])


@app.command()
def show(
    variant: Annotated[str, typer.Argument(metavar="NAME|FILE", autocompletion=variant_names)],
    overrides: Overrides = None,
) -> None:
    """Print a variant as YAML, with `extends` and defaults filled in."""
    from auditor.spec.load import load_variant

    print(load_variant(variant, overrides or []).as_yaml(), end="")


@app.command()
def validate(
    variants: Annotated[
        list[str], typer.Argument(metavar="NAME|FILE...", autocompletion=variant_names)
    ],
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
    print_schema("variant")


@app.command("from-spack", context_settings={"ignore_unknown_options": True})
def from_spack(
    source: Annotated[
        list[str],
        typer.Argument(
            metavar="SPEC|PATH",
            help="A spec; a spack.yaml, spack.lock or spec.json; an environment or a prefix.",
        ),
    ],
    overrides: Overrides = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write a file for each variant here.")
    ] = None,
) -> None:
    """Print each MPICH of a Spack spec as a variant, and name what cannot be carried over."""
    from auditor.cli.output import print_notes
    from auditor.core.files import write_text
    from auditor.spec.spack import syntax, to_variant

    converted = to_variant.from_spack(syntax.join_specs(source), overrides or [])
    if out is None:
        print("---\n".join(each.as_yaml() for each in converted), end="")
        if not sys.stdout.isatty():
            print_notes(dict.fromkeys(line for each in converted for line in each.notes.lines))
        return
    files = {out / f"{each.variant.name}.yaml": each for each in converted}
    if len(files) < len(converted):
        raise UsageError("--set name would give several variants one file")
    for path, each in files.items():
        if path.exists() and path.read_bytes() != each.as_yaml().encode():
            raise UsageError(f"{path} exists, and differs; remove it, or name another --out")
    for path, each in files.items():
        write_text(path, each.as_yaml())
        print(path, flush=True)
        print_notes(f"    {line}" for line in each.notes.lines)


@app.command("to-spack")
def to_spack(
    variants: Annotated[
        list[str], typer.Argument(metavar="NAME|FILE...", autocompletion=variant_names)
    ],
    overrides: Overrides = None,
) -> None:
    """Print a spack.yaml for these variants, and name what cannot be carried over."""
    from auditor.cli.output import print_notes
    from auditor.spec.load import load_variant
    from auditor.spec.spack import from_variant

    text, notes = from_variant.to_spack([load_variant(each, overrides or []) for each in variants])
    print(text, end="")
    if not sys.stdout.isatty():
        print_notes(notes.lines)
