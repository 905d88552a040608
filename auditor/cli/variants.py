"""`mpiaudit variants`: inspect variants, and convert them to and from Spack specs."""

import os
import stat
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from auditor.cli.options import VARIANT_HELP, Overrides, complete_variant
from auditor.cli.schema import schema as print_schema
from auditor.core import resources
from auditor.core.errors import UsageError

app = Typer(no_args_is_help=True, help="List, show, validate and convert variants.")
Variants = Annotated[
    list[str], Argument(metavar="NAME|FILE...", autocompletion=complete_variant, help=VARIANT_HELP)
]


@app.command("list")
def list_variants() -> None:
    """List the variants that ship with mpiaudit."""
    from auditor.cli.output import plain_table, write_and_print
    from auditor.spec import shipped
    from auditor.spec.load import load_variant

    table = plain_table("Variant", "Toolchain", "MPICH", "Description")
    for variant in map(load_variant, shipped.names(resources.VARIANTS)):
        table.add_row(variant.name, variant.toolchain, variant.mpich.version, variant.description)
    write_and_print(table)


@app.command()
def show(
    variant: Annotated[
        str, Argument(metavar="NAME|FILE", autocompletion=complete_variant, help=VARIANT_HELP)
    ],
    overrides: Overrides = None,
) -> None:
    """Print a variant as YAML, with inherited and default values."""
    from auditor.spec.load import load_variant

    print(load_variant(variant, overrides or []).as_yaml(), end="")


@app.command()
def validate(variants: Variants, overrides: Overrides = None) -> None:
    """Check variants, and report every error in them."""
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
    """Print the JSON Schema of variant files, for editors."""
    print_schema("variant")


@app.command("from-spack", context_settings={"ignore_unknown_options": True})
def from_spack(
    source: Annotated[
        list[str],
        Argument(
            metavar="SPEC|PATH",
            help="A Spack spec, spack.yaml, spack.lock, spec.json, environment or install prefix.",
        ),
    ],
    overrides: Overrides = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Write one file per variant to this directory.")
    ] = None,
) -> None:
    """Convert each MPICH in a Spack spec to a variant. Notes list what cannot be converted."""
    from auditor.cli.output import print_notes
    from auditor.core.files import write_text
    from auditor.spec.spack import syntax, to_variant

    results = to_variant.from_spack(syntax.join_specs(source), overrides or [])
    if out is None:
        print("---\n".join(result.as_yaml() for result in results), end="")
        # The notes are in the YAML as comments, so they are repeated only if that is out of sight.
        if _is_output_saved():
            print_notes(dict.fromkeys(line for result in results for line in result.notes.lines))
        return
    files = {out / f"{result.variant.name}.yaml": result for result in results}
    if len(files) < len(results):
        raise UsageError("--set name would write several variants to the same file")
    for path, result in files.items():
        if path.exists() and path.read_bytes() != result.as_yaml().encode():
            raise UsageError(f"{path} exists, and differs; remove it, or name another --out")
    for path, result in files.items():
        write_text(path, result.as_yaml())
        print(path, flush=True)
        print_notes(f"    {line}" for line in result.notes.lines)


@app.command("to-spack")
def to_spack(variants: Variants, overrides: Overrides = None) -> None:
    """Convert variants to a spack.yaml. Notes list what cannot be converted."""
    from auditor.cli.output import print_notes
    from auditor.spec.load import load_variant
    from auditor.spec.spack import from_variant

    text, notes = from_variant.to_spack([load_variant(name, overrides or []) for name in variants])
    print(text, end="")
    if not sys.stdout.isatty():
        print_notes(notes.lines)


def _is_output_saved() -> bool:
    with suppress(OSError):
        output, errors = (os.fstat(stream.fileno()) for stream in (sys.stdout, sys.stderr))
        return stat.S_ISREG(output.st_mode) and not os.path.samestat(output, errors)
    return False
