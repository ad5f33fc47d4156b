"""Each gate on the flagged samples and a few others."""

from collections.abc import Collection, Iterator, Mapping
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.path import Path
from matplotlib.transforms import Bbox

from cytotopics.report.axis_ticks import Tick
from cytotopics.report.figures.marks import Box
from cytotopics.report.figures.sheet import Sheet
from cytotopics.report.figures.spec import FigureSpec, slug
from cytotopics.report.figures.style import SMALL
from cytotopics.report.figures.text import fit
from cytotopics.report.figures.tiles import LABELS, few, lay_tiles, mark_axes, name_axes, steps
from cytotopics.report.gate_plots import GatePlot, gate_plots, shown_gates
from cytotopics.report.run_data import RunData
from cytotopics.report.tube_flags import tube_flags

_INSIDE = "#3d85b8"
_OUTSIDE = "#c9ced3"
_OUTLINE = "#d81b60"
_OF_PEAK = [Tick(0, "0"), Tick(0.5, "50"), Tick(1, "100")]


def plan(run: RunData) -> Iterator[FigureSpec]:
    alike: dict[tuple[str, ...], dict[str, GatePlot]] = {}
    for (sample, gate), plot in run.once(gate_plots).items():
        alike.setdefault((gate, *(axis.units.name for axis in plot.axes)), {})[sample] = plot
    flags, gates = run.once(tube_flags), shown_gates(run)
    for (gate, *axes), plots in alike.items():
        rows = gates[(gates["gate"] == gate) & gates["sample"].isin(plots)].set_index("sample")
        flagged = {sample for sample, own in flags.items() if any(x.gate == gate for x in own)}
        shown, which = few(rows["percent_of_parent"], flagged, "kept")
        drawer = partial(_draw, {x: plots[x] for x in shown}, rows, flagged)
        yield FigureSpec(
            f"gate_{slug(gate)}", f"Gate “{gate}”", _caption(rows, axes, which), drawer
        )


def _caption(rows: pd.DataFrame, axes: list[str], which: str) -> str:
    parent = rows["parent"].iloc[0]
    entering = "events" if parent == "root" else f"events in “{parent}”"
    how = "The gate keeps the blue part. A pile at either end is cut off at the top."
    if len(axes) == 2:
        how = "The red line is the gate, and colour the logarithm of the density, up to yellow."
    if (rows["percent_of_parent"] == 100).all():
        how += " It removed nothing from any sample."
    what = f"{' and '.join(axes)} of each sample's {entering}, in the instrument's units."
    return f"{what} {how} {which}".strip()


def _draw(
    plots: Mapping[str, GatePlot], rows: pd.DataFrame, flagged: Collection[str], sheet: Sheet
) -> None:
    notes = [
        [_kept(rows.loc[sample]) + ", flagged" * (sample in flagged)]
        + [_keeps(x)] * x.has_cut
        + list(x.piles)
        for sample, x in plots.items()
    ]
    names = [axis.units.name for axis in next(iter(plots.values())).axes]
    boxes = lay_tiles(sheet, list(plots), notes, flagged, None if names[1:] else 0.8)
    for box, plot in zip(boxes, plots.values(), strict=True):
        (_density if plot.is_map else _histogram)(sheet, box, plot)
        across, up, *_ = *(axis.ticks(LABELS) for axis in plot.axes), _OF_PEAK
        mark_axes(sheet, box, across, up)
    name_axes(sheet, boxes, *[*names, "Events, % of peak"][:2])


def _keeps(plot: GatePlot) -> str:
    """Long names would crowd out the numbers."""
    short = ["x", "y"] if plot.is_map else [fit(plot.axes[0].units.name, 0.9, SMALL)]
    return f"Keeps {plot.keeps(short)}"


def _kept(row: pd.Series) -> str:
    share, count = row["percent_of_parent"], row["count"]
    if pd.isna(share):
        return "share unknown" if pd.isna(count) or count else "empty"
    return f"{share:.4g}% ({count:,.0f})"


def _histogram(sheet: Sheet, box: Box, plot: GatePlot) -> None:
    heights, (start, end) = plot.heights(), plot.extent[0]
    x, y = steps(np.linspace(start, end, len(heights) + 1).clip(0, 1), heights)
    ends = np.sort(plot.outline.ravel())
    # Clipping folds the rest of the outline onto the gate's ends, where it has no area.
    areas = [box.place(x, y), box.place(np.clip(x, *ends.clip(0, 1)), y)]
    sheet.shapes(areas, [_OUTSIDE, _INSIDE] if plot.inside else [_INSIDE, _OUTSIDE])
    sheet.lines([box.place(end, [0, 1]) for end in ends if 0 < end < 1], _OUTLINE, 0.9)


def _density(sheet: Sheet, box: Box, plot: GatePlot) -> None:
    heights = plot.heights()
    if heights.any():
        (left, bottom), (right, top) = box.place(*plot.extent)
        shades = np.where(heights > 0, heights, np.nan).T[::-1]
        sheet.image(Box(left, top, right - left, bottom - top), shades)
    clipped = Path([*plot.outline, plot.outline[0]], closed=True).clip_to_bbox(Bbox.unit())
    sheet.lines([box.place(*np.transpose(x)) for x in clipped.to_polygons()], _OUTLINE, 0.9)
