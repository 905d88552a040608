"""Render a toolchain as a Containerfile or as an Apptainer definition file."""

import re
import shlex
import textwrap
from collections.abc import Iterator

from auditor.build.host import HostError
from auditor.build.mirrors import Mirrors
from auditor.spec.toolchain import Bootstrap, Toolchain

# `docker-daemon:debian:12` is the only URI that has no slash after its transport.
_TRANSPORT = r"([a-z-]+):(?://|(?=/)|(?<=docker-daemon:))"
_REFERENCE = re.compile(rf"(?:{_TRANSPORT})?([\w/][\w./:@+-]*)", re.ASCII)
_PLAIN_PATH = re.compile(r"[^\n\r#{}]+")
_APT = "apt-get -o Acquire::Retries=3"
# Debian 11's image has the first of these, and Debian 12's the second.
_SOURCE_LISTS = "/etc/apt/sources.list /etc/apt/sources.list.d/debian.sources"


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
    yield "if ! command -v apt-get >/dev/null; then"
    yield '  echo "E: the image has no apt-get, so its toolchain can list no packages"; exit 1;'
    yield "fi;"
    yield "if dpkg-query -Wf '${db:Status-Status}\\n' $packages 2>&1 | grep -qvx installed; then"
    bootstrap = toolchain.bootstrap
    if bootstrap and (edits := list(_apt_source_edits(bootstrap, mirrors))):
        yield f"  if grep -qx VERSION_CODENAME={bootstrap.suite} /etc/os-release; then"
        yield from (f"    {line}" for line in edits)
        yield "  fi;"
    yield f"  export DEBIAN_FRONTEND=noninteractive; {_APT} update;"
    yield f"  {_APT} install --yes --allow-downgrades --no-install-recommends $packages;"
    yield "  apt-get clean; rm -rf /var/lib/apt/lists/*;"
    yield "fi"


def _apt_source_edits(bootstrap: Bootstrap, mirrors: Mirrors) -> Iterator[str]:
    """Yield shell lines that point apt at the archives that a bootstrap would use."""
    if mirrors.is_private(bootstrap):
        raise HostError(
            "the Debian mirror's URL seems to contain a token, which an image would keep; "
            "use --toolchain-from bootstrap"
        )
    lines = mirrors.apt_sources(bootstrap)
    if not bootstrap.security_updates or len(lines) == 1:
        # The image has security updates, and libc6-dev needs the exact same version of libc6.
        pin = rf"Package: *\nPin: release n={bootstrap.suite}*\nPin-Priority: 1001\n"
        yield f"printf '{pin}' > /etc/apt/preferences.d/suite;"
    if lines:
        yield f"rm -f {_SOURCE_LISTS};"
        yield from (f"echo {shlex.quote(line)} >> /etc/apt/sources.list;" for line in lines)
        return
    edits = []
    if bootstrap.components != ["main"]:
        edits += [rf"s,^(deb .*|Components:) main$,\1 {' '.join(bootstrap.components)},"]
    if not bootstrap.security_updates:
        edits += ["/^deb .*security/d", r"s/^Suites: .*-security$/&\nEnabled: no/"]
    if edits:
        yield f"for list in {_SOURCE_LISTS}; do"
        yield f"  [ ! -e $list ] || sed -Ei {shlex.quote('; '.join(edits))} $list;"
        yield "done;"
