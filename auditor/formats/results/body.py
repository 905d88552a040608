"""Parse the body of a benchmark's table: its rows, mixed with other programs' messages.

One line may contain several rows and messages, with nothing between them. Either every row is read
as it was printed, or the table fails.
"""

import re
from collections.abc import Iterable
from itertools import pairwise

from auditor.core.model.tables import BYTES, Row, Table
from auditor.formats.results.lines import (
    ELISION,
    MAX_MESSAGE_LENGTH,
    NUMBER,
    Line,
    add_message,
    is_an_error,
    number,
    strip_rank_label,
)

VALIDATION = "validation"
OUTCOME = re.compile(r"pass(?:ed)?|fail(?:ed)?|skipped", re.IGNORECASE)
_INTEGER_KEYS = {BYTES, "group", "repetitions", "iterations", "msg_per_sec", "transmit_size"}
"""All other numeric columns have a fixed number of decimals."""
_DEFAULT_DECIMALS = 2
_LEADING_NUMBERS = re.compile(r"\d[\d\s.]*")
_ONLY_CELLS = re.compile(rf"(?:{OUTCOME.pattern}|[\d\s.])++", re.IGNORECASE)
_DECIMALS = re.compile(r"\.(\d+)")
_SPACES = re.compile(r"\s*")
_DECIMAL_AHEAD = re.compile(r"\s+\d+\.\d")


def detect_decimals(lines: Iterable[Line]) -> int:
    """Detect the number of decimals, because OSU can be built to print more than two. Joined rows
    also look like extra decimals, so use the smallest count, and require more than one line."""
    leading = (match.group() for _, text in lines if (match := _LEADING_NUMBERS.match(text)))
    shortest = [min(map(len, digits)) for digits in map(_DECIMALS.findall, leading) if digits]
    return max(_DEFAULT_DECIMALS, min(shortest)) if len(shortest) > 1 else _DEFAULT_DECIMALS


