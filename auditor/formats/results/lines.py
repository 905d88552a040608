"""Output as people paste it: behind launchers' labels, and among other programs' messages."""

import math
import re
from collections.abc import Iterator, Sequence

from auditor.formats.results.table import BYTES, Remark, Row, Table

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
_NUMBER = re.compile(r"[-+]?(\d{1,30}(\.\d{0,30})?([eE][-+]?\d{1,3})?|nan|inf)", re.IGNORECASE)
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
_MOST_MESSAGES, _LONGEST_MESSAGE = 20, 300
_LONGEST_LINE = 4000


def lines_of(text: str) -> list[Line]:
    plain = _ESCAPE.sub("", text).replace("\N{NO-BREAK SPACE}", " ").split("\n")
    return [(number, _unlabelled(line[:_LONGEST_LINE])) for number, line in enumerate(plain, 1)]


def _unlabelled(line: str) -> str:
    """A launcher labels each write, and a line may take several."""
    label = _WRITE_LABEL.match(line)
    whole = line.replace(label.group(), "") if label else line
    return _LABELS.sub("", whole, 1).strip()


def number(word: str) -> int | float | None:
    """None for what is no finite number."""
    if not _NUMBER.fullmatch(word):
        return None
    if word.lstrip("+-").isdecimal():
        return int(word)
    return float(word) if math.isfinite(float(word)) else None


def leading_numbers(text: str) -> Iterator[str]:
    """Another process's message may follow the last of them with no space."""
    for word in text.split():
        if not (found := _NUMBER.match(word)):
            return
        if found.group() != word:
            if "." in found.group() and word[found.end()].isascii() and word[found.end()] != ".":
                yield found.group()
            return
        yield word


def add_row(table: Table, line: Line, keys: Sequence[str]) -> bool:
    """Whether the line is a row, whole or not."""
    at, text = line
    words = list(leading_numbers(text))
    if len(words) < len(keys):
        # A message such as "15 more processes have sent..." starts with a number too.
        is_a_row = len(words) > 1 or _is_the_next_size(table, text)
        if is_a_row:
            table.fail(at, f"The row `{text[:_LONGEST_MESSAGE]}` is cut short.")
        return is_a_row
    row: Row = {key: number(word) for key, word in zip(keys, words, strict=False)}
    if None in row.values():
        table.fail(at, f"The row `{' '.join(text.split())}` holds what is no number.")
    table.rows.append(row)
    return True


def _is_the_next_size(table: Table, text: str) -> bool:
    """Or its first digits; a lone 0 is more likely an exit status."""
    last = table.rows[-1].get(BYTES, 0) if table.rows else 0
    return text.isdecimal() and isinstance(last, int) and f"{2 * last}".startswith(text)


def tells_of_death(text: str) -> bool:
    return bool(_ENDING.search(text))


def is_an_error(text: str) -> bool:
    return bool(_ERROR.search(text))


def add_message(table: Table, line: Line) -> None:
    """One that tells of the job's death fails the table."""
    at, text = line[0], line[1].strip("=* ")[:_LONGEST_MESSAGE]
    if tells_of_death(line[1]) and table.complete:
        table.fail(at, f"The job was ended: {text}")
    is_new = all(each.text != text for each in table.messages)
    if re.search("[A-Za-z]{2}", text) and is_new and len(table.messages) < _MOST_MESSAGES:
        table.messages.append(Remark(line=at, text=text))
