"""Options that several commands share, with their parsers and shell completion."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar, get_args

from typer import BadParameter, Option

from auditor.core import resources
from auditor.core.names import Severity
from auditor.core.units import MIN_MEMORY, parse_duration, parse_percent, parse_size

if TYPE_CHECKING:
    from auditor.spec.variant import Variant

_Value = TypeVar("_Value")
FAIL_ON_HELP = "Fail on findings of this severity or higher."
VARIANT_HELP = "Name of a shipped variant, or a variant file."


def complete_variant(incomplete: str) -> list[str]:
    from auditor.spec import shipped

    return [name for name in shipped.names(resources.VARIANTS) if name.startswith(incomplete)]


def complete_rule(incomplete: str) -> list[str]:
    from auditor.core.rule_ids import RuleId

    return [rule for rule in get_args(RuleId) if rule.startswith(incomplete)]


def load_optional_variant(variant: str | None, overrides: list[str] | None) -> "Variant | None":
    """Load the variant for a command in which `--set` also works without `--variant`."""
    from auditor.spec.load import load_variant

    return load_variant(variant, overrides or []) if variant is not None or overrides else None


def _as_option_parser(parse: Callable[[str], _Value]) -> Callable[[str], _Value]:
    """Show the message of a parser's ValueError, which typer would otherwise drop."""

    def parser(text: str) -> _Value:
        try:
            return parse(text)
        except ValueError as error:
            raise BadParameter(str(error)) from None

    return parser


def _parse_memory(text: str) -> int:
    if (size := parse_size(text)) < MIN_MEMORY:
        raise ValueError(f"{text!r} is too little memory for a container; write it like 16GB")
    return size


def _parse_night(text: str) -> str:
    if not re.fullmatch(r"\w[\w.+-]{0,99}", text, re.ASCII):
        raise BadParameter(f"{text!r} is not a name; use letters, digits and . _ + -")
    return text


def _require_utf8(text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise BadParameter(f"{text!a} is not UTF-8") from None
    return text


def duration_option(help: str) -> Any:
    return Option(parser=_as_option_parser(parse_duration), metavar="TIME", help=help)


def size_option(help: str) -> Any:
    return Option(parser=_as_option_parser(parse_size), metavar="SIZE", help=help)


def memory_option(help: str) -> Any:
    return Option(parser=_as_option_parser(_parse_memory), metavar="SIZE", help=help)


def text_option(metavar: str, help: str) -> Any:
    """Declare an option whose text is saved in a document, and so must be UTF-8."""
    return Option(parser=_require_utf8, metavar=metavar, help=help)


def variant_option(help: str) -> Any:
    return Option(metavar="NAME|FILE", autocompletion=complete_variant, help=help)


def jobs_option(help: str) -> Any:
    return Option("--jobs", "-j", min=1, metavar="N", help=f"{help} [default: all cores]")


BaselinePaths = Annotated[
    list[str] | None,
    Option(metavar="PATH", help="Earlier install or audit to compare with. Repeat per package."),
]
CcacheFlag = Annotated[
    bool, Option(envvar="MPIAUDIT_CCACHE", help="Keep compiled objects for the next build.")
]
Cpus = Annotated[
    float | None, Option(min=0.01, max=1e6, metavar="N", help="CPU limit for the container.")
]
DryRunRemoval = Annotated[bool, Option("--dry-run", help="Only show what would be removed.")]
FailOn = Annotated[Severity, Option(help=FAIL_ON_HELP)]
Jobs = Annotated[int | None, jobs_option("Number of files to compile in parallel.")]
JsonFile = Annotated[
    Path | None, Option("--json", metavar="FILE", help="Write JSON; use - for standard output.")
]
MaxUnpacked = Annotated[int | None, size_option("Limit on a package's unpacked size, e.g. 50GB.")]
MeasureFlag = Annotated[bool, Option("--measure", help="Also run `measure` on the built MPI.")]
Memory = Annotated[int | None, memory_option("Memory limit for the container, e.g. 16GB.")]
NightName = Annotated[
    str | None,
    Option(parser=_parse_night, metavar="NAME", help="Night (run of a matrix), e.g. 2026-03-01."),
]
OutDirectory = Annotated[Path, Option(metavar="DIR", help="Directory for results and logs.")]
Overrides = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Override a key of the variant; VALUE is YAML."),
]
RebuildFlag = Annotated[bool, Option("--rebuild", help="Ignore cached builds and objects.")]
ResultBaseline = Annotated[
    list[str] | None, Option(metavar="FILE", help="Earlier results to compare with.")
]
SuggestFile = Annotated[
    Path | None, Option(metavar="FILE", help="Write a variant that applies every size fix.")
]
Timeout = Annotated[float | None, duration_option("Stop after this long, e.g. 90m or 2h.")]
Tolerance = Annotated[
    float | None,
    Option(
        parser=_as_option_parser(parse_percent),
        metavar="N%",
        help="Allowed slowdown compared with the baseline. [default: 10%]",
    ),
]
WaiverFiles = Annotated[
    list[Path] | None, Option(metavar="FILE", help="File of waivers (accepted findings).")
]
