"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from auditor.units import parse_duration, parse_size


def _seconds(text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def _bytes(text: str) -> int:
    try:
        return parse_size(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


MaxUnpacked = Annotated[
    int | None,
    typer.Option(parser=_bytes, metavar="SIZE", help="The most that a package may unpack to."),
]
VariantToBuild = Annotated[
    str, typer.Option(metavar="NAME|FILE", help="A shipped variant or a file.")
]
EngineName = Annotated[
    Literal["auto", "docker", "podman", "apptainer", "bwrap"],
    typer.Option(help="The container engine. This release has bwrap."),
]
Jobs = Annotated[
    int | None,
    typer.Option("--jobs", "-j", min=1, help="Compilers at once. [default: all cores]"),
]
Timeout = Annotated[
    float | None,
    typer.Option(parser=_seconds, metavar="TIME", help="Give up after this long: 90m, 2h."),
]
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
SuggestFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Write the variant with every remedy made.")
]
FailOn = Annotated[
    Literal["error", "warning", "note"], typer.Option(help="The least severity that fails.")
]
