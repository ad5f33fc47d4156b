"""What each cell type carries, and how much of each lineage each sample holds."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import to_hex

from cytotopics.report.figures.heat import labelled_table
from cytotopics.report.figures.marks import Box
from cytotopics.report.figures.sheet import ColumnLabels, Sheet, centres
from cytotopics.report.figures.spec import FigureSpec, paged
from cytotopics.report.figures.stacks import MOST_NAMED, percent_axis, stack
from cytotopics.report.figures.style import GREY, SMALL, ink_on
from cytotopics.report.figures.text import width_of
from cytotopics.report.run_data import RunData

MOST_ROWS = 56
_MOST_BLOCKS = 4
_COLOURS = "Blues"


def plan_markers(run: RunData) -> Iterator[FigureSpec]:
    if not (run.types and run.has("type_profiles")):
        return
    caption = (
        "Each type's median, in a draw of its cells from every sample, on the transformed scale: "
        "white is no signal, and the darkest is the marker's brightest type. A marker that no type "
        "has above its noise stays pale. Signs mark what the type was known by, beside its "
        "parent's markers; the rest of its row is a check on the name. A type includes those "
        "indented under it."
    )
    title, drawer = "Markers of each cell type", partial(_draw_markers, run)
    yield from paged("type_markers", title, caption, drawer, run.types.found, MOST_ROWS)


def _draw_markers(run: RunData, shown: Sequence[str], sheet: Sheet) -> None:
    assert run.types
    types, profiles = run.types, run["type_profiles"]
    levels = profiles.pivot(index="cell_type", columns="marker", values="level")
    defining = [m for name in types.found for m, sign in types[name].signs.items() if sign != "-"]
    markers = [marker for marker in dict.fromkeys([*defining, *levels]) if marker in levels]
    values = levels.reindex(index=shown, columns=markers).to_numpy()
    sheet.y += 0.14
    box = labelled_table(
        sheet, values, shown, markers, _COLOURS, 0, 1, 0.3, 0.7, [types.depth(x) for x in shown]
    )
    x, pitch = centres(box, len(markers)), box.height / len(shown)
    y = box.top + (np.arange(len(shown)) + 0.5) * pitch
    sheet.text(box.right + 0.62, box.top - 0.08, "% of cells", SMALL, ha="right", colour=GREY)
    shares = 100 * types.counts.sum() / types.lineages.to_numpy().sum()
    room = box.width / len(markers)
    for name, at, row in zip(shown, y, values, strict=True):
        sheet.text(box.right + 0.62, at, f"{shares[name]:.2f}", SMALL, ha="right")
        for marker, across, level in zip(markers, x, row, strict=True):
            if sign := types.signs(name).get(marker):
                ink = ink_on(to_hex(colormaps[_COLOURS](level)))
                size = min(SMALL, SMALL * room / width_of(sign, SMALL))
                sheet.text(across, at, sign, size, ha="center", colour=ink)
    colours = [types.colour(name) or "none" for name in shown]
    sheet.dots(box.right + 0.11, y, 5.48, colours)
    tops = [at - pitch / 2 for name, at in zip(shown, y, strict=True) if not types.depth(name)]
    sheet.lines([[(box.left, top), (box.right, top)] for top in tops], GREY, 0.4)
    sheet.colour_bar(_COLOURS, 0, 100, "Median (% of the way from no signal to the brightest type)")


def plan_shares(run: RunData) -> Iterator[FigureSpec]:
    if not run.types or run.types.lineages.shape[1] < 2:
        return
    caption = (
        "Each bar divides one sample's cells among the lineages. A sample with far more "
        "unassigned cells than the others, or without a lineage, may be stained differently."
    )
    if len(run.types.lineages) > _MOST_BLOCKS * MOST_NAMED:
        caption += " There are too many samples to name."
    yield FigureSpec("lineages", "Lineages of each sample", caption, partial(_draw_shares, run))


def _draw_shares(run: RunData, sheet: Sheet) -> None:
    assert run.types
    counts = run.types.lineages
    shares: pd.DataFrame = counts.div(counts.sum(axis=1), axis=0)
    colours = [run.types.colour(name) for name in shares]
    blocks = -(-len(shares) // MOST_NAMED)
    columns = -(-len(shares) // (blocks if blocks <= _MOST_BLOCKS else 1))
    for start in range(0, len(shares), columns):
        block = shares[start : start + columns]
        (box,) = sheet.grid(1, 1, 1.8 if columns == len(shares) else 1.1, left=0.42, above=0.08)
        pitch = min(box.width / columns, 0.6)
        box, width = box._replace(width=pitch * len(block)), pitch * 0.86 ** (columns <= MOST_NAMED)
        bars = [Box(x - width / 2, box.top, width, box.height) for x in centres(box, len(block))]
        stack(sheet, colours, bars, block.to_numpy(), upright=True)
        percent_axis(sheet, box, "Cells (%)")
        ColumnLabels(list(block.index), pitch).write(sheet, box)
    sheet.key(list(zip(shares, colours, strict=True)))
