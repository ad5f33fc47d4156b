"""Panels of the flagged samples and a few others."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from cytotopics.report.axis_ticks import Tick
from cytotopics.report.figures.marks import Box
from cytotopics.report.figures.sheet import Sheet
from cytotopics.report.figures.style import ALERT, BODY, GREY, INK, SMALL
from cytotopics.report.figures.text import fit, line_height, tallest
from cytotopics.wording.words import counted

MOST_TILES = 8
MOST_FLAGGED = 6
LABELS = 4  # on an axis
_COLUMNS = 4
_LEFT, _RIGHT, _BELOW = 0.36, 0.14, 0.2
_WIDTH = 1.6  # of the text over a panel


def few(shares: pd.Series, flagged: Collection[str], of: str) -> tuple[list[str], str]:
    """The samples to show, and a sentence on them. `shares` is by sample, and is the share `of`."""
    odd = shares[shares.index.isin(flagged)]
    odd = (odd - shares.dropna().median()).abs().fillna(np.inf).sort_values(ascending=False)
    rest = shares.drop(odd.index).sort_values(kind="stable").index
    first = list(odd.index[: max(MOST_FLAGGED, MOST_TILES - len(rest))])
    spaced = np.linspace(0, len(rest) - 1, min(len(rest), MOST_TILES - len(first)))
    shown = [*first, *rest[spaced.round().astype(int)]]
    told = [f"Flagged samples ({len(odd):,}) come first, in red."] if first else []
    if len(spaced) > 1:
        told.append(f"{'The others' if first else 'Samples'} run from the least {of} to the most.")
    if len(shown) < len(shares):
        told.append(
            f"Of {counted(len(shares), 'sample')}, {len(shown)} are shown; the page can draw any."
        )
    return shown, " ".join(told)


def lay_tiles(
    sheet: Sheet,
    names: Sequence[str],
    notes: Sequence[Sequence[str]],
    flagged: Collection[str],
    height: float | None,
) -> list[Box]:
    """Write each sample's name and notes, and return the boxes under them to draw in."""
    sheet.holds("panels", *(f"{x} ({', '.join(own)})" for x, own in zip(names, notes, strict=True)))
    labels = [fit(name, _WIDTH, BODY, lines=2) for name in names]
    small = ["\n".join(fit(note, _WIDTH, SMALL, lines=3) for note in own) for own in notes]
    under = tallest(labels, BODY) + 0.06
    above = under + tallest(small, SMALL) + 0.8 * line_height(SMALL)
    margins = {"indent": 0.12, "left": _LEFT, "right": _RIGHT, "above": above, "below": _BELOW}
    boxes = sheet.grid(len(names), _COLUMNS, height, notes=None, **margins)
    for box, name, label, note in zip(boxes, names, labels, small, strict=True):
        x, y, odd = box.right + _RIGHT - _WIDTH, box.top - above + under, name in flagged
        sheet.text(x, y, label, va="bottom", colour=ALERT if odd else INK)
        sheet.text(x, y + 0.01, note, SMALL, va="top", colour=ALERT if odd else GREY)
    sheet.shapes(
        [box.corners() for box in boxes],
        edge=[ALERT if name in flagged else GREY for name in names],
        width=[1.3 if name in flagged else 0.5 for name in names],
        z=3,
    )
    return boxes


def mark_axes(sheet: Sheet, box: Box, across: Sequence[Tick], up: Sequence[Tick]) -> None:
    """The ticks' places are fractions of the box."""
    marks = []
    for is_x, is_y, ticks in ((1, 0, across), (0, 1, up)):
        for place, label in ticks:
            x, y = box.left + place * is_x * box.width, box.bottom - place * is_y * box.height
            length = 0.035 if label else 0.018
            marks.append([(x, y), (x - is_y * length, y + is_x * length)])
            if label:
                style = {"ha": "right"} if is_y else {"ha": "center", "va": "top"}
                sheet.text(x - is_y * 0.05, y + is_x * 0.05, label, SMALL, **style)
    sheet.lines(marks, GREY, 0.5)


def name_axes(sheet: Sheet, boxes: Sequence[Box], across: str, up: str) -> None:
    sheet.holds("axes", up, across)
    top, bottom = boxes[0].top, boxes[-1].bottom
    sheet.text(0.12, (top + bottom) / 2, fit(up, bottom - top + 0.5), ha="center", upright=True)
    middle = (boxes[0].left + max(box.right for box in boxes)) / 2
    sheet.text(middle, sheet.y + 0.06, fit(across, 2 * middle - 0.2), ha="center")
    sheet.y += 0.16


def steps(edges: np.ndarray, heights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The x and y of a histogram's outline."""
    return np.repeat(edges, 2), np.r_[0, np.repeat(heights, 2), 0]
