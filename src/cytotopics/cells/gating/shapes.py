"""The regions that a gate can enclose. Each takes one array of values per dimension."""

from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from cytotopics.cells.arrays import Flags
from cytotopics.compiled import kernel
from cytotopics.frozen import Frozen

Values = NDArray[np.floating]
Point = tuple[float, float]


class Box(Frozen):
    """From `low`, included, up to `high`, left out, in each dimension. Sides may be infinite."""

    kind: Literal["box"] = "box"
    low: tuple[float, ...]
    high: tuple[float, ...]

    @classmethod
    def above(cls, cut: float) -> "Box":
        return cls(low=(cut,), high=(np.inf,))

    def contains(self, columns: Sequence[Values]) -> Flags:
        inside = np.ones(len(columns[0]), dtype=bool)
        for values, low, high in zip(columns, self.low, self.high, strict=True):
            # A Python float would be rounded to the values' precision before the comparison.
            if low > -np.inf:
                inside &= values >= np.float64(low)
            if high < np.inf:
                inside &= values < np.float64(high)
        return inside

    def outline(self, x: Point, y: Point) -> Values:
        left, right = np.clip([self.low[0], self.high[0]], *x)
        bottom, top = np.clip([self.low[1], self.high[1]], *y)
        return np.array([[left, bottom], [left, top], [right, top], [right, bottom]])


class Band(Frozen):
    """Between two straight lines, each given as intercept and slope."""

    kind: Literal["band"] = "band"
    lower: Point
    upper: Point

    def limits(self, x: Values) -> tuple[Values, Values]:
        return self.lower[0] + self.lower[1] * x, self.upper[0] + self.upper[1] * x

    def contains(self, columns: Sequence[Values]) -> Flags:
        lower, upper = self.limits(columns[0])
        return (columns[1] >= lower) & (columns[1] <= upper)

    def outline(self, x: Point, y: Point) -> Values:
        lower, upper = self.limits(np.array(x))
        return np.array([[x[0], lower[0]], [x[0], upper[0]], [x[1], upper[1]], [x[1], lower[1]]])


class Ceiling(Frozen):
    """Under the line through the points (`x`, `y`), which runs level beyond its ends."""

    kind: Literal["ceiling"] = "ceiling"
    x: tuple[float, ...]
    y: tuple[float, ...]

    def contains(self, columns: Sequence[Values]) -> Flags:
        inside = columns[1] < np.float64(min(self.y))
        doubtful = (inside ^ (columns[1] < np.float64(max(self.y)))).nonzero()[0]
        inside[doubtful] = columns[1][doubtful] < np.interp(columns[0][doubtful], self.x, self.y)
        return inside

    def outline(self, x: Point, y: Point) -> Values:
        across = np.r_[x[0], np.clip(self.x, *x), x[1]]
        top = np.column_stack([across, np.interp(across, self.x, self.y)])
        return np.vstack([[x[0], y[0]], top, [x[1], y[0]]])


class Ellipse(Frozen):
    """Within a Mahalanobis distance of one from `centre`."""

    kind: Literal["ellipse"] = "ellipse"
    centre: Point
    covariance: tuple[Point, Point]

    def contains(self, columns: Sequence[Values]) -> Flags:
        (a, b), (_, c) = np.linalg.inv(self.covariance).tolist()
        x, y = columns[0] - self.centre[0], columns[1] - self.centre[1]
        return a * x * x + 2 * b * x * y + c * y * y <= 1

    def outline(self, x: Point, y: Point) -> Values:
        angles = np.linspace(0, 2 * np.pi, 48, endpoint=False)
        circle = np.column_stack([np.cos(angles), np.sin(angles)])
        return self.centre + circle @ np.linalg.cholesky(self.covariance).T


class Polygon(Frozen):
    """A polygon on axes that run from 0 to 1, tested as FlowJo tests it.

    Each axis is divided into `steps`. Vertices and events move to whole steps, events beyond an
    axis pile up at its end, and the outline counts as inside. `rounding` is added before the
    fraction of a step is dropped: 0.5 picks the nearest step and 0 the one below.
    """

    kind: Literal["polygon"] = "polygon"
    vertices: tuple[Point, ...]
    steps: int
    rounding: Point

    def contains(self, columns: Sequence[Values]) -> Flags:
        corners = np.floor(np.array(self.vertices) * self.steps + self.rounding)
        x, y = (
            np.clip(np.floor(values.astype(np.float64) * self.steps + shift), 0, self.steps - 1)
            for values, shift in zip(columns, self.rounding, strict=True)
        )
        return _in_polygon(x, y, corners)

    def outline(self, x: Point, y: Point) -> Values:
        return np.array(self.vertices)


class Outline(Frozen):
    """A polygon in the values' own units. The outline counts as inside."""

    kind: Literal["outline"] = "outline"
    vertices: tuple[Point, ...]

    def contains(self, columns: Sequence[Values]) -> Flags:
        x, y = (values.astype(np.float64) for values in columns)
        return _in_polygon(x, y, np.array(self.vertices))

    def outline(self, x: Point, y: Point) -> Values:
        return np.array(self.vertices)


class Boolean(Frozen):
    """The events in all, any or none of other gates, or in a formula of them.

    A formula is worked from the left. Each gate has one of `joins`: `&`, `|`, `&!` or `|!`.
    """

    kind: Literal["boolean"] = "boolean"
    operation: Literal["and", "or", "not", "formula"]
    gates: tuple[str, ...]
    joins: tuple[str, ...] = ()

    def combine(self, masks: Sequence[Flags]) -> Flags:
        if self.operation == "formula":
            inside = np.ones_like(masks[0])
            for join, mask in zip(self.joins, masks, strict=True):
                term = ~mask if "!" in join else mask
                inside = inside | term if "|" in join else inside & term
            return inside
        if self.operation == "and":
            return np.logical_and.reduce(masks)
        in_any: Flags = np.logical_or.reduce(masks)
        return in_any if self.operation == "or" else ~in_any


Region = Annotated[Box | Band | Ellipse | Polygon | Outline, Field(discriminator="kind")]
Shape = Annotated[
    Box | Band | Ceiling | Ellipse | Polygon | Outline | Boolean, Field(discriminator="kind")
]


@kernel()
def _in_polygon(xs: Values, ys: Values, corners: Values) -> Flags:
    """The even-odd rule. On whole numbers, the test for an edge is exact."""
    inside = np.empty(len(xs), np.bool_)
    for event in range(len(xs)):
        x, y, odd = xs[event], ys[event], False
        for corner in range(len(corners)):
            x0, y0 = corners[corner - 1, 0] - x, corners[corner - 1, 1] - y
            x1, y1 = corners[corner, 0] - x, corners[corner, 1] - y
            turn = x0 * y1 - x1 * y0
            if turn == 0 and x0 * x1 <= 0 and y0 * y1 <= 0:
                odd = True
                break
            odd ^= ((y0 > 0) != (y1 > 0)) & ((turn > 0) == (y1 > y0))
        inside[event] = odd
    return inside
