"""Groups of options that a command takes as one argument."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from auditor.cli.options import JsonFile

if TYPE_CHECKING:
    from auditor.build.engines.base import EngineOptions


class OptionGroup:
    """A dataclass whose fields are options."""


@dataclass(frozen=True)
class Reports(OptionGroup):
    """Where to write each format. The fields are named as in `report.formats.FORMATS`."""

    json: JsonFile = None
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write an HTML report.")] = None


@dataclass(frozen=True)
class CiReports(Reports):
    markdown: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write Markdown, for a pull request.")
    ] = None
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write JUnit XML.")] = None
    sarif: Annotated[Path | None, typer.Option(metavar="FILE", help="Write SARIF 2.1.0.")] = None


@dataclass(frozen=True)
class EngineChoice(OptionGroup):
    engine: Annotated[
        Literal["auto", "docker", "podman", "apptainer", "bwrap"],
        typer.Option(envvar="MPIAUDIT_ENGINE", help="Container engine; auto picks one that works."),
    ] = "auto"
    toolchain_from: Annotated[
        Literal["auto", "image", "bootstrap"],
        typer.Option(
            envvar="MPIAUDIT_TOOLCHAIN_FROM",
            help="Start the toolchain from its image, or bootstrap it from a Debian mirror.",
        ),
    ] = "auto"
    debian_mirror: Annotated[
        list[str] | None,
        typer.Option(
            envvar="MPIAUDIT_DEBIAN_MIRROR",
            metavar="[SUITE=]URL",
            help="Mirror to take Debian packages from.",
        ),
    ] = None
    source_mirror: Annotated[
        str | None,
        typer.Option(
            envvar="MPIAUDIT_SOURCE_MIRROR",
            metavar="URL|DIR",
            help="Where to look for source archives first.",
        ),
    ] = None
    image_network: Annotated[
        str | None,
        typer.Option(
            envvar="MPIAUDIT_IMAGE_NETWORK",
            metavar="NAME",
            help="Network in which Docker or Podman installs packages.",
        ),
    ] = None

    def options(self, cpus: float | None = None, memory: int | None = None) -> "EngineOptions":
        from auditor.build.engines.base import EngineOptions
        from auditor.build.mirrors import read_mirrors

        mirrors = read_mirrors(self.debian_mirror or [], self.source_mirror)
        return EngineOptions(self.toolchain_from, mirrors, cpus, memory, self.image_network)


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer each group's fields as options, and pass the command the groups."""
    parameters, groups = list[inspect.Parameter](), {}
    for name, parameter in inspect.signature(command).parameters.items():
        kind = parameter.annotation
        if isinstance(kind, type) and issubclass(kind, OptionGroup):
            groups[name] = kind, (fields := inspect.signature(kind).parameters)
            parameters += (field.replace(kind=field.KEYWORD_ONLY) for field in fields.values())
        else:
            parameters.append(parameter)

    @wraps(command)
    def expanded(**values: Any) -> None:
        for name, (kind, fields) in groups.items():
            values[name] = kind(**{field: values.pop(field) for field in fields})
        command(**values)

    expanded.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    expanded.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return expanded
