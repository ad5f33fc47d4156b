"""How large a table may be."""

from cytotopics.errors import InputError

MAX_TABLE_BYTES = 30_000_000
MAX_TABLE_CELLS = 5_000_000
MAX_TABLE_ROWS = 500_000
MAX_TABLE_COLUMNS = 20_000


def check_bytes(source: object, size: int, limit: int = MAX_TABLE_BYTES, state: str = "") -> None:
    if size > limit:
        raise InputError(
            f"{source} holds {size:,} bytes{state}; the limit for such a table is "
            f"{limit:,} ({limit / 1e6:,.0f} MB). Remove the rows and columns that the study does "
            "not use."
        )


def check_shape(source: object, rows: int, columns: int) -> None:
    if rows > MAX_TABLE_ROWS or columns > MAX_TABLE_COLUMNS or rows * columns > MAX_TABLE_CELLS:
        raise InputError(
            f"{source} spans at least {rows:,} rows by {columns:,} columns; the limits are "
            f"{MAX_TABLE_ROWS:,} rows, {MAX_TABLE_COLUMNS:,} columns and {MAX_TABLE_CELLS:,} "
            "cells. Remove what the study does not use, and any stray cell far from the table."
        )
