"""A figure as plain data: all that its files are made from. Sizes and widths are in points."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_rgba_array
from numpy.typing import ArrayLike

from cytotopics.report.figures.style import BODY, INK

DASHES = (3.7, 1.6)  # in widths of the line
_SHADES = 255  # and one more is white
_CLEAR = "#00000000"


class Box(NamedTuple):
    """A rectangle, measured in inches from the sheet's top left corner."""

    left: float
    top: float
    width: float
    height: float

    @property
    def right(self) -> float:
        return self.left + self.width

    @property
    def bottom(self) -> float:
        return self.top + self.height

    @property
    def centre(self) -> float:
        return self.left + self.width / 2

    def place(self, x: ArrayLike, y: ArrayLike) -> np.ndarray:
        """Points on the sheet, (..., 2), from fractions of the box; y runs upwards."""
        points = np.empty((*(np.broadcast(x, y).shape or (1,)), 2))
        points[..., 0] = self.left + np.asarray(x) * self.width
        points[..., 1] = self.bottom - np.asarray(y) * self.height
        return points

    def corners(self) -> np.ndarray:
        (left, top), right, bottom = self[:2], self.right, self.bottom
        return np.array([(left, bottom), (right, bottom), (right, top), (left, top)])


class Label(NamedTuple):
    """`ha` and `va` align the text before it is turned `upright`."""

    x: float
    y: float
    text: str
    size: float = BODY
    colour: str = INK
    ha: str = "left"
    va: str = "center"
    bold: bool = False
    upright: bool = False
    gid: str | None = None
    z: float = 3
    raster: bool = False


class Paths(NamedTuple):
    """Lines, or `closed` shapes. Each has a row of RGBA in `fills` and `edges`."""

    points: np.ndarray
    ends: np.ndarray  # of each one's stretch of the points
    fills: np.ndarray
    edges: np.ndarray
    widths: np.ndarray
    closed: bool
    z: float
    dashed: bool = False
    crisp: bool = False  # not antialiased
    gid: str | None = None
    raster: bool = False  # an SVG holds it as a bitmap

    def each(self) -> list[np.ndarray]:
        return [self.points[start:end] for start, end in pairwise([0, *self.ends.tolist()])]


class Dots(NamedTuple):
    """Discs ("o"), squares ("s") or ticks ("|"). `sizes` and `fills` have one row, or one each."""

    points: np.ndarray
    sizes: np.ndarray
    fills: np.ndarray
    edge: np.ndarray
    width: float
    marker: str = "o"
    z: float = 2
    gid: str | None = None
    raster: bool = False

    @property
    def alike(self) -> bool:
        return len(self.sizes) == len(self.fills) == 1


class Mesh(NamedTuple):
    """`values`, top row first, as equal cells of a box. Those that are missing are white.

    An SVG holds them `as_` "cells", each a shape, as a "bitmap" of these, or as "pixels", one each.
    """

    box: Box
    values: np.ndarray
    colours: str
    low: float
    high: float
    as_: str
    z: float = 0
    gid: str | None = None
    raster: bool = False

    def shades(self) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's row in the palette, and the palette's RGBA bytes."""
        places = (self.values - self.low) * (_SHADES / (self.high - self.low or 1))
        rows = np.where(np.isfinite(places), places.clip(0, _SHADES - 1), _SHADES)
        palette = colormaps[self.colours]((np.arange(_SHADES) + 0.5) / _SHADES, bytes=True)
        return rows.astype(np.uint8), np.vstack([palette, np.full(4, 255, np.uint8)])


Mark = Label | Paths | Dots | Mesh


class Ink:
    """Collects marks. Those with a higher `z` lie on top, and then the later ones."""

    def __init__(self) -> None:
        self.marks: list[Mark] = []

    def lines(
        self, lines: Any, colour: Any, width: Any, alpha: float | None = None, **style: Any
    ) -> None:
        """A line breaks at a point that is missing."""
        edges = _rgba(colour, alpha)
        self._paths(lines, _rgba(_CLEAR), edges, width, **{"closed": False, "z": 2, **style})

    def shapes(
        self,
        outlines: Any,
        colour: Any = _CLEAR,
        edge: Any = _CLEAR,
        width: Any = 0,
        alpha: float | None = None,
        **style: Any,
    ) -> None:
        fills, edges = _rgba(colour, alpha), _rgba(edge, alpha)
        self._paths(outlines, fills, edges, width, **{"closed": True, "z": 1, **style})

    def _paths(
        self, paths: Sequence[Any], fills: np.ndarray, edges: np.ndarray, widths: Any, **style: Any
    ) -> None:
        if not len(paths):
            return
        points = np.concatenate(paths, dtype=float)
        whose = np.repeat(np.arange(len(paths)), list(map(len, paths)))
        known = np.isfinite(points[:, 0] + points[:, 1])
        last = np.append((whose[1:] != whose[:-1]) | ~known[1:], True)[known]
        if len(whose := whose[known][last]):
            looks = (each[whose % len(each)] for each in (fills, edges, np.ravel(widths) * 1.0))
            self.marks.append(Paths(points[known], np.flatnonzero(last) + 1, *looks, **style))

    def dots(
        self,
        x: Any,
        y: Any,
        size: Any,
        colour: Any = _CLEAR,
        edge: str = _CLEAR,
        width: float = 0,
        **style: Any,
    ) -> None:
        """`size` is the diameter. It and `colour` are of all the dots, or of each."""
        points = np.column_stack(np.broadcast_arrays(np.ravel(x), np.ravel(y))).astype(float)
        if (known := np.isfinite(points[:, 0] + points[:, 1])).any():
            looks = (x[known] if len(x) > 1 else x for x in (np.ravel(size) * 1.0, _rgba(colour)))
            sizes, fills = looks
            self.marks.append(Dots(points[known], sizes, fills, _rgba(edge)[0], width, **style))


def _rgba(colours: Any, alpha: float | None = None) -> np.ndarray:
    return to_rgba_array(colours, alpha) if len(colours) else np.zeros((0, 4))


def stretched(cells: np.ndarray, box: Box, dpi: int) -> tuple[np.ndarray, int, int]:
    """`cells` as the pixels of `box`, with the column and row at which those start."""
    across = np.rint(dpi * np.linspace(box.left, box.right, cells.shape[1] + 1)).astype(int)
    down = np.rint(dpi * np.linspace(box.top, box.bottom, cells.shape[0] + 1)).astype(int)
    return cells.repeat(np.diff(across), axis=1).repeat(np.diff(down), axis=0), across[0], down[0]
