"""A drawing as a matplotlib figure, for notebooks. Each panel is an Axes in its own units."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from cytotopics.report.figures.drawing import Drawing
from cytotopics.report.figures.fonts import FAMILIES, missing_glyphs_allowed
from cytotopics.report.figures.marks import Dots, Label, Mark, Mesh, Paths
from cytotopics.report.figures.panel import LINE, NAME_PAD, TICK_LENGTH, TICK_PAD, Panel
from cytotopics.report.figures.style import BODY, GREY, INK, SMALL
from cytotopics.report.figures.text import number

_SETTINGS: dict[str, Any] = {
    "font.family": [*FAMILIES, "sans-serif"],
    "font.size": BODY,
    "text.parse_math": False,
    "text.hinting": "no_hinting",
    "axes.labelcolor": INK,
    "axes.labelpad": NAME_PAD,
    "axes.edgecolor": GREY,
    "axes.linewidth": LINE,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


@contextmanager
def house_style() -> Iterator[None]:
    """Our settings in place of the user's, which come back afterwards."""
    with matplotlib.style.context(["default", _SETTINGS]), missing_glyphs_allowed():
        yield


@house_style()
def as_figure(drawing: Drawing) -> Figure:
    """Its label says in words what it holds. pyplot does not know of it."""
    figure, (width, height) = Figure(drawing.inches, facecolor="white"), drawing.inches
    figure.set_label(drawing.holds)
    sheet = figure.add_axes((0, 0, 1, 1), zorder=1, label="sheet", autoscale_on=False)
    for mark in drawing.marks:
        _add(sheet, mark, clip_on=not isinstance(mark, Label))
    sheet.set(xlim=(0, width), ylim=(height, 0), aspect="auto")
    sheet.set_axis_off()
    for panel in drawing.panels:
        box = panel.box
        place = box.left / width, 1 - box.bottom / height, box.width / width, box.height / height
        _fill(figure.add_axes(place, autoscale_on=False), panel)
    return figure


def _fill(axes: Axes, panel: Panel) -> None:
    if panel.y.scale == "symlog":
        axes.set_yscale("symlog", linthresh=panel.y.bend[0], linscale=panel.y.bend[1])
    elif panel.y.scale == "log":
        axes.set_yscale("log")
    axes.minorticks_off()
    for axis, own in ((axes.xaxis, panel.x), (axes.yaxis, panel.y)):
        axis.set_major_formatter(FuncFormatter(number))
        if own.ticks is None:
            axis.set_major_locator(MaxNLocator(own.room, steps=[1, 2, 5, 10]))
        else:
            axis.set_ticks(own.ticks, own.labels)
    ticks: dict[str, Any] = {"length": TICK_LENGTH, "width": LINE, "pad": TICK_PAD, "color": GREY}
    axes.tick_params(labelsize=SMALL, labelcolor=INK, **ticks)
    axes.set(xlabel=panel.x.name, ylabel=panel.y.name, xlim=panel.x.limits, ylim=panel.y.limits)
    for mark in panel.marks:
        _add(axes, mark, clip_on=panel.clipped)


def _add(axes: Axes, mark: Mark, **style: Any) -> None:
    style |= {"zorder": mark.z, "gid": mark.gid, "rasterized": mark.raster}
    match mark:
        case Label(x, y, text, size, colour, ha, va, bold, upright):
            style |= {"weight": "bold" if bold else "normal", "rotation": 90 * upright}
            axes.text(
                x, y, text, size=size, c=colour, ha=ha, va=va, rotation_mode="anchor", **style
            )
        case Paths():
            style |= {"edgecolors": mark.edges, "linewidths": mark.widths}
            style |= {"antialiaseds": not mark.crisp, "linestyles": "--" if mark.dashed else "-"}
            style |= {"facecolors": mark.fills} if mark.closed else {}
            kind = PolyCollection if mark.closed else LineCollection
            axes.add_collection(kind(mark.each(), **style), autolim=False)
        case Dots(points, sizes, fills, edge, width, marker) if mark.alike:
            style |= {"ms": sizes[0], "mfc": tuple(fills[0]), "mec": tuple(edge), "mew": width}
            axes.plot(*points.T, marker, **style)
        case Dots(points, sizes, fills, edge, width, marker):
            style |= {"marker": marker, "edgecolors": [edge], "linewidths": width}
            axes.scatter(points[:, 0], points[:, 1], sizes**2, fills, **style)
        case Mesh(box, values, colours, low, high, kind):
            style |= {"cmap": colours, "vmin": low, "vmax": high}
            if kind == "pixels":
                extent = (box.left, box.right, box.bottom, box.top)
                axes.imshow(values, extent=extent, interpolation="none", **style)
                return
            across = np.linspace(box.left, box.right, values.shape[1] + 1)
            down = np.linspace(box.top, box.bottom, values.shape[0] + 1)
            style["rasterized"] = kind == "bitmap"
            axes.pcolormesh(across, down, np.ma.masked_invalid(values), **style)
