"""What lies below the header of a benchmark's table: rows, and other programs' messages.

One line may hold several of each, with nothing between them. Either every row is read as it was
printed, or the table fails.
"""

import re
from collections.abc import Iterable
from itertools import pairwise

from auditor.core.model.tables import BYTES, Row, Table
from auditor.formats.results.lines import (
    ELISION,
    LONGEST_MESSAGE,
    NUMBER,
    Line,
    add_message,
    is_an_error,
    number,
    strip_rank_label,
)

VALIDATION = "validation"
OUTCOME = re.compile(r"pass(?:ed)?|fail(?:ed)?|skipped", re.IGNORECASE)
_COUNTS = {BYTES, "group", "repetitions", "iterations", "msg_per_sec", "transmit_size"}
"""The columns of whole numbers. The others hold figures, with a fixed number of decimals."""
_USUAL_DECIMALS = 2
_FIGURES = re.compile(r"\d[\d\s.]*")
_ONLY_CELLS = re.compile(rf"(?:{OUTCOME.pattern}|[\d\s.])++", re.IGNORECASE)
_DECIMALS = re.compile(r"\.(\d+)")
_SPACES = re.compile(r"\s*")
_A_FIGURE_FOLLOWS = re.compile(r"\s+\d+\.\d")


def decimals_in(lines: Iterable[Line]) -> int:
    """OSU can be built to print more than two. A row that follows with no space looks like more
    too, so the shortest figure counts, and one line is not enough to go by."""
    leading = (found.group() for _, text in lines if (found := _FIGURES.match(text)))
    shortest = [min(map(len, each)) for each in map(_DECIMALS.findall, leading) if each]
    return max(_USUAL_DECIMALS, min(shortest)) if len(shortest) > 1 else _USUAL_DECIMALS


