"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a key of the variant; VALUE is YAML."),
]
JsonFile = Annotated[
    Path | None,
    typer.Option("--json", metavar="FILE", help="Write JSON here; - for standard output."),
]
HtmlFile = Annotated[
    Path | None, typer.Option("--html", metavar="FILE", help="Write the HTML report here.")
]
FailOn = Annotated[
    Literal["error", "warning", "note"], typer.Option(help="The least severity that fails.")
]
