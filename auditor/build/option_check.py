"""Which of a configure command's options no script knew. MPICH turns autoconf's own check off."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

_OPTION = re.compile(r"--(with|enable|disable)(?:out)?-([\w.+-]+)")
# Not only those in --help: a script may read a variable that it never declared.
_VARIABLE = re.compile(rb"\b(?:with|enable)_\w+")


def unknown_options(arguments: Sequence[str], scripts: Iterable[Path]) -> list[str]:
    known = {name.decode() for path in scripts for name in _VARIABLE.findall(path.read_bytes())}
    return [
        argument
        for argument in arguments
        if (match := _OPTION.match(argument))
        and re.sub("[-+.]", "_", f"{match[1].replace('disable', 'enable')}_{match[2]}") not in known
    ]
