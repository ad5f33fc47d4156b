"""Text that a spreadsheet would run as a formula, kept as text by an apostrophe in front."""

import csv
import re
from collections.abc import Collection
from functools import partial
from typing import Any

import pandas as pd

_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_HARMLESS = re.compile(r"[+-][0-9.,]*([eE][+-]?[0-9]+)?")  # a day such as -7, or a level such as +


def escape(cell: Any) -> Any:
    """Text that only looks escaped gets an apostrophe too, so `unescape` gives any text back."""
    runs = isinstance(cell, str) and _FORMULA.match(cell) and not _HARMLESS.fullmatch(cell)
    return f"'{cell}" if runs else cell


def unescape(text: str) -> str:
    return text[1:] if text[:1] == "'" and _FORMULA.match(text) else text


def looks_escaped(texts: Collection[str]) -> bool:
    """An apostrophe is the user's own where a formula beside it goes without one."""
    return any(unescape(text) != text for text in texts) and all(
        text[:1] == "'" or escape(text) == text for text in texts
    )


def csv_text(frame: pd.DataFrame, delimiter: str = ",") -> str:
    """The frame without its index, with its header and its text escaped."""
    cells = frame.rename(columns=escape)
    for at, (_, values) in enumerate(frame.items()):
        if values.dtype.kind == "O" and any(escape(x) is not x for x in values.unique()):
            cells.isetitem(at, pd.Series(map(escape, values), values.index, dtype=object))
    write = partial(cells.to_csv, sep=delimiter, index=False, lineterminator="\n")
    # Python 3.11 leaves a carriage return unquoted, where it would end the row.
    return write(quoting=csv.QUOTE_NONNUMERIC) if "\r" in (text := write()) else text