class Body:
    def __init__(self, table: Table, decimals: int) -> None:
        self.table = table
        self.ends_in_message = False
        self._decimals, self._decimal_pattern = decimals, rf"\d+\.\d{{{decimals}}}"
        self._trailing_error: Line | None = None
        """The last error message, if no row has followed it."""
        self._last_row: Line = (0, "")
        self._previous_row = ""
        self._shares_lines = False
        self._may_be_mid_row = False
        """A message started with digits, which may be the size of a row that it interrupted."""

    def read(self, line: Line) -> None:
        lineno, text = line
        follows_row = False
        while text and not text.startswith("#"):
            cells, end = self._parse_cells(text)
            is_row = self._is_complete_row(cells)
            if is_row and ELISION in line[1]:
                self.table.fail(lineno, "The rows are on one line, which is too long to read.")
                return
            if is_row and (not follows_row or self._is_in_order(cells[0])):
                self._add_row(lineno, text[:end], cells)
                follows_row = True
                self._shares_lines |= end < len(text)
                if self._shares_lines and self._last_integer_width_differs():
                    self.table.fail(lineno, f"The end of the row `{excerpt(text)}` is unclear.")
            elif follows_row and (len(cells) > 1 or _ONLY_CELLS.fullmatch(text)):
                self.table.fail(lineno, f"Cells are missing or extra in `{excerpt(line[1])}`.")
                return
            elif len(cells) > 1 or self._starts_with_next_size(text):
                self.table.fail(lineno, f"The row `{excerpt(text)}` is cut short.")
                add_message(self.table, lineno, text)
                return
            else:
                end = self._find_message_end(lineno, text)
                self._add_message(lineno, text[:end])
                follows_row = False
            text = strip_rank_label(text[end:])

    def check_end(self) -> None:
        """Look for signs of an early stop, for programs that print no closing line."""
        if not self.table.rows or not self.table.complete:
            return
        if self._trailing_error:
            lineno, text = self._trailing_error
            self.table.fail(lineno, f"The rows end at an error: {text[:MAX_MESSAGE_LENGTH]}")
        elif self._is_last_cell_cut():
            lineno, text = self._last_row
            self.table.rows.pop()
            self.table.fail(lineno, f"The row `{excerpt(text)}` is cut short.")

    @property
    def _starts_at_margin(self) -> bool:
        """OSU's rows are not indented like IMB's, so a size may touch the preceding text."""
        return self.table.kind == "osu" and BYTES in self.table.columns

    @property
    def _last_size(self) -> int | None:
        size = self.table.rows[-1].get(BYTES) if self.table.rows else None
        return size if isinstance(size, int) else None

    def _parse_cells(self, text: str) -> tuple[list[str], int]:
        """Return the cells of the row that starts the text, and the offset at which they end."""
        cells: list[str] = []
        end = 0
        for key in self.table.columns:
            start = spaces.end() if (spaces := _SPACES.match(text, end)) else end
            match = (OUTCOME if key == VALIDATION else NUMBER).match(text, start)
            if not match or (cells and start == end):
                break
            cell, after = match.group(), text[match.end() :]
            if len(cells) + 1 == len(self.table.columns):
                cell = cell if key == VALIDATION else self._trim_last_cell(key, cell, after, cells)
            elif after[:1].strip() and ("." not in cell or after[0] == "."):
                cell = ""
            if not cell:
                break
            cells.append(cell)
            end = start + len(cell)
        return cells, end

    def _trim_last_cell(self, key: str, digits: str, after: str, before: list[str]) -> str:
        """Strip the digits that belong to the next row or a message. Return "" for a non-cell."""
        size = before[0] if before and BYTES in self.table.columns else ""
        expected_size = next_size(int(size)) if size.isdecimal() else ""
        if key in _INTEGER_KEYS:
            is_joined = self._starts_at_margin and bool(_DECIMAL_AHEAD.match(after))
            return digits.removesuffix(expected_size) if is_joined else digits
        if after.startswith("."):
            return ""
        if "." not in digits:
            # Alone on a line, an integer is more likely an exit status.
            return digits if number(digits) is None or (before and not after) else ""
        fraction = digits.partition(".")[2]
        if len(fraction) < self._decimals:
            return "" if after[:1].strip() else digits
        excess = fraction[self._decimals :]
        is_joined = excess.isdecimal() and (bool(after) or expected_size.startswith(excess))
        return digits.removesuffix(excess) if is_joined else digits

    def _is_complete_row(self, cells: list[str]) -> bool:
        if not cells or len(cells) < len(self.table.columns):
            return False
        return cells[0].isdecimal() == (next(iter(self.table.columns)) in _INTEGER_KEYS)

    def _is_in_order(self, size: str) -> bool:
        """Require sizes to increase, so that surplus columns cannot pass for another row."""
        return not self._starts_at_margin or int(size) > (self._last_size or 0)

    def _starts_with_next_size(self, text: str) -> bool:
        """Distinguish a truncated row from a message such as "15 more processes have sent"."""
        size, padding, _ = text.partition("  ")
        if BYTES not in self.table.columns or not size.isdecimal():
            return False
        if self._last_size is None:
            return bool(padding)
        expected_size = next_size(self._last_size)
        return expected_size == size if padding else expected_size.startswith(size)

    def _find_message_end(self, lineno: int, text: str) -> int:
        """Find where a row follows a message that lacks a newline, like OSU's memory warning."""
        if len(self.table.columns) < 2 or not _DECIMALS.search(text) or _ONLY_CELLS.fullmatch(text):
            return len(text)
        patterns = dict.fromkeys(_INTEGER_KEYS, r"\d+") | {VALIDATION: "[A-Za-z]+"}
        row = r"\s\s+".join(patterns.get(key, self._decimal_pattern) for key in self.table.columns)
        if not self._starts_at_margin:
            match = re.search(rf"(?<=\s\s){row}(?!\d)", text)
            return match.start() if match else len(text)
        for match in re.finditer(rf"(?<!\d){row}(?!\d+(?:$|\s\S))", text):
            digits = match.group().split()[0]
            size = next_size(self._last_size) if self._last_size else digits
            start = match.start() + len(digits) - len(size)
            if start > 0 and digits.endswith(size):
                if self._last_size or re.fullmatch("0|1|2|4|8", size):
                    return start
                self.table.fail(lineno, f"A row and a message run together in `{excerpt(text)}`.")
                break
        return len(text)

    def _add_row(self, lineno: int, text: str, cells: list[str]) -> None:
        table = self.table
        row: Row = {
            key: cell.lower() if key == VALIDATION else number(cell)
            for key, cell in zip(table.columns, cells, strict=True)
        }
        if row.get(VALIDATION) in ("passed", "failed"):
            row[VALIDATION] = str(row[VALIDATION]).removesuffix("ed")
        table.rows.append(row)
        self._previous_row, self._last_row = self._last_row[1], (lineno, text)
        self._trailing_error, self.ends_in_message, self._may_be_mid_row = None, False, False
        if None in row.values():
            table.fail(lineno, f"The row `{excerpt(text)}` has a non-numeric value.")
        elif row.get(VALIDATION) == "fail" and table.complete:
            table.fail(lineno, f"The benchmark reports wrong data: {excerpt(text)}")
        elif row.get("defects") and table.complete:
            table.fail(lineno, f"The benchmark reports defects: {row['defects']}.")

    def _add_message(self, lineno: int, text: str) -> None:
        add_message(self.table, lineno, text)
        has_words = bool(re.search("[A-Za-z]{2}", text))
        self.ends_in_message |= has_words
        if is_an_error(text):
            self._trailing_error = lineno, text
        self._may_be_mid_row |= has_words and text[0].isdecimal() and BYTES in self.table.columns
        if self._may_be_mid_row and re.search(rf"(^|\s\s){self._decimal_pattern}(\s|$)", text):
            self.table.fail(lineno, f"A message has split a row, which ends `{excerpt(text)}`.")

    def _is_last_cell_cut(self) -> bool:
        last, before = self._last_row[1], self._previous_row
        if next(reversed(self.table.columns)) in (*_INTEGER_KEYS, VALIDATION):
            return self._last_integer_width_differs()
        decimals = len(last.split()[-1].partition(".")[2])
        expected = len(before.split()[-1].partition(".")[2]) if before else _DEFAULT_DECIMALS
        return decimals < expected

    def _last_integer_width_differs(self) -> bool:
        """Compare column widths, since an integer has no decimals to show where it ends.
        A width of 0 means that the paste has lost its spaces, and proves nothing."""
        last, before = map(_last_cell_width, (self._last_row[1], self._previous_row))
        is_integer = next(reversed(self.table.columns)) in _INTEGER_KEYS
        return is_integer and last > 0 and before > 0 and last != before


def check_sizes(table: Table) -> None:
    """Fail a table whose sizes mostly double but skip a step, because a row was lost there."""
    sizes = dict.fromkeys(size for _, size in table.figures(BYTES) if size)
    steps = list(pairwise(sizes))
    mostly_doubles = sum(after == 2 * before for before, after in steps) > len(steps) / 2
    for before, after in steps:
        if mostly_doubles and after > 2 * before:
            table.fail(table.line, f"The row for {2 * before:,} bytes is missing.")


def check_has_rows(table: Table) -> None:
    if not table.rows and table.complete and not table.skipped:
        table.fail(table.line, "The table has no rows.")


def next_size(size: int) -> str:
    return str(2 * size or 1)


def _last_cell_width(row: str) -> int:
    head = row.rstrip("0123456789")
    return len(row) - len(head.rstrip()) if head.endswith("  ") else 0


def excerpt(text: str) -> str:
    return " ".join(text.split())[:MAX_MESSAGE_LENGTH]
