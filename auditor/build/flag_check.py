"""Refuse flags that would not reach the compiler as text.

Autotools paste them into makefiles, and hipcc into a shell's command. No quoting would serve both
make and configure's own trials, so they cannot be quoted for the user.
"""

import re

from auditor.errors import UsageError
from auditor.spec.variant import Variant

_OF_MPICH = ("cflags", "cxxflags", "fflags", "cppflags", "ldflags")
_EVEN_IN_QUOTES = re.compile(r"[\n\r`]|\$[({]|(?<!\$)\$(?!\$)|(?<!\\)#")
_QUOTED = re.compile(r"\\.|'[^']*'|" r'"[^"]*"')
_OUTSIDE_QUOTES = re.compile(r"""[;&|<>'"]""")


def check_flags(variant: Variant) -> None:
    flags = {f"mpich.{key}": getattr(variant.mpich, key) for key in _OF_MPICH}
    for key, words in (flags | {"gpu.flags": variant.gpu.flags}).items():
        line = " ".join(words)
        if found := _EVEN_IN_QUOTES.search(line) or _OUTSIDE_QUOTES.search(_QUOTED.sub("", line)):
            raise UsageError(
                f"{key} has {found[0]!r}, which make or its shell would act on: {line!r}\n"
                "    In a [list], write a dollar as \\$$, and put a backslash before ; & | < > # "
                "or a lone quote."
            )
