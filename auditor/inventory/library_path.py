"""The folders that an install's own files give the loader: ld.so.conf, modules, vars.sh."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from auditor.inventory.inputs import Tree
from auditor.inventory.location import Mapping, normalised
from auditor.inventory.packaging import text_of

_LOADER_CONF = re.compile(r"(.*/)?ld\.so\.conf(\.d/.*\.conf)?")
_ENVIRONMENT = re.compile(r".*(modulefiles/.*|activate\.d/.*\.sh|(vars|init|env)[^/]*\.sh)")
# A variable in the syntax of sh, Tcl or Lua, which is taken for some folder of the install.
_FOLDER = re.compile(r"""(\$\{?\w{1,99}+\}?|\w{1,99}, *["'])?([/\w.+-]{0,999}\blib[/\w.+-]*)""")


def library_path(trees: Sequence[Tree], mapping: Mapping) -> list[str]:
    homes = {posixpath.dirname(mapping.home(name)) for tree in trees for name in tree.files}
    named = {
        (bool(variable), normalised(f"/{folder}"))
        for line in _lines(trees, _ENVIRONMENT)
        if "LD_LIBRARY_PATH" in line
        for variable, folder in _FOLDER.findall(line)
    }
    tails = tuple(tail for is_a_tail, tail in named if is_a_tail)
    whole = {folder for is_a_tail, folder in named if not is_a_tail}
    return sorted(whole | {home for home in homes if home.endswith(tails)})


def ldconfig_folders(trees: Sequence[Tree]) -> list[str]:
    lines = _lines(trees, _LOADER_CONF)
    return list(dict.fromkeys(normalised(line) for line in lines if line.startswith("/")))


def _lines(trees: Sequence[Tree], names: re.Pattern[str]) -> Iterator[str]:
    """Without comments."""
    for tree in trees:
        for name in sorted(filter(names.fullmatch, tree.files)):
            yield from (line.partition("#")[0].strip() for line in text_of(tree, name).splitlines())
