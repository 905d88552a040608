from typing import Annotated, Literal

import typer

Described = Literal[
    "variant", "audit", "diff", "forecast", "matrix", "measure", "evidence", "signoff"
]


def schema(
    name: Annotated[
        Described, typer.Argument(help="A variant, or what a command's --json writes.")
    ],
) -> None:
    """Print a JSON Schema."""
    from auditor.spec.schemas import schema_text

    print(schema_text(name), end="")
