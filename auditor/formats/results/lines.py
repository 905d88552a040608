"""Output as people paste it: behind launchers' labels, and among other programs' messages."""

import math
import re
from itertools import pairwise

from auditor.core.model.tables import Remark, Table

Line = tuple[int, str]
_ESCAPE = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")
_LABELS = re.compile(
    r"(?:\s*(?:>"  # A quotation.
    r"|\[?\d{4}-\d\d-\d\dT[\d:.]+Z\]?"  # A CI log.
    r"|(?:\w{3} \w{3} +\d+ [\d:]{8} \d{4})?(?:\[[\w@.,-]+\])?<std(?:out|err)>:"  # Open MPI.
    r"|\[\d+\]"  # Hydra's -l.
    r"|\d+:(?=\s|$)))*"  # srun's -l.
)
_WRITE_LABEL = re.compile(r"\[\d+\] |\[[\w@.,-]+\]<stdout>:")
# It looks like part of a message, so it is removed only from lines that hold a row or a heading.
_SRUN_LABEL = re.compile(r"\s*+(\d{1,9}: )(?=\s*(?:[#\d]|Group\s)|.*\1#)")
NUMBER = re.compile(r"[-+]?(\d{1,30}(\.\d{0,30})?([eE][-+]?\d{1,3})?|nan|inf)", re.IGNORECASE)
_ENDING = re.compile(
    r"BAD TERMINATION|MPI_ABORT was invoked|application called MPI_Abort|Abort\(\d+\) on node"
    r"|Fatal error in P?MPI|\*\*\* An error occurred in|Segmentation fault|Bus error"
    r"|Caught signal|exited on signal|Process received signal|terminated with signal"
    r"|CANCELLED AT|DUE TO TIME LIMIT|srun: error|job killed|oom[-_]kill|died from signal"
    r"|(^|line \d+: +\d+ )(Killed|Terminated|Aborted)\b|APPLICATION TIMED OUT"
    r"|^\^C|Ctrl-C|forcing job termination|non-zero (exit code|status)|Assertion.{0,500} failed",
    re.IGNORECASE,
)
_ERROR = re.compile(r"(?<!\b0 )(?<!\bno )\b(error|fatal|failed|abort(ed|ing)?)\b", re.IGNORECASE)
_MAX_MESSAGES, LONGEST_MESSAGE = 20, 300
_LONGEST_LINE = 4000
ELISION = " [...] "
"""Stands for the middle of a line that is too long."""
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


def lines_of(text: str) -> list[Line]:
    plain = _ESCAPE.sub("", text).replace("\N{NO-BREAK SPACE}", " ").split("\n")
    lines = [(number, strip_rank_label(line)) for number, line in enumerate(plain, 1)]
    # An empty line ends IMB-MT's output, and what follows the last newline is not one.
    return lines if lines[-1][1] else lines[:-1]


def strip_rank_label(line: str) -> str:
    """A launcher labels each write, and a line may take several."""
    labels = _LABELS.match(line)
    end = labels.end() if labels else 0
    if label := _WRITE_LABEL.search(line, 0, end + 1):
        return line[end:].replace(label.group(), "").strip()
    if label := _SRUN_LABEL.match(line):
        return line[end:].replace(label[1], "").strip()
    return line[end:].strip()


def shortened(text: str) -> str:
    """Bounds the time that a pattern may take on one line."""
    half = _LONGEST_LINE // 2
    return text if len(text) <= _LONGEST_LINE else text[:half] + ELISION + text[-half:]


def number(word: str) -> int | float | None:
    """None for what is no finite number."""
    if not NUMBER.fullmatch(word):
        return None
    if word.lstrip("+-").isdecimal():
        return int(word)
    return float(word) if math.isfinite(float(word)) else None


def is_crash_message(text: str) -> bool:
    return bool(_ENDING.search(text))


def is_an_error(text: str) -> bool:
    return bool(_ERROR.search(text))


def add_message(table: Table, line: Line) -> None:
    """One that tells of the job's death fails the table."""
    at, text = line[0], line[1].strip("=* ")[:LONGEST_MESSAGE]
    if is_crash_message(line[1]) and table.complete:
        table.fail(at, f"The job was ended: {text}")
    is_new = all(each.text != text for each in table.messages)
    if re.search("[A-Za-z]{2}", text) and is_new and len(table.messages) < _MAX_MESSAGES:
        table.messages.append(Remark(line=at, text=text))


def split_joined_lines(text: str) -> list[str]:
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
    return text[:end], strip_rank_label(text[end:])