class Body:
    def __init__(self, table: Table, decimals: int) -> None:
        self.table = table
        self.ends_in_a_message = False
        self._decimals = decimals
        self._figure = rf"\d+\.\d{{{decimals}}}"
        self._error: Line | None = None
        """One that no row follows."""
        self._last_row: Line = (0, "")
        self._row_before = ""
        self._shares_lines = False
        self._may_be_in_a_row = False
        """A message started with digits, which may be the size of a row that it interrupted."""

    def read(self, line: Line) -> None:
        at, text = line
        follows_a_row = False
        while text and not text.startswith("#"):
            cells, end = self._cells(text)
            is_whole = self._are_a_row(cells)
            if is_whole and ELISION in line[1]:
                self.table.fail(at, "Its rows are on one line, which is too long to read.")
                return
            if is_whole and (not follows_a_row or self._is_in_order(cells[0])):
                self._add_row((at, text[:end]), cells)
                follows_a_row = True
                self._shares_lines |= end < len(text)
                if self._shares_lines and self._has_a_count_of_another_width():
                    self.table.fail(at, f"The end of the row `{_quoted(text)}` is unclear.")
            elif follows_a_row and (len(cells) > 1 or _ONLY_CELLS.fullmatch(text)):
                self.table.fail(at, f"The line `{_quoted(line[1])}` is not whole rows.")
                return
            elif len(cells) > 1 or self._starts_with_the_next_size(text):
                self.table.fail(at, f"The row `{_quoted(text)}` is cut short.")
                add_message(self.table, (at, text))
                return
            else:
                end = self._end_of_message(at, text)
                self._add_message((at, text[:end]))
                follows_a_row = False
            text = strip_rank_label(text[end:])

    def check_end(self) -> None:
        """For programs that print no last line."""
        if not self.table.rows or not self.table.complete:
            return
        at, text = self._last_row
        if self._error:
            error = self._error[1][:LONGEST_MESSAGE]
            self.table.fail(self._error[0], f"Its rows end at an error: {error}")
        elif self._is_last_cell_cut():
            self.table.rows.pop()
            self.table.fail(at, f"The row `{_quoted(text)}` is cut short.")

    @property
    def _starts_at_the_margin(self) -> bool:
        """OSU's rows do, so a size may touch what precedes it. IMB's start with spaces."""
        return self.table.kind == "osu" and BYTES in self.table.columns

    @property
    def _last_size(self) -> int | None:
        size = self.table.rows[-1].get(BYTES) if self.table.rows else None
        return size if isinstance(size, int) else None

    def _cells(self, text: str) -> tuple[list[str], int]:
        """Those of the row that the text starts with, and where they end."""
        cells: list[str] = []
        end = 0
        for key in self.table.columns:
            start = spaces.end() if (spaces := _SPACES.match(text, end)) else end
            found = (OUTCOME if key == VALIDATION else NUMBER).match(text, start)
            if not found or (cells and start == end):
                break
            cell, after = found.group(), text[found.end() :]
            if len(cells) + 1 == len(self.table.columns):
                cell = cell if key == VALIDATION else self._last_cell(key, cell, after, cells)
            elif after[:1].strip() and ("." not in cell or after[0] == "."):
                cell = ""
            if not cell:
                break
            cells.append(cell)
            end = start + len(cell)
        return cells, end

    def _last_cell(self, key: str, digits: str, after: str, before: list[str]) -> str:
        """The digits that are its own, and not the next row's or a message's; or none."""
        size = before[0] if before and BYTES in self.table.columns else ""
        following = size_after(int(size)) if size.isdecimal() else ""
        if key in _COUNTS:
            is_joined = self._starts_at_the_margin and bool(_A_FIGURE_FOLLOWS.match(after))
            return digits.removesuffix(following) if is_joined else digits
        if after.startswith("."):
            return ""
        if "." not in digits:
            # Alone on a line, a whole number is more likely an exit status.
            return digits if number(digits) is None or (before and not after) else ""
        fraction = digits.partition(".")[2]
        if len(fraction) < self._decimals:
            return "" if after[:1].strip() else digits
        excess = fraction[self._decimals :]
        is_joined = excess.isdecimal() and (bool(after) or following.startswith(excess))
        return digits.removesuffix(excess) if is_joined else digits

    def _are_a_row(self, cells: list[str]) -> bool:
        if not cells or len(cells) < len(self.table.columns):
            return False
        return cells[0].isdecimal() == (next(iter(self.table.columns)) in _COUNTS)

    def _is_in_order(self, size: str) -> bool:
        """Otherwise surplus columns could pass for another row."""
        return not self._starts_at_the_margin or int(size) > (self._last_size or 0)

    def _starts_with_the_next_size(self, text: str) -> bool:
        """A message such as "15 more processes have sent..." starts with a number too."""
        size, padding, _ = text.partition("  ")
        if BYTES not in self.table.columns or not size.isdecimal():
            return False
        if self._last_size is None:
            return bool(padding)
        following = size_after(self._last_size)
        return following == size if padding else following.startswith(size)

    def _end_of_message(self, at: int, text: str) -> int:
        """A message with no newline of its own, such as OSU's warning about its limit on memory,
        is followed by the next row."""
        if len(self.table.columns) < 2 or not _DECIMALS.search(text) or _ONLY_CELLS.fullmatch(text):
            return len(text)
        cells = [
            r"\d+" if key in _COUNTS else "[A-Za-z]+" if key == VALIDATION else self._figure
            for key in self.table.columns
        ]
        row = r"\s\s+".join(cells)
        if not self._starts_at_the_margin:
            found = re.search(rf"(?<=\s\s){row}(?!\d)", text)
            return found.start() if found else len(text)
        for found in re.finditer(rf"(?<!\d){row}(?!\d+(?:$|\s\S))", text):
            digits = found.group().split()[0]
            size = size_after(self._last_size) if self._last_size else digits
            start = found.start() + len(digits) - len(size)
            if start > 0 and digits.endswith(size):
                if self._last_size or re.fullmatch("0|1|2|4|8", size):
                    return start
                self.table.fail(at, f"A row cannot be told from the message in `{_quoted(text)}`.")
                break
        return len(text)

    def _add_row(self, line: Line, cells: list[str]) -> None:
        at, text = line
        table = self.table
        row: Row = {
            key: cell.lower() if key == VALIDATION else number(cell)
            for key, cell in zip(table.columns, cells, strict=True)
        }
        if row.get(VALIDATION) in ("passed", "failed"):
            row[VALIDATION] = str(row[VALIDATION]).removesuffix("ed")
        table.rows.append(row)
        self._row_before, self._last_row = self._last_row[1], line
        self._error, self.ends_in_a_message, self._may_be_in_a_row = None, False, False
        if None in row.values():
            table.fail(at, f"The row `{_quoted(text)}` holds what is no number.")
        elif row.get(VALIDATION) == "fail" and table.complete:
            table.fail(at, f"It reports wrong data: {_quoted(text)}")
        elif row.get("defects") and table.complete:
            table.fail(at, f"It reports defects: {row['defects']}.")

    def _add_message(self, line: Line) -> None:
        at, text = line
        add_message(self.table, line)
        has_words = bool(re.search("[A-Za-z]{2}", text))
        self.ends_in_a_message |= has_words
        if is_an_error(text):
            self._error = line
        self._may_be_in_a_row |= has_words and text[0].isdecimal() and BYTES in self.table.columns
        if self._may_be_in_a_row and re.search(rf"(^|\s\s){self._figure}(\s|$)", text):
            self.table.fail(at, f"A message has split a row, which ends `{_quoted(text)}`.")

    def _is_last_cell_cut(self) -> bool:
        last, before = self._last_row[1], self._row_before
        key = next(reversed(self.table.columns))
        if key in _COUNTS or key == VALIDATION:
            return self._has_a_count_of_another_width()
        decimals = len(last.split()[-1].partition(".")[2])
        expected = len(before.split()[-1].partition(".")[2]) if before else _USUAL_DECIMALS
        return decimals < expected

    def _has_a_count_of_another_width(self) -> bool:
        """A whole number has no decimals to show where it ends. But its column has a fixed width,
        unless the paste has lost its spaces."""
        last, before = map(_width_of_last_cell, (self._last_row[1], self._row_before))
        return next(reversed(self.table.columns)) in _COUNTS and 0 < last != before > 0


def check_sizes(table: Table) -> None:
    """Where sizes double, a gap is a row that was lost."""
    sizes = dict.fromkeys(size for _, size in table.figures(BYTES) if size)
    steps = list(pairwise(sizes))
    doubles = sum(after == 2 * before for before, after in steps)
    for before, after in steps if doubles > len(steps) / 2 else ():
        if after > 2 * before:
            table.fail(table.line, f"The row for {2 * before:,} bytes is missing.")


def check_has_rows(table: Table) -> None:
    if not table.rows and table.complete and not table.skipped:
        table.fail(table.line, "It has no rows.")


def size_after(size: int) -> str:
    return str(2 * size or 1)


def _width_of_last_cell(row: str) -> int:
    head = row.rstrip("0123456789")
    return len(row) - len(head.rstrip()) if head.endswith("  ") else 0


def _quoted(text: str) -> str:
    return " ".join(text.split())[:LONGEST_MESSAGE]
