"""The sheet of an Excel workbook that holds a table, as rows of text."""

import io
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from python_calamine import CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from cytotopics.errors import InputError, listing
from cytotopics.notices import remark
from cytotopics.tables.layout import HEADER_SEARCH_ROWS, Grid, matches, tidy_rows
from cytotopics.tables.limits import check_bytes, check_shape
from cytotopics.tables.table import Row
from cytotopics.tables.values import cell_text

WORKBOOK_STARTS = _XLSX, _XLS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
MAX_UNPACKED_BYTES = 100_000_000


def workbook_grid(path: Path, data: bytes, expect: Sequence[str]) -> Grid:
    """The first of the sheets with most of the expected names, and a word on the others."""
    best, best_rows, most, sheets = "", [], (-1, False), []
    for sheet in _visible_sheets(path, data):
        if rows := _rows(path, sheet):
            sheets.append(sheet.name)
            top = [cells for _, cells in rows[:HEADER_SEARCH_ROWS]]
            is_table = sum(sum(map(bool, cells)) > 1 for cells in top) > 1
            score = (max(matches(cells, expect) for cells in top), is_table)
            if score > most:
                best, best_rows, most = sheet.name, rows, score
    others = listing(name for name in sheets if name != best)
    warning = remark(f"sheet '{best}' was read, not {others}.", file=path.name)
    return Grid(best_rows, warnings=(warning,) if others else ())


def _visible_sheets(path: Path, data: bytes) -> Iterator[CalamineSheet]:
    check_bytes(path, len(data))
    try:
        parts = zipfile.ZipFile(io.BytesIO(data)).infolist() if data.startswith(_XLSX) else []
        check_bytes(path, sum(part.file_size for part in parts), MAX_UNPACKED_BYTES, " unpacked")
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        for about in book.sheets_metadata:
            if about.visible == SheetVisibleEnum.Visible:
                yield book.get_sheet_by_name(about.name, load_merged_cells=True)
    except (InputError, GeneratorExit, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # a damaged xls can make calamine panic, which is no Exception
        raise InputError(
            f"{path} cannot be read as an Excel workbook ({error}). Save it again as xlsx or CSV, "
            "with no password and no stray cell far from the table."
        ) from error


def _rows(path: Path, sheet: CalamineSheet) -> list[Row]:
    check_shape(path, sheet.total_height + 1, sheet.total_width + 1)  # calamine counts from 0
    rows = [[cell_text(cell) for cell in row] for row in sheet.to_python(skip_empty_area=False)]
    # A patient's name or group, merged down over their visits, holds for each of those rows.
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or []:
        if left == right and top < len(rows) and left < len(rows[top]):
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
    return tidy_rows(path, enumerate(rows, start=1))
