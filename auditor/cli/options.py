"""Options that several commands share, and their shell completion."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

import typer

from auditor.core import resources
from auditor.core.units import MIN_MEMORY, parse_duration, parse_percent, parse_size

if TYPE_CHECKING:
    from auditor.spec.variant import Variant
Cpus = Annotated[
    float | None,
    typer.Option(min=0.01, max=1e6, metavar="N", help="The most CPUs that it may use."),
]
CcacheFlag = Annotated[
    bool,
    typer.Option(envvar="MPIAUDIT_CCACHE", help="Keep compiled objects for the next build."),
]
BaselinePaths = Annotated[
    list[str] | None,
    typer.Option(
        metavar="PATH", help="An earlier install or saved audit; repeat it for several packages."
    ),
]
Jobs = Annotated[
    int | None,
    typer.Option("--jobs", "-j", min=1, help="Compilers at once. [default: all cores]"),
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a key of the variant; VALUE is YAML."),
]
JsonFile = Annotated[
    Path | None,
    typer.Option("--json", metavar="FILE", help="Write JSON here; - for standard output."),
]
WaiverFiles = Annotated[
    list[Path] | None, typer.Option(metavar="FILE", help="Findings that are accepted for now.")
]
ResultBaseline = Annotated[
    list[str] | None, typer.Option(metavar="FILE", help="Earlier results to compare with.")
]
MeasureFlag = Annotated[bool, typer.Option("--measure", help="Also run the probe of `measure`.")]
SuggestFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Write the variant with every remedy made.")
]
FailOn = Annotated[
    Literal["error", "warning", "note"], typer.Option(help="The least severity that fails.")
]


def variant_names(incomplete: str) -> list[str]:
    from auditor.spec import shipped

    return [name for name in shipped.names(resources.VARIANTS) if name.startswith(incomplete)]


def rule_ids(incomplete: str) -> list[str]:
    from auditor.core.rule_ids import RuleId

    return [rule for rule in get_args(RuleId) if rule.startswith(incomplete)]


def duration_option(text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def size_option(text: str) -> int:
    try:
        return parse_size(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def _percent_in(text: str) -> float:
    try:
        return parse_percent(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def optional_variant(variant: str | None, overrides: list[str] | None) -> "Variant | None":
    """For the commands in which `--set` works without `--variant`."""
    from auditor.spec.load import load_variant

    return load_variant(variant, overrides or []) if variant is not None or overrides else None


def memory_option(text: str) -> int:
    if (size := size_option(text)) < MIN_MEMORY:
        raise typer.BadParameter(f"{text!r} is too little for a container; write it like 16GB")
    return size


def text_option(text: str) -> str:
    """For what is saved as it was typed."""
    try:
        text.encode()
    except UnicodeEncodeError:
        raise typer.BadParameter(f"{text!a} is not UTF-8") from None
    return text


def _night(text: str) -> str:
    if not re.fullmatch(r"\w[\w.+-]{0,99}", text, re.ASCII):
        raise typer.BadParameter(f"{text!r} is not a name; use letters, digits and . _ + -")
    return text


NightName = Annotated[
    str | None,
    typer.Option(parser=_night, metavar="NAME", help="Which night, as in 2026-03-01 or run-41."),
]
MaxUnpacked = Annotated[
    int | None,
    typer.Option(parser=size_option, metavar="SIZE", help="The most that a package may unpack to."),
]


def variant_option(meaning: str) -> Any:
    return typer.Option(metavar="NAME|FILE", autocompletion=variant_names, help=meaning)


VariantToBuild = Annotated[str, variant_option("A shipped variant or a file.")]
Memory = Annotated[
    int | None,
    typer.Option(
        parser=memory_option, metavar="SIZE", help="The most memory that it may use: 16GB."
    ),
]
Timeout = Annotated[
    float | None,
    typer.Option(parser=duration_option, metavar="TIME", help="Give up after this long: 90m, 2h."),
]
Tolerance = Annotated[
    float | None,
    typer.Option(parser=_percent_in, metavar="N%", help="How much slower may pass. [default: 10%]"),
]
