"""Every pair of channels after compensation."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd

from cytotopics.errors import listing
from cytotopics.report.figures.marks import Box
from cytotopics.report.figures.sheet import MARGIN, ROOM, ColumnLabels, RowLabels, Sheet
from cytotopics.report.figures.spec import FigureSpec, paged
from cytotopics.report.figures.style import SMALL
from cytotopics.report.run_data import RunData

MOST_ACROSS = 10
_LARGEST_PANEL = 1.1
_BINS = 64
_GAP = 4  # bins between panels
_ZERO = "#d55e00"
_HOW_TO_READ = (
    " Events are shown before any gate, on each channel's transformed scale; the orange lines mark "
    "zero. A population that is negative for a marker should stay level with that line as the "
    "other marker brightens, though it may fan out. One that bends below it is over-compensated, "
    "and a narrow rising diagonal is under-compensated or autofluorescent."
)


def plan(run: RunData) -> Iterator[FigureSpec]:
    for view, axes in run["channel_pairs"].groupby("view") if run.has("channel_pairs") else ():
        blocks = np.array_split(np.arange(len(axes) - 1), -(-(len(axes) - 1) // MOST_ACROSS))
        pages = [(up + 1, across) for i, up in enumerate(blocks) for across in blocks[: i + 1]]
        title, caption = _words(axes.iloc[0], view + 1)
        name = f"channel_pairs_{view + 1}" if view else "channel_pairs"
        yield from paged(name, title, caption + _HOW_TO_READ, partial(_draw, axes), pages, 1)


def _words(view: pd.Series, number: int) -> tuple[str, str]:
    title, samples = "Every pair of channels after compensation", listing(view["samples"], 4)
    if view["matrices"] == 1:
        return title, "Events pooled from compensated samples, which all share one matrix."
    if view["kind"] == "all":
        return title, (
            f"Events pooled from the compensated samples, each under its own of {view['matrices']} "
            "matrices. The matrices that differ most from the rest follow."
        )
    if view["kind"] == "unusual":
        return f"{title}: unusual matrix {number - 1}", f"The matrix of sample {samples}."
    return f"{title}: matrix {number} of {view['matrices']}", f"The matrix of sample {samples}."


def _draw(axes: pd.DataFrame, pages: Sequence[tuple[np.ndarray, np.ndarray]], sheet: Sheet) -> None:
    """All the panels are one image, which is far quicker to draw than one each."""
    ((rows, columns),) = pages
    names, zeros = axes["marker"].to_numpy(), axes["zero"].to_numpy()
    bins = [np.frombuffer(each, np.uint8).astype(int) * _BINS // 256 for each in axes["places"]]
    labels, step = RowLabels(list(names[rows]), most=1.1, size=SMALL), _BINS + _GAP
    pitch = min((ROOM - labels.width) / len(columns), _LARGEST_PANEL)
    whole = Box(MARGIN + labels.width, sheet.y, pitch * len(columns), pitch * len(rows))
    image, boxes, lines = np.full((len(rows) * step, len(columns) * step), np.nan), [], []
    for down, y in enumerate(rows):
        for along, x in enumerate(columns[columns < y]):
            counts = np.bincount(bins[y] * _BINS + bins[x], minlength=_BINS**2).reshape(_BINS, -1)
            shade = np.log(np.where(counts, counts, np.nan)) / np.log(max(counts.max(), 2))
            image[down * step :, along * step :][:_BINS, :_BINS] = shade[::-1]
            side = pitch * _BINS / step
            boxes.append(
                box := Box(whole.left + along * pitch, whole.top + down * pitch, side, side)
            )
            lines += [box.place(zeros[x], [0, 1]), box.place([0, 1], zeros[y])]
    sheet.image(whole, image)
    sheet.lines(lines, _ZERO, 0.4)
    sheet.frames(boxes)
    labels.write(sheet, whole)
    ColumnLabels(list(names[columns]), pitch).write(sheet, whole)
