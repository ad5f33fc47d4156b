"""Every table as a sheet of one Excel workbook, with text kept as text."""

import re
from pathlib import Path

import pandas as pd
from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError

from cytotopics.errors import InputError
from cytotopics.store.stored import Stored

SHEET_ROWS = 1_048_575  # below the header
SHEET_COLUMNS = 16_384
SIZED_ROWS = 100  # that a column is made wide enough for
_SHARE = re.compile(r"(gate|type|cluster): .* \(% of .*\)", re.DOTALL)
_PERCENT = "[=0]0.00;[<0.1]0.0000;0.00"  # a rare population must not look absent
_HEADER = {"bold": True, "text_wrap": True}
_OPTIONS = {"constant_memory": True, "strings_to_formulas": False, "strings_to_urls": False}
_FIRST = (
    "populations",
    "samples",
    "sample_topics",
    "topics",
    "topic_clusters",
    "tests",
    "clusters",
    "counts",
)


def write_workbook(results: Stored, path: Path) -> None:
    """A table with more rows than a sheet holds goes on in `name 2`, `name 3` and so on."""
    names = [
        name for name in dict.fromkeys([*_FIRST, *results.record["columns"]]) if results.has(name)
    ]
    tables = {name: results.table(name) for name in names}
    tables["warnings"] = pd.DataFrame({"warning": results.record["warnings"]})
    try:
        with Workbook(path, _OPTIONS | {"tmpdir": path.parent}) as book:
            for name, table in tables.items():
                for part, start in enumerate(range(0, max(len(table), 1), SHEET_ROWS), 1):
                    title = name if part == 1 else f"{name} {part}"
                    _write_sheet(book, title, table[start : start + SHEET_ROWS])
    except FileCreateError as error:
        raise error.args[0] from error


def _write_sheet(book: Workbook, title: str, table: pd.DataFrame) -> None:
    if table.shape[1] > SHEET_COLUMNS:
        raise InputError(f"Table '{title}' is too wide for Excel. Use its CSV file instead.")
    sheet, share = book.add_worksheet(title), book.add_format({"num_format": _PERCENT})
    left, right = (book.add_format(_HEADER | {"align": side}) for side in ("left", "right"))
    if shares := [header for header in table if _SHARE.fullmatch(header)]:
        sheet.set_row(0, 15 * min(1 + max(map(len, shares)) // 16, 8))  # room to wrap them
    sheet.freeze_panes(1, 1)
    for column, (header, values) in enumerate(table.items()):
        if _SHARE.fullmatch(header):
            sheet.set_column(column, column, 18, share)
        else:
            texts = (each for each in values[:SIZED_ROWS] if isinstance(each, str))
            sheet.set_column(column, column, min(max(10, len(header), *map(len, texts)) + 2, 40))
        sheet.write_string(0, column, header, right if values.dtype.kind in "iuf" else left)
    for row, values in enumerate(table.astype(object).itertuples(index=False), 1):
        for column, value in enumerate(values):
            if pd.isna(value) or value == "":
                continue
            if isinstance(value, str) or abs(value) == float("inf"):
                sheet.write_string(row, column, str(value))
            else:
                sheet.write(row, column, value)
