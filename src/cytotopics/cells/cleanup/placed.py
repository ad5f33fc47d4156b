"""One cleanup gate on one tube, and what it was placed by."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from cytotopics.cells.cleanup.peaks import lowest_peak
from cytotopics.cells.curves import ascends, quantile
from cytotopics.cells.gating.shapes import Box, Ceiling, Values
from cytotopics.frozen import Frozen

FEWEST_UNWANTED = 5  # events
LEAST_UNWANTED = 0.005  # a smaller share is the tail of the good cells
SLICE = 0.2  # of side scatter, in natural logarithms
FEWEST_IN_SLICE = 40


class Placed(Frozen):
    """`good` is where the good cells lie, and `bad` where the unwanted make a peak, if they do."""

    shape: Box | Ceiling
    good: float
    bad: float | None = None
    granularity: float = 0.0  # of the good cells, at the gate on scatter
    present: bool = True  # whether there is anything to remove

    def checked(self, columns: Sequence[Values], least: float = LEAST_UNWANTED) -> "Placed":
        """With `present` judged from how many events lie outside."""
        least = least if self.bad is None else 0
        outside = ~self.shape.contains(columns)
        enough = np.count_nonzero(outside) >= max(FEWEST_UNWANTED, least * len(outside))
        return self.model_copy(update={"present": bool(enough)})


def typical(found: Sequence[Placed]) -> Placed:
    """The gate that stands for the cohort: of an ordinary tube that shows the unwanted, if any."""
    good = np.array([each.good for each in found])
    distance = np.abs(good - np.median(good)).round(9)  # the middle two tie, and the lower wins
    odd = distance > 2 * np.median(distance) + 0.25
    ranks = [
        (odd[i], e.bad is None, not e.present, distance[i], e.good) for i, e in enumerate(found)
    ]
    return found[ranks.index(min(ranks))]


def plainest(side: Values) -> float:
    """The side scatter, on a logarithmic axis, of the least granular cells."""
    return lowest_peak(side[side > 0] if side.any() else side, 0.1, 0.05).at


def by_side(side: Values, *others: Values) -> list[Values]:
    """The columns, with their events in ascending order of the first."""
    if ascends(side):
        return [side, *others]
    order = side.argsort()
    return [column.take(order) for column in (side, *others)]


def following(side: Values, plain: float, level: float, limit: Callable[[slice], float]) -> Ceiling:
    """A ceiling that is at `level` up to `plain`, and then rises to each slice's `limit`.

    `side` is in ascending order.
    It rises a slice early, since a population's edge shares its slice with the one before.
    A population fills several slices, so one that asks for more than both its neighbours is chance.
    """
    middles, limits = [], []
    for inside in _slices(side):
        middles.append(quantile(side[inside], 0.5))
        limits.append(limit(inside) if middles[-1] > plain else level)
    beside = np.array([-np.inf, *limits, -np.inf])
    beside[np.isinf(beside)] = np.inf  # such a slice has no say
    limits = np.minimum(limits, np.maximum(beside[:-2], beside[2:])).tolist()
    heights = np.maximum.accumulate([level, *limits, level])[2:]
    return Ceiling(x=tuple(middles), y=tuple(heights))


def _slices(side: Values) -> Iterator[slice]:
    start = 0
    while start < len(side):
        reach = max(side[start] + SLICE, side[min(start + FEWEST_IN_SLICE, len(side) - 1)])
        end = int(side.searchsorted(reach, side="right"))
        end = end if len(side) - end >= FEWEST_IN_SLICE else len(side)
        yield slice(start, end)
        start = end
