"""A plot with axes of its own. Its marks are in the units of those."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.scale import SymmetricalLogTransform
from matplotlib.ticker import MaxNLocator

from cytotopics.report.figures.marks import Box, Dots, Ink, Label, Mark, Paths
from cytotopics.report.figures.style import GREY, SMALL
from cytotopics.report.figures.text import number, widest

TICK_LENGTH, TICK_PAD, NAME_PAD, LINE = 2.5, 2, 3, 0.6  # points


@dataclass
class Axis:
    """A "symlog" `scale` is straight up to `bend[0]`, for the length of `bend[1]` decades."""

    name: str
    room: int  # for steps between ticks
    limits: tuple[float, float] = (0, 1)
    ticks: Sequence[float] | None = None  # None: at round numbers
    labels: Sequence[str] | None = None  # None: those numbers
    scale: str = "linear"
    bend: tuple[float, float] = (1, 1)

    def span(self, values: Any, margin: float = 0.05) -> None:
        """Set the limits to hold `values`."""
        known = np.asarray(values, float)[np.isfinite(np.asarray(values, float))]
        low, high = (known.min(), known.max()) if len(known) else (0, 0)
        if high - low <= 1e-12 * abs(high):
            low, high = low - 0.05 * (abs(low) or 1), high + 0.05 * (abs(high) or 1)
        self.limits = low - margin * (high - low), high + margin * (high - low)

    def round_numbers(self, **wishes: Any) -> list[float]:
        locator = MaxNLocator(self.room, steps=[1, 2, 5, 10], **wishes)
        return list(locator.tick_values(*self.limits))

    def fraction(self, values: Any) -> np.ndarray:
        places = np.concatenate([self.limits, values], dtype=float)
        if self.scale == "log":
            places = np.log(places)
        elif self.scale == "symlog":
            places = SymmetricalLogTransform(10, *self.bend).transform(places)
        return (places[2:] - places[0]) / (places[1] - places[0])

    def marked(self) -> tuple[list[float], list[str]]:
        """The ticks within the limits, and their labels."""
        ticks = [float(x) for x in (self.round_numbers() if self.ticks is None else self.ticks)]
        labels = self.labels or list(map(number, ticks))
        inside = np.flatnonzero(np.abs(self.fraction(ticks) - 0.5) <= 0.5 + 1e-9).tolist()
        return [ticks[at] for at in inside], [labels[at] for at in inside]


@dataclass
class Panel(Ink):
    box: Box
    x: Axis
    y: Axis
    marks: list[Mark]
    clipped: bool = True

    def level(self, y: float, **style: Any) -> None:
        """A dashed line across the panel, whose `x` has its limits."""
        self.lines([[(x, y) for x in self.x.limits]], GREY, 0.7, dashed=True, **style)

    def on_sheet(self) -> Iterator[tuple[Mark, Box | None]]:
        """Its marks and axes in inches, from the bottom one up, each with the box that clips it."""
        drawn: list[tuple[Mark, Box | None]] = [(mark, None) for mark in self._axes()]
        for mark in self.marks:
            assert isinstance(mark, Paths | Dots)
            x, y = mark.points.T
            points = self.box.place(self.x.fraction(x), self.y.fraction(y))
            drawn.append((mark._replace(points=points), self.box if self.clipped else None))
        yield from sorted(drawn, key=lambda each: each[0].z)

    def _axes(self) -> list[Mark]:
        ink, box, tick, away = Ink(), self.box, TICK_LENGTH / 72, (TICK_LENGTH + TICK_PAD) / 72
        (across, under), (up, beside) = self.x.marked(), self.y.marked()
        xs = box.left + self.x.fraction(across) * box.width
        ys = box.bottom - self.y.fraction(up) * box.height
        ticks = [[(x, box.bottom), (x, box.bottom + tick)] for x in xs]
        ink.lines(ticks + [[(box.left, y), (box.left - tick, y)] for y in ys], GREY, LINE, z=1.5)
        ink.lines([box.place([0, 0, 1], [1, 0, 0])], GREY, LINE, z=2.5)
        left, below = box.left - away, box.bottom + away
        for x, label in zip(xs, under, strict=True):
            ink.marks.append(Label(x, below, label, SMALL, ha="center", va="top"))
        for y, label in zip(ys, beside, strict=True):
            ink.marks.append(Label(left, y + 0.12 * SMALL / 72, label, SMALL, ha="right"))
        left, below = left - widest(beside, SMALL) - NAME_PAD / 72, below + (SMALL + NAME_PAD) / 72
        middle = box.top + box.height / 2
        return [
            *ink.marks,
            Label(box.centre, below, self.x.name, ha="center", va="top"),
            Label(left, middle, self.y.name, ha="center", va="bottom", upright=True),
        ]
