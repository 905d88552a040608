"""Groups of options that a command receives as one argument."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from auditor.cli.options import JsonFile

if TYPE_CHECKING:
    from auditor.build.engines.base import EngineOptions


class OptionGroup:
    """Base class of the dataclasses whose fields are command-line options."""


@dataclass(frozen=True)
class Reports(OptionGroup):
    """Where to write each report. The field names are the formats in `report.formats.FORMATS`."""

    json: JsonFile = None
    html: Annotated[Path | None, Option(metavar="FILE", help="Write an HTML report.")] = None


@dataclass(frozen=True)
class CiReports(Reports):
    markdown: Annotated[Path | None, Option(metavar="FILE", help="Write a Markdown report.")] = None
    junit: Annotated[Path | None, Option(metavar="FILE", help="Write JUnit XML.")] = None
    sarif: Annotated[Path | None, Option(metavar="FILE", help="Write SARIF 2.1.0.")] = None


@dataclass(frozen=True)
class AuditReports(CiReports):
    sbom: Annotated[Path | None, Option(metavar="FILE", help="Write a CycloneDX SBOM.")] = None


@dataclass(frozen=True)
class EngineChoice(OptionGroup):
    engine: Annotated[
        Literal["auto", "docker", "podman", "apptainer", "bwrap"],
        Option(envvar="MPIAUDIT_ENGINE", help="Container engine; auto picks one that works."),
    ] = "auto"
    toolchain_from: Annotated[
        Literal["auto", "image", "bootstrap"],
        Option(
            envvar="MPIAUDIT_TOOLCHAIN_FROM",
            help="Create the toolchain from a container image, or bootstrap it from Debian.",
        ),
    ] = "auto"
    debian_mirror: Annotated[
        list[str] | None,
        Option(
            envvar="MPIAUDIT_DEBIAN_MIRROR", metavar="[SUITE=]URL", help="Debian mirror to use."
        ),
    ] = None
    conda_mirror: Annotated[
        str | None,
        Option(
            envvar="MPIAUDIT_CONDA_MIRROR",
            metavar="URL|DIR",
            help="Copy of the conda-forge channel to use.",
        ),
    ] = None
    source_mirror: Annotated[
        str | None,
        Option(
            envvar="MPIAUDIT_SOURCE_MIRROR",
            metavar="URL|DIR",
            help="Where to look for source archives first.",
        ),
    ] = None
    image_network: Annotated[
        str | None,
        Option(
            envvar="MPIAUDIT_IMAGE_NETWORK",
            metavar="NAME",
            help="Network that Docker or Podman uses to install packages.",
        ),
    ] = None

    def options(self, cpus: float | None = None, memory: int | None = None) -> "EngineOptions":
        from auditor.build.engines.base import EngineOptions
        from auditor.build.mirrors import read_mirrors

        mirrors = read_mirrors(self.debian_mirror or [], self.source_mirror, self.conda_mirror)
        return EngineOptions(self.toolchain_from, mirrors, cpus, memory, self.image_network)


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Give typer each group's fields as separate options, and pass the command the groups."""
    parameters, groups = list[inspect.Parameter](), {}
    for name, parameter in inspect.signature(command).parameters.items():
        group = parameter.annotation
        if isinstance(group, type) and issubclass(group, OptionGroup):
            groups[name] = group, (fields := inspect.signature(group).parameters)
            parameters += fields.values()
        else:
            parameters.append(parameter)
    # Keyword-only parameters may come in any order, with or without defaults.
    parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]

    @wraps(command)
    def wrapper(**values: Any) -> None:
        for name, (group, fields) in groups.items():
            values[name] = group(**{field: values.pop(field) for field in fields})
        command(**values)

    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper
