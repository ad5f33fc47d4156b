"""Delimited text, as rows of cells."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path

import charset_normalizer

from cytotopics.errors import InputError
from cytotopics.tables.layout import Grid
from cytotopics.tables.table import Row

ENCODINGS = ["utf_8", "utf_16", "cp1252"]
DELIMITERS = "\t;,|"  # of two that fit equally well, the first is less likely to be punctuation
DIALECT_CHARACTERS = 20_000

_WRITE_TABLE = re.compile(r'\s*"[^"\n]*" "')  # only R's write.table parts cells with spaces


def text_grid(path: Path, data: bytes) -> Grid:
    """The rows are split as they are asked for, so they can be read only once."""
    # Tables are not prose, so none is sampled: the first encoding that fits every byte wins.
    match = charset_normalizer.from_bytes(
        data, steps=1, chunk_size=0, cp_isolation=ENCODINGS, preemptive_behaviour=False
    ).best()
    if match is None or (b"\0" in data and match.encoding != "utf_16"):
        raise InputError(
            f"{path} is not a table in UTF-8, UTF-16 or Windows-1252 text, Excel or Parquet. "
            'Save it as "CSV UTF-8".'
        )
    text = io.TextIOWrapper(io.BytesIO(data), match.encoding.replace("utf_8", "utf_8_sig"))
    start = text.read(DIALECT_CHARACTERS)
    marks = " " if _WRITE_TABLE.match(start) else DELIMITERS
    start = start.split("\n", 1)[start.count("\n") > 3]  # a title would vote for its own commas
    text.seek(0)
    delimiter = _delimiter(start, marks)
    return Grid(_split(path, text, delimiter), delimiter)


def _delimiter(start: str, marks: str) -> str:
    """A mark that is alone in the text, and as often in every row, needs no weighing."""
    if len(used := [mark for mark in marks if mark in start]) == 1:
        rows = re.sub(r'"[^"\n]*"', "", start).splitlines()
        if len(times := {row.count(used[0]) for row in rows[:-1]}) == 1 and 0 not in times:
            return used[0]
    from clevercsv.consistency import ConsistencyDetector  # slow to import
    from clevercsv.dialect import SimpleDialect

    dialects = {mark: SimpleDialect(mark, '"', "") for mark in marks}
    scores = ConsistencyDetector().compute_consistency_scores(start, list(dialects.values()))
    return max(marks, key=lambda mark: scores[dialects[mark]].Q or 0)


def _split(path: Path, text: io.TextIOBase, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=True)
    number = 1
    try:
        for cells in reader:
            if any(cells):
                yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, row {number}: a quotation mark is misplaced or never closed ({error}). "
            "Mend it, or save the table again from a spreadsheet."
        ) from error
