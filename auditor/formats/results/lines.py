"""Clean up pasted output, which carries launchers' rank labels and other programs' messages."""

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
# srun's label can look like part of a message, so it is removed only from rows and headings.
_SRUN_LABEL = re.compile(r"\s*+(\d{1,9}: )(?=\s*(?:[#\d]|Group\s)|.*\1#)")
NUMBER = re.compile(r"[-+]?(\d{1,30}(\.\d{0,30})?([eE][-+]?\d{1,3})?|nan|inf)", re.IGNORECASE)
_CRASH = re.compile(
    r"BAD TERMINATION|MPI_ABORT was invoked|application called MPI_Abort|Abort\(\d+\) on node"
    r"|Fatal error in P?MPI|\*\*\* An error occurred in|Segmentation fault|Bus error"
    r"|Caught signal|exited on signal|Process received signal|terminated with signal"
    r"|CANCELLED AT|DUE TO TIME LIMIT|srun: error|job killed|oom[-_]kill|died from signal"
    r"|(^|line \d+: +\d+ )(Killed|Terminated|Aborted)\b|APPLICATION TIMED OUT"
    r"|^\^C|Ctrl-C|forcing job termination|non-zero (exit code|status)|Assertion.{0,500} failed",
    re.IGNORECASE,
)
_ERROR = re.compile(r"(?<!\b0 )(?<!\bno )\b(error|fatal|failed|abort(ed|ing)?)\b", re.IGNORECASE)
_MAX_MESSAGES, MAX_MESSAGE_LENGTH = 20, 300
_MAX_LINE_LENGTH = 4000
ELISION = " [...] "
"""The text that replaces the middle of an overlong line."""
_IMB_HEADER = r"(?:Group\s+)?(?:#bytes\s+)?#repetitions\s"
# A heading that follows a quotation mark is part of a command, such as a grep pattern.
_KNOWN_HEADING = re.compile(
    rf"""(?<![#'"`])(?:{_IMB_HEADER}|#-----|#\s+(?:OSU |Size\s|Datatype: |Number of |Intel"""
    r"|Send Buffer on |Rank 0 Memory on |Window creation: |Synchronization: |\[ pairs: "
    r"|Benchmarking |MODE: |!! |All processes entering))"
)
_HEADING_START = re.compile(rf"{_IMB_HEADER}|(?<!#)#++(?=[ -]|$)")
_HEADER = re.compile(rf"{_IMB_HEADER}|#?\s*(?:Size\s|Avg Latency|Overall[ (])")
_FIRST_ROW = re.compile(r"(?<=[\])a-z])\s*+\d[\d.]*+(?:\s+\d|$)")
_SELF_DELIMITED_HEADING = re.compile(r"#\s*(?:Datatype: \w+\.|OSU .{1,100}? Test v\d\S*)")


def split_lines(text: str) -> list[Line]:
    plain = _ESCAPE.sub("", text).replace("\N{NO-BREAK SPACE}", " ").split("\n")
    lines = list(enumerate(map(strip_rank_label, plain), 1))
    # An empty line ends IMB-MT's output, so a final newline must not be counted as one.
    return lines if lines[-1][1] else lines[:-1]


def strip_rank_label(line: str) -> str:
    """Remove rank labels. A launcher labels each write, so one line may have several."""
    labels = _LABELS.match(line)
    end = labels.end() if labels else 0
    if label := _WRITE_LABEL.search(line, 0, end + 1):
        return line[end:].replace(label.group(), "").strip()
    if label := _SRUN_LABEL.match(line):
        return line[end:].replace(label[1], "").strip()
    return line[end:].strip()


def shorten(text: str) -> str:
    """Drop the middle of an overlong line, to bound the time that a pattern can take on it."""
    half = _MAX_LINE_LENGTH // 2
    return text if len(text) <= _MAX_LINE_LENGTH else text[:half] + ELISION + text[-half:]


def number(word: str) -> int | float | None:
    """Parse a finite number, or return None."""
    if not NUMBER.fullmatch(word):
        return None
    if word.lstrip("+-").isdecimal():
        return int(word)
    return float(word) if math.isfinite(float(word)) else None


def is_crash_message(text: str) -> bool:
    return bool(_CRASH.search(text))


def is_an_error(text: str) -> bool:
    return bool(_ERROR.search(text))


def add_message(table: Table, lineno: int, line: str) -> None:
    """Record a message that was printed among the rows. A crash message fails the table."""
    text = line.strip("=* ")[:MAX_MESSAGE_LENGTH]
    if is_crash_message(line) and table.complete:
        table.fail(lineno, f"The job was terminated: {text}")
    is_new = all(message.text != text for message in table.messages)
    if re.search("[A-Za-z]{2}", text) and is_new and len(table.messages) < _MAX_MESSAGES:
        table.messages.append(Remark(line=lineno, text=text))


def split_joined_lines(text: str) -> list[str]:
    """Split text that has lost its newlines back into lines. The result is never empty."""
    first = 0
    if not text.startswith("#"):
        known = _KNOWN_HEADING.search(text)
        first = known.start() if known else len(text)
    starts = [0, *(match.start() for match in _HEADING_START.finditer(text, first)), len(text)]
    parts = (text[start:end].strip() for start, end in pairwise(starts))
    return [line for part in parts for line in _split_after_heading(part) if line] or [""]


def _split_after_heading(text: str) -> tuple[str, str]:
    end = len(text)
    if heading := _SELF_DELIMITED_HEADING.match(text):
        end = heading.end()
    elif _HEADER.match(text) and (row := _FIRST_ROW.search(text)):
        end = row.start()
    return text[:end], strip_rank_label(text[end:])
