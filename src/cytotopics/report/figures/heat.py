"""Tables drawn as coloured cells."""

from collections.abc import Sequence

import numpy as np

from cytotopics.report.figures.marks import Box, Mesh
from cytotopics.report.figures.sheet import MARGIN, ROOM, WIDTH, ColumnLabels, RowLabels, Sheet
from cytotopics.report.figures.style import BODY, DIVERGING, SMALL

_MOST_VECTOR_CELLS = 700
_NARROWEST_CELL = 0.09  # that can still be labelled


def paint(
    sheet: Sheet, box: Box, values: np.ndarray, colours: str, low: float, high: float
) -> None:
    """Fill `box` with `values`, (rows, columns). Missing values stay white."""
    kind = "bitmap" if values.size > _MOST_VECTOR_CELLS else "cells"
    sheet.marks.append(Mesh(box, values.astype(float), colours, low, high, kind, gid="cells"))


def signed_table(
    sheet: Sheet,
    values: np.ndarray,
    rows: Sequence[str],
    columns: Sequence[str],
    limit: float,
    *,
    widest_cell: float = 0.4,
    right: float = 0.1,
) -> Box:
    """A labelled heatmap from blue at -`limit` to red at `limit`."""
    return labelled_table(
        sheet, values, rows, columns, DIVERGING, -limit, limit, widest_cell, right
    )


def labelled_table(
    sheet: Sheet,
    values: np.ndarray,
    rows: Sequence[str],
    columns: Sequence[str],
    colours: str,
    low: float,
    high: float,
    widest_cell: float,
    right: float,
    depths: Sequence[int] = (),
) -> Box:
    """With `depths`, the rows are a tree."""
    most = float(np.clip(WIDTH - 0.3 - right - _NARROWEST_CELL * len(columns), 1.2, 2.8))
    names = RowLabels(rows, most, SMALL if len(rows) > 30 else BODY, depths)
    width = min(ROOM - names.width - right, widest_cell * len(columns))
    height = float(np.clip(6.0 / len(rows), 0.105, 0.19)) * len(rows)
    box = Box(MARGIN + names.width, sheet.y, width, height)
    paint(sheet, box, values, colours, low, high)
    sheet.frames([box])
    names.write(sheet, box)
    ColumnLabels(columns, width / len(columns)).write(sheet, box)
    return box
