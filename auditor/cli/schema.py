"""`mpiaudit schema`: print the JSON Schema of a document."""

from typing import Annotated, Literal

from typer import Argument

Described = Literal[
    "variant",
    "audit",
    "diff",
    "forecast",
    "matrix",
    "measure",
    "evidence",
    "signoff",
    "slim",
    "target",
]


def schema(
    name: Annotated[Described, Argument(help="`variant`, or the command that writes the JSON.")],
) -> None:
    """Print the JSON Schema of variant files or of --json output."""
    from auditor.spec.schemas import schema_text

    print(schema_text(name), end="")
