"""Headings that share a line with something else, because a newline was lost.

Rows that share a line are separated in `body`, where their columns are known.
"""

import re
from itertools import pairwise

from auditor.formats.results.lines import unlabelled

_IMB_HEADER = r"(?:Group\s+)?(?:#bytes\s+)?#repetitions\s"
# After a quotation mark it is part of a command, such as grep's pattern.
_KNOWN = re.compile(
    rf"""(?<![#'"`])(?:{_IMB_HEADER}|#-----|#\s+(?:OSU |Size\s|Datatype: |Number of |Intel"""
    r"|Send Buffer on |Rank 0 Memory on |Window creation: |Synchronization: |\[ pairs: "
    r"|Benchmarking |MODE: |!! |All processes entering))"
)
_START = re.compile(rf"{_IMB_HEADER}|(?<!#)#++(?=[ -]|$)")
_HEADER = re.compile(rf"{_IMB_HEADER}|#?\s*(?:Size\s|Avg Latency|Overall[ (])")
_FIRST_ROW = re.compile(r"(?<=[\])a-z])\s*+\d[\d.]*+(?:\s+\d|$)")
_WITH_A_KNOWN_END = re.compile(r"#\s*(?:Datatype: \w+\.|OSU .{1,100}? Test v\d\S*)")


def separated(text: str) -> list[str]:
    """The lines that were printed. There is always at least one."""
    first = 0
    if not text.startswith("#"):
        known = _KNOWN.search(text)
        first = known.start() if known else len(text)
    starts = [0, *(each.start() for each in _START.finditer(text, first)), len(text)]
    parts = (text[start:end].strip() for start, end in pairwise(starts))
    return [line for part in parts for line in _heading_and_rest(part) if line] or [""]


def _heading_and_rest(text: str) -> tuple[str, str]:
    end = len(text)
    if heading := _WITH_A_KNOWN_END.match(text):
        end = heading.end()
    elif _HEADER.match(text) and (row := _FIRST_ROW.search(text)):
        end = row.start()
    return text[:end], unlabelled(text[end:])
