"""The acquisition of the flagged files and a few others, and what quality control removed."""

from collections.abc import Collection, Iterator, Mapping
from functools import partial

import numpy as np
import pandas as pd

from cytotopics.cells.transforms.scales import Linear
from cytotopics.report.figures.sheet import Sheet
from cytotopics.report.figures.spec import FigureSpec
from cytotopics.report.figures.tiles import LABELS, few, lay_tiles, mark_axes, name_axes, steps
from cytotopics.report.gate_axes import Units
from cytotopics.report.gate_plots import PlotAxis
from cytotopics.report.qc_plots import KEPT, REMOVED, QcPlot, qc_plots
from cytotopics.report.run_data import RunData
from cytotopics.report.tube_flags import tube_flags


def plan(run: RunData) -> Iterator[FigureSpec]:
    plots = qc_plots(run)
    if not any(plot.timed or plot.lost for plot in plots.values()):
        return
    flagged = {x for x, own in run.once(tube_flags).items() if any(f.plots == "qc" for f in own)}
    lost = pd.Series({sample: plot.lost for sample, plot in plots.items()})
    shown, which = few(lost, flagged, "removed")
    caption = (
        "Each panel follows one file from the start of its acquisition to the end. A clog shows as "
        f"a dip in the rate of events. Colour marks what was removed. {which}"
    )
    if not all(plots[sample].timed for sample in shown):
        caption += " A file with no usable clock is shown in the order of its events, and is flat."
    drawer = partial(_draw, {sample: plots[sample] for sample in shown}, flagged)
    yield FigureSpec("qc_traces", "Quality control", caption.strip(), drawer)


def _draw(plots: Mapping[str, QcPlot], flagged: Collection[str], sheet: Sheet) -> None:
    notes = [
        [
            f"{plot.lost:.1%} removed"
            + ", flagged" * (x in flagged)
            + ", no clock" * (not plot.timed)
        ]
        for x, plot in plots.items()
    ]
    boxes, plain = lay_tiles(sheet, list(plots), notes, flagged, 0.8), Units("", Linear())
    for box, plot in zip(boxes, plots.values(), strict=True):
        across, up = (
            PlotAxis(plain, plot.start, plot.end),
            PlotAxis(plain, 0, 1.05 * plot.rate.max()),
        )
        rate, edges = up.fraction(plot.rate), np.linspace(0, 1, len(plot.rate) + 1)
        lost = [(rate * plot.removed[check], colour) for check, (_, colour) in REMOVED.items()]
        layers = [(rate, KEPT[1]), *sorted(lost, key=lambda layer: -layer[0].sum())]
        areas = [box.place(*steps(edges, heights)) for heights, _ in layers]
        sheet.shapes(areas, [colour for _, colour in layers], raster=True)
        mark_axes(sheet, box, across.ticks(LABELS), up.ticks(LABELS) if plot.timed else [])
    named = max(plots.values(), key=lambda plot: plot.timed)
    name_axes(sheet, boxes, named.across, "Events per second" * named.timed)
    sheet.key([KEPT, *REMOVED.values()])
