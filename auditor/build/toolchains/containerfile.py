"""Render a toolchain as a Containerfile or as an Apptainer definition file."""

import re
import textwrap
from collections.abc import Iterator

from auditor.build.host import HostError
from auditor.build.mirrors import Mirrors
from auditor.build.toolchains import apt, rpm
from auditor.spec.toolchain import Toolchain

# `docker-daemon:debian:12` is the only URI that has no slash after its transport.
_TRANSPORT = r"([a-z-]+):(?://|(?=/)|(?<=docker-daemon:))"
_REFERENCE = re.compile(rf"(?:{_TRANSPORT})?([\w/][\w./:@+-]*)", re.ASCII)
_PLAIN_PATH = re.compile(r"[^\n\r#{}]+")
_PROGRAMS = {"apt": "apt-get", "dnf": "dnf microdnf yum", "zypper": "zypper"}


def registry_reference(toolchain: Toolchain) -> str:
    transport, name = _transport_and_name(toolchain)
    if transport != "docker":
        raise HostError(f"only Apptainer can start from {toolchain.image}")
    return name


def containerfile(toolchain: Toolchain, mirrors: Mirrors) -> str:
    lines = [f"FROM {registry_reference(toolchain)}", "USER 0"]
    if toolchain.packages:
        lines += ["RUN " + " \\\n    ".join(install_script(toolchain, mirrors))]
    return "\n".join([*lines, ""])


def apptainer_definition(toolchain: Toolchain, mirrors: Mirrors) -> str:
    transport, name = _transport_and_name(toolchain)
    lines = [f"Bootstrap: {transport}", f"From: {name}"]
    if toolchain.packages:
        lines += ["", "%post", *(f"    {line}" for line in install_script(toolchain, mirrors))]
    return "\n".join([*lines, ""])


def _transport_and_name(toolchain: Toolchain) -> tuple[str, str]:
    if toolchain.image_file and _PLAIN_PATH.fullmatch(toolchain.image):
        return "localimage", toolchain.image
    if match := _REFERENCE.fullmatch(toolchain.image):
        return match[1] or "docker", match[2]
    raise HostError(f"{toolchain.image!r} is not an image such as debian:12, or a .sif file")


def install_script(toolchain: Toolchain, mirrors: Mirrors) -> Iterator[str]:
    """Yield shell lines that also work as one line. They use the network only to add packages."""
    if not toolchain.packages:
        return
    names = " ".join(dict.fromkeys(toolchain.packages))
    yield 'set -e; packages="'
    lines = textwrap.wrap(names, 84, break_on_hyphens=False, break_long_words=False)
    yield from (f"  {line}" for line in lines)
    yield '";'
    programs = _PROGRAMS[toolchain.manager]
    yield f"for manager in {programs} ''; do command -v \"$manager\" >/dev/null && break; done;"
    yield 'if [ -z "$manager" ]; then'
    yield f'  echo "E: the image has no {programs.split()[0]}; set manager"; exit 1;'
    yield "fi;"
    yield from (
        apt.install_lines(toolchain, mirrors)
        if toolchain.manager == "apt"
        else rpm.install_lines(toolchain)
    )
