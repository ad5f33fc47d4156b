"""The one reader of tables, as people save them."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

from cytotopics.errors import InputError
from cytotopics.tables.formulas import looks_escaped, unescape
from cytotopics.tables.given import GivenTable, TableSource
from cytotopics.tables.layout import Grid, find_table, tidy_rows
from cytotopics.tables.limits import MAX_TABLE_BYTES, check_bytes
from cytotopics.tables.parquet import PARQUET_START, parquet_grid
from cytotopics.tables.table import Table
from cytotopics.tables.text import text_grid
from cytotopics.tables.workbooks import WORKBOOK_STARTS, workbook_grid

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".parquet")


def read_table(
    path: TableSource, *, expect: Sequence[str] = (), ours_if: str | None = None
) -> Table:
    """Read a table as text. A file's content, not its extension, decides how it is read.

    `expect` has names that the header may hold, which help to find its row and its sheet.
    `ours_if` is a header that shows that we wrote the table, whatever was typed into it since.
    """
    if isinstance(path, GivenTable):
        body = tidy_rows(path, zip(path.labels or count(), path.rows, strict=False))
        return Table.of(path, (0, path.header), body, "")
    table = find_table(path, file_grid(path, file_bytes(path, MAX_TABLE_BYTES), expect), expect)
    return _unescaped(table, is_ours=ours_if in table.frame)


def _unescaped(table: Table, *, is_ours: bool) -> Table:
    """Our tables come back as inputs, with an apostrophe before each formula."""
    frame, (row, titles) = table.frame, table.header
    for column, texts in table.frame.items():
        if is_ours or looks_escaped(texts.unique()):
            frame[column] = texts.map(unescape).astype(object)
    if looks_escaped(titles):
        frame, titles = frame.rename(columns=unescape), list(map(unescape, titles))
    return replace(table, frame=frame, header=(row, titles))


def file_bytes(path: Path, limit: int) -> bytes:
    try:
        size = path.stat().st_size
        if path.is_file() and size <= limit:
            return path.read_bytes()
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise InputError(f"{path}: {reason}. Check the path of the table.") from error
    check_bytes(path, size, limit)
    raise InputError(f"{path} is not a file. Give a CSV, TSV or xlsx table.")


def file_grid(path: Path, data: bytes, expect: Sequence[str] = ()) -> Grid:
    if data.startswith(WORKBOOK_STARTS):
        return workbook_grid(path, data, expect)
    return parquet_grid(path, data) if data.startswith(PARQUET_START) else text_grid(path, data)
