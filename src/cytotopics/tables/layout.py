"""Where a table lies among the titles, comments and footnotes of its file."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import dropwhile
from pathlib import Path
from statistics import median_high, median_low

from cytotopics.errors import InputError, listing
from cytotopics.notices import Notice, remark
from cytotopics.tables.limits import check_shape
from cytotopics.tables.table import Row, Table
from cytotopics.tables.values import fold, number_readings, tidy

HEADER_SEARCH_ROWS = 50

_UNIT = re.compile(r"|-|%|[(\[][^\d]+[)\]]|(day|week|month|year|cell)s")
_NOTE_START = re.compile(r"[*†‡§]|#+(\s|$)|//|(notes?|source|abbreviations?|legend)\s*:", re.I)


@dataclass(frozen=True)
class Grid:
    """All the rows of a file or sheet. `delimiter` is "" where the format stores typed cells."""

    rows: Iterable[Row]
    delimiter: str = ""
    warnings: tuple[Notice, ...] = ()


def tidy_rows(source: object, rows: Iterable[Row]) -> list[Row]:
    """Strip every cell and pass over empty rows, within the limits on size."""
    kept: list[Row] = []
    width = 0
    for number, cells in rows:
        if any(stripped := list(map(tidy, cells))):
            kept.append((number, stripped))
            width = max(width, len(stripped))
            check_shape(source, len(kept), width)
    return kept


def find_table(path: Path, grid: Grid, expect: Sequence[str]) -> Table:
    """The header and the rows under it, with a warning that quotes what was passed over."""
    rows = tidy_rows(path, grid.rows)
    rows = [row for row in rows if not re.fullmatch(r"sep=.?|```\w*", "".join(row[1]))]
    if not rows:
        raise InputError(f"{path} is empty. It needs a header row and rows of values.")
    _refuse_late_header(path, rows)
    at = _header_position(rows, expect)
    number, header = rows[at]
    body, notes = _without_notes(rows[at + 1 :], rows[at])
    header = [re.sub(r"^#\s+", "", header[0]), *header[1:]]
    if _lacks_corner(header, body):
        header = ["", *header]
    for row, cells in body:
        if any(cells[len(header) :]):
            raise InputError(
                f"{path}, row {row} has {len(cells)} cells, but the header in row {number} has "
                f"{len(header)}. Name every column, and put quotes around a value that contains "
                f"'{grid.delimiter}'."
            )
    body = [(row, (cells + [""] * len(header))[: len(header)]) for row, cells in body]
    warnings = grid.warnings
    if notes := rows[:at] + notes:
        quoted = listing((f"{' '.join(filter(None, cells)):.60}" for _, cells in notes), 4)
        numbers = ", ".join(str(row) for row, _ in notes[:4])
        text = f"passed over as a title or note (row {numbers}): {quoted}."
        warnings += (remark(text, file=path.name),)
    return Table.of(path, (number, header), body, grid.delimiter, *warnings)


def matches(cells: Sequence[str], expect: Sequence[str]) -> int:
    """How many of the expected names are in a row."""
    return len({fold(cell) for cell in cells if cell} & {fold(name) for name in expect})


def _filled(cells: Sequence[str]) -> int:
    return sum(map(bool, cells))


def _has_numbers(cells: Sequence[str]) -> bool:
    return any(map(number_readings, cells))


def _refuse_late_header(path: Path, rows: list[Row]) -> None:
    """A table that is wider than all the rows searched for its header starts below them."""
    widest = max(_filled(cells) for _, cells in rows[:HEADER_SEARCH_ROWS])
    below = list(dropwhile(lambda row: _filled(row[1]) <= widest, rows[HEADER_SEARCH_ROWS:]))
    if len(below) > 1 and median_low(_filled(cells) for _, cells in below) > widest:
        raise InputError(
            f"{path}: the table seems to start in row {below[0][0]}, and at most "
            f"{HEADER_SEARCH_ROWS - 1} rows of titles and notes may stand above its header. "
            "Remove some. If the header is higher up, name every column."
        )


def _header_position(rows: list[Row], expect: Sequence[str]) -> int:
    """The first row about as wide as the table, unless another has more of the expected names."""
    top = [cells for _, cells in rows[:HEADER_SEARCH_ROWS]]
    widths = [_filled(cells) for cells in top]
    wide = [width for width in widths if width > 1]
    # In a list of names, a row of several cells is a fault of that row, not a header.
    is_list = not wide or (len(wide) == 1 and widths[:2] == [1, 1] and widths[-1] == 1)
    least = 1 if is_list else max(2, (median_high(wide) + 1) // 2)
    at = next(i for i, width in enumerate(widths) if width >= least)
    while at + 2 < len(top) and _is_title(rows[at], rows[at + 1], rows[at + 2]):
        at += 1
    found = [matches(cells, expect) for cells in top]
    best = found.index(max(found))
    # One expected word in a row like any other is a value, such as "sample" under "type".
    stands_out = found[best] > 1 or best < at or widths[best] > widths[at] or is_list
    return best if found[best] > found[at] and stands_out else at


def _is_title(row: Row, second: Row, third: Row) -> bool:
    """Whether the row after this one is the more likely header."""
    if _has_numbers(second[1]) or "NA" in second[1]:
        return False
    set_apart = second[0] > row[0] + 1 and third[0] == second[0] + 1
    marked = bool(_NOTE_START.match(row[1][0])) or row[1][0].endswith(":")
    if _filled(row[1]) >= _filled(second[1]):
        return marked and (set_apart or _has_numbers(third[1]))
    lacks_only_corner = not row[1][0] and all(row[1][1:])
    return set_apart or marked or (not lacks_only_corner and _has_numbers(third[1] + row[1]))


def _lacks_corner(header: list[str], body: list[Row]) -> bool:
    """R's write.table gives the row names, which are all different, no header cell."""
    return (
        len(header) > 1
        and all(len(cells) == len(header) + 1 for _, cells in body)
        and any(cells[-1] for _, cells in body)
        and len({cells[0] for _, cells in body}) == len(body)
    )


def _without_notes(rows: list[Row], header: Row) -> tuple[list[Row], list[Row]]:
    """Set aside comments, units, repeats of the header and footnotes. A lone ID stays."""
    width = _filled(header[1])
    body: list[Row] = []
    notes: list[Row] = []
    for row in rows:
        is_comment = row[1][0].startswith("# ") and _filled(row[1]) < max(width, 2)
        (notes if is_comment or (width > 1 and row[1] == header[1]) else body).append(row)
    if len(body) > 1 and all(map(_UNIT.fullmatch, body[0][1])) and _has_numbers(body[1][1]):
        notes.append(body.pop(0))
    end = len(body)
    while end > 1 and _is_footnote(body[end - 1][1], body[0][1], width):
        end -= 1
    return body[:end], notes + body[end:]


def _is_footnote(cells: list[str], first_row: list[str], width: int) -> bool:
    column, text = next((i, cell) for i, cell in enumerate(cells) if cell)
    usual = first_row[column] if column < len(first_row) else ""
    if _NOTE_START.match(text) and not _NOTE_START.match(usual):
        return _filled(cells) == 1 or (" " in text and not _has_numbers(cells))
    is_sentence = len(text.split()) >= len(usual.split()) + 2
    is_file = re.search(r"\.(fcs|lmd|csv|tsv|parquet)$", text, re.I)
    return width > 1 and _filled(cells) == 1 and is_sentence and not is_file
