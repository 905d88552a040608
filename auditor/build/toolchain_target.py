"""Describe the toolchain's libraries that an install loads, which stand in for the nodes'."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from auditor.build.engines.base import Container
from auditor.build.image import Image
from auditor.build.log import BuildLog
from auditor.build.plan import Plan
from auditor.build.steps import BUILD_DIR, Command
from auditor.build.toolchains import conda_layout
from auditor.core.model.target import Target
from auditor.inventory.target.open import open_targets
from auditor.inventory.target.save import describe
from auditor.inventory.tree import walk

_COPY = "toolchain-libraries"
# An image may be inside a daemon, so the libraries are copied out, each to its own path in $0.
# A toolchain has a GPU's driver only as a stub, which has the driver's symbols.
_SCRIPT = r"""
set -f; out=$0 install=$1; shift
system=$(set +f; cat /etc/ld.so.conf /etc/ld.so.conf.d/*.conf 2>/dev/null | grep ^/;
  ls -d /usr/lib/"$(uname -m | sed s/ppc/powerpc/)"-linux-* /lib/"$(uname -m)"-linux-* 2>/dev/null)
system="$* $system /lib64 /usr/lib64 /lib /usr/lib"
mkdir -p "$out/etc"; printf '%s\n' $system > "$out/etc/ld.so.conf"
copy() (
  for pattern in "%s" "stubs/%s"; do for directory in $2 $system; do
    from=$directory/$(printf "$pattern" "$1"); [ "$pattern" = %s ] || from=${from%.1}
    [ -f "$from" ] || continue
    [ ! -e "$out$directory/$1" ] || exit 0
    mkdir -p "$out$directory" && cp -L "$from" "$out$directory/$1" && copy_needed "$from" "$2"
    exit
  done; done
)
copy_needed() (
  tags=$(readelf -Wd "$1" 2>/dev/null)
  paths=$(echo "$tags" | sed -n 's/.*PATH).*\[\(.*\)\]/\1/p' | tr : '\n' |
    sed "s,^\$[{]*ORIGIN[}]*,${1%/*}," | grep ^/)
  for name in $(echo "$tags" | sed -n 's/.*(NEEDED).*\[\([^/]*\)\]/\1/p'); do
    case "$own" in *"/$name/"*) ;; *) copy "$name" "$paths $2" || exit; esac
  done
)
own=$(find "$install" -name '*.so*' | sed 's,.*/\(.*\),/\1/,')
copy libc.so.6 && find "$install" -type f \( -perm -u+x -o -name '*.so*' \) | while read -r file; do
  copy_needed "$file" || exit
done
"""


def describe_toolchain(
    plan: Plan, image: Image, container: Container, work: Path, log: BuildLog
) -> Target:
    """`work` is the host's copy of the build directory."""
    directories = list(_library_directories(plan, image))
    destination = f"{BUILD_DIR}/{_COPY}"
    command = Command(("sh", "-c", _SCRIPT, destination, plan.recipe.install_dir, *directories))
    start = partial(container.run, command, deadline=log.deadline)
    log.run("copy the toolchain's libraries that the install needs", start, compiles=False)
    container.collect(destination, deadline=log.deadline)
    copy = work / _COPY
    with open_targets([copy]) as (system,):
        facts = {
            "name": f"toolchain {plan.toolchain.name}",
            "is_toolchain": True,
            "page_size": None,
        }
        system = system._replace(facts=system.facts.model_copy(update=facts))
        return describe(system, [f"/{directory}" for directory in walk(copy).directories])


def _library_directories(plan: Plan, image: Image) -> Iterator[str]:
    """Yield what nodes are assumed to search, beyond the image's own ld.so.conf."""
    toolchain = plan.toolchain
    if toolchain.conda and toolchain.conda.glibc:
        yield conda_layout.GLIBC
    yield from filter(None, image.environment.get("LD_LIBRARY_PATH", "").split(":"))
    yield from (path for path in plan.variant.policy.library_path or () if path.startswith("/"))
    if toolchain.conda:
        yield from conda_layout.LIBRARY_PATH.split(":")
    if (kit := toolchain.kit(plan.variant.gpu.backend)) and kit.prefix != "/usr":
        yield from (f"{kit.prefix}/lib64", f"{kit.prefix}/lib")
