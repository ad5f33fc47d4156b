"""A figure laid out from the top down, in inches.

Labels are measured before anything is placed, so no layout engine has to run.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from cytotopics.report.figures.drawing import Drawing
from cytotopics.report.figures.marks import Box, Ink, Label, Mesh
from cytotopics.report.figures.panel import Axis, Panel
from cytotopics.report.figures.style import BODY, FRAME, GREY, SEQUENTIAL, SMALL, TITLE
from cytotopics.report.figures.text import fit, line_height, number, tallest, widest, width_of
from cytotopics.wording.words import sentence, series

WIDTH = 7.2  # two columns of a journal
MARGIN = 0.08
ROOM = WIDTH - 2 * MARGIN
Y_AXIS = 0.56  # room for the numbers and the name of an axis
X_AXIS = 0.38
TICK = 0.07  # from an axis to its labels
_MOST_SAID = 6


class Sheet(Ink):
    """A figure under construction. `y` is how far down it has been filled."""

    def __init__(self) -> None:
        super().__init__()
        self.y = MARGIN
        self._panels: list[Panel] = []
        self._parts: dict[str, list[str]] = {}

    def holds(self, part: str, *names: str) -> None:
        """Name some of the "panels", "rows" and so on, for a reader who cannot see them."""
        self._parts.setdefault(part, []).extend(filter(None, names))

    def grid(
        self,
        count: int,
        columns: int,
        height: float | None,
        *,
        indent: float = 0.0,
        left: float = 0.0,
        right: float = 0.12,
        above: float = 0.0,
        notes: int | None = None,
        below: float = 0.0,
    ) -> list[Box]:
        """Take room for `count` panels, square if `height` is None.

        `indent` is left free before the first column, and the other margins around each panel.
        With `notes`, there is room above for a heading with that many lines under it.
        """
        pitch = (ROOM - indent) / columns
        width = pitch - left - right
        height = height or width
        above = above if notes is None else heading_height(notes)
        start, step = self.y + above, above + height + below
        self.y += step * -(-count // columns)
        return [
            Box(MARGIN + indent + left + column * pitch, start + row * step, width, height)
            for row, column in (divmod(panel, columns) for panel in range(count))
        ]

    def axes(self, box: Box, xlabel: str = "", ylabel: str = "") -> Panel:
        x = Axis(fit(xlabel, box.width + 0.1), int(np.clip(box.width / 0.42, 2, 7)))
        y = Axis(fit(ylabel, box.height + 0.1), int(np.clip(box.height / 0.22, 2, 7)))
        self._panels.append(panel := Panel(box, x, y, []))
        return panel

    def text(self, x: float, y: float, text: str, size: float = BODY, **style: Any) -> None:
        self.marks.append(Label(x, y, text, size, **style))

    def image(self, box: Box, shades: np.ndarray) -> None:
        """`shades`, from 0 to 1 and top row first, as the pixels of `box`."""
        self.marks.append(Mesh(box, shades.astype(np.float32), SEQUENTIAL, 0, 1, "pixels"))

    def heading(self, box: Box, text: str, notes: Sequence[str] = (), wraps: bool = False) -> None:
        """A panel's name, and lines of small print under it. They take `heading_height`.

        If it `wraps`, the words that do not fit take one more line of small print.
        """
        small_print = ", ".join(filter(None, notes))
        self.holds("panels", text + f" ({small_print})" * bool(small_print))
        if wraps:
            words = text.split()
            starts = (" ".join(words[: end + 1]) for end in range(1, len(words)))
            kept = 1 + sum(width_of(start, TITLE) <= box.width / 1.2 for start in starts)
            text, notes = " ".join(words[:kept]), [" ".join(words[kept:]), *notes]
        y = box.top - heading_height(len(notes)) + 0.12
        self.text(box.left, y, fit(text, box.width / 1.2, TITLE), TITLE, bold=True)
        for line, note in enumerate(notes):
            at = y + 0.135 + line * line_height(SMALL)
            self.text(box.left, at, fit(note, box.width + 0.1, SMALL), SMALL, colour=GREY)

    def footer(self, text: str) -> None:
        """A centred line, such as the name of an axis that several panels share."""
        self.holds("axes", text)
        self.text(WIDTH / 2, self.y + 0.09, fit(text, ROOM), ha="center")
        self.y += 0.2

    def frames(self, boxes: Sequence[Box]) -> None:
        self.shapes([box.corners() for box in boxes], edge=FRAME, width=0.5)

    def ruler(self, box: Box, low: float, high: float) -> None:
        """A numbered axis along the foot of a panel that has no axes of its own."""
        digits = max(0.18, widest([number(float(f"{end:.2g}")) for end in (low, high)], SMALL))
        locator = MaxNLocator(int(np.clip(box.width / (0.1 + digits), 2, 6)), steps=[1, 2, 5, 10])
        marks = [box.place([0, 1], 0)]
        for value in locator.tick_values(low, high):
            fraction = (value - low) / (high - low)
            if -1e-9 <= fraction <= 1 + 1e-9:
                x = box.left + fraction * box.width
                marks.append(np.array([(x, box.bottom), (x, box.bottom + 0.035)]))
                self.text(x, box.bottom + 0.105, number(value), SMALL, ha="center")
        self.lines(marks, GREY, 0.6)

    def key(self, entries: Sequence[tuple[str, str]], title: str = "", marker: str = "s") -> None:
        """Labels with their colours, on one line if they fit and otherwise in columns."""
        self.holds("colours", *(label for label, _ in entries))
        title = fit(title, 1.5, BODY)
        left = MARGIN + (width_of(title) + 0.12 if title else 0)
        room = WIDTH - MARGIN - left
        longest = room / (1 if len(entries) <= 9 else 2 if len(entries) <= 36 else 3) - 0.31
        labels = [fit(label, longest) for label, _ in entries]
        widths = np.array([width_of(label) + 0.3 for label in labels])
        if widths.sum() <= room:
            x, rows = left + widths.cumsum() - widths, np.zeros(len(labels))
        else:
            depth = -(-len(labels) // max(1, int(room / widths.max())))
            columns, rows = np.divmod(np.arange(len(labels)), depth)
            x = left + columns * widths.max()
        y = self.y + 0.1 + rows * 0.14
        self.text(MARGIN, self.y + 0.1, title, colour=GREY)
        colours = [colour for _, colour in entries]
        self.dots(x + 0.05, y, 6, colours, marker=marker, z=1)
        for label, at_x, at_y in zip(labels, x, y, strict=True):
            self.text(at_x + 0.14, at_y, label)
        self.y = y.max() + 0.09

    def colour_bar(self, colours: str, low: float, high: float, label: str) -> None:
        self.holds(
            "colours",
            f"{label}, from {number(float(f'{low:.2g}'))} to {number(float(f'{high:.2g}'))}",
        )
        bar = Box(MARGIN + 0.15, self.y + 0.1, 1.7, 0.09)
        self.marks.append(Mesh(bar, (np.arange(64)[None] + 0.5) / 64, colours, 0, 1, "bitmap"))
        self.ruler(bar, low, high)
        self.text(bar.right + 0.18, bar.top + 0.045, fit(label, WIDTH - bar.right - 0.3))
        self.y = bar.bottom + 0.18

    def finish(self) -> Drawing:
        for panel in self._panels:
            self.holds("axes", panel.y.name, panel.x.name)
        named = {
            part: series(dict.fromkeys(names), _MOST_SAID) for part, names in self._parts.items()
        }
        holds = " ".join(sentence(f"{part}: {x}") for part, x in named.items() if x)
        return Drawing((WIDTH, self.y + MARGIN), self.marks, self._panels, holds)


def heading_height(notes: int = 0) -> float:
    return 0.24 + notes * line_height(SMALL)


def even_columns(panels: int, most: int) -> int:
    """The fewest columns that need no more rows than `most` do; never one panel stretched wide."""
    rows = -(-panels // most)
    return max(-(-panels // rows), min(2, most))


class RowLabels:
    """Names to the left of equal rows. `width` is the room that they take.

    With `depths`, they are indented as a tree.
    """

    def __init__(
        self,
        names: Sequence[str],
        most: float = 2.8,
        size: float = BODY,
        depths: Sequence[int] = (),
    ) -> None:
        self.indents = [0.1 * depth for depth in depths]
        most -= max(self.indents, default=0)
        size = size if widest(names, size) <= most else SMALL
        self.labels, self.size = [fit(name, most, size) for name in names], size
        self.width = widest(self.labels, size) + max(self.indents, default=0) + TICK

    def write(self, sheet: Sheet, box: Box) -> None:
        sheet.holds("rows", *self.labels)
        for row, label in enumerate(self.labels):
            y = box.top + (row + 0.5) * box.height / len(self.labels)
            if self.indents:
                sheet.text(box.left - self.width + self.indents[row], y, label, self.size)
            else:
                sheet.text(box.left - TICK, y, label, self.size, ha="right")


class ColumnLabels:
    """Names under columns `pitch` apart: level if they fit, else upright, else left out."""

    def __init__(self, names: Sequence[str], pitch: float) -> None:
        room = pitch - 0.05
        words = [word for name in names for word in fit(name, 9, SMALL).split()]
        self.labels = [fit(name, room, SMALL, lines=2) for name in names]
        self.upright = widest(words, SMALL) > room or any("…" in each for each in self.labels)
        if self.upright:
            self.labels = [fit(name, 1.6, SMALL) for name in names if pitch >= 1.05 * SMALL / 72]
        self.height = (widest if self.upright else tallest)(self.labels, SMALL) + TICK

    def write(self, sheet: Sheet, box: Box, places: np.ndarray | None = None) -> None:
        """Under equal columns of `box`, or at the x of `places`. The sheet is filled that far."""
        sheet.holds("columns", *(label.replace("\n", " ") for label in self.labels))
        places = centres(box, len(self.labels)) if places is None else places
        style = {"upright": True, "ha": "right"} if self.upright else {"ha": "center", "va": "top"}
        for x, label in zip(places, self.labels, strict=False):
            sheet.text(x, box.bottom + TICK - 0.02, label, SMALL, **style)
        sheet.y = max(sheet.y, box.bottom + self.height)


def centres(box: Box, columns: int) -> np.ndarray:
    """Where the middle of each of a box's equal columns lies."""
    return box.left + (np.arange(columns) + 0.5) * box.width / columns
