"""Parquet files, as rows of text or as Arrow's own columns."""

import re
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from cytotopics.errors import InputError
from cytotopics.tables.layout import Grid
from cytotopics.tables.limits import MAX_TABLE_BYTES, MAX_TABLE_CELLS, check_bytes
from cytotopics.tables.values import cell_text

PARQUET_START = b"PAR1\x15"  # the fifth byte tells it from text that starts with the marker PAR1


def parquet_grid(path: Path, data: bytes) -> Grid:
    """The column names as row 1, then the values. A pandas index comes first, as in a CSV."""
    table, index = read_parquet(path, data, MAX_TABLE_CELLS, MAX_TABLE_BYTES)
    names = table.column_names
    order = sorted(range(len(names)), key=lambda i: names[i] not in index)
    header = [re.sub(r"^__index_level_\d+__$", "", names[i]) for i in order]
    columns = [map(cell_text, table.column(i).to_pylist()) for i in order]
    return Grid(enumerate([header, *map(list, zip(*columns, strict=True))], start=1))


def read_parquet(path: Path, data: bytes, max_cells: int, max_bytes: int) -> tuple[pa.Table, list]:
    """The table and its index columns. Its metadata is checked before anything is unpacked."""
    try:
        file = pq.ParquetFile(pa.BufferReader(data))
        about = file.metadata
        size = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
        cells = about.num_rows * about.num_columns
        if cells <= max_cells and size <= max_bytes:
            table = file.read(use_threads=False)
            table.validate(full=True)
            return table, (table.schema.pandas_metadata or {}).get("index_columns", [])
    except (pa.ArrowException, OSError, ValueError) as error:
        raise InputError(f"{path} is a damaged Parquet file ({error}). Write it again.") from error
    check_bytes(path, size, max_bytes, " unpacked")
    raise InputError(
        f"{path} has {cells:,} cells; the limit is {max_cells:,}. "
        "Remove what the study does not use."
    )
