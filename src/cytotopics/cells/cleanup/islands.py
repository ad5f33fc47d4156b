"""The populations on a plot of forward against side scatter."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from cytotopics.cells.arrays import Flags, Indices
from cytotopics.cells.cleanup.peaks import LEAST_RISE, PLENTY, STANDARD_ERRORS, WILD
from cytotopics.cells.curves import extremes
from cytotopics.cells.gating.shapes import Values
from cytotopics.compiled import kernel

FINEST = np.array([0.05, 0.1])  # on each axis, in natural logarithms
BINS = 2  # to a bandwidth
FEWEST_AT_TOP = 15  # events within reach of the summit


class Island(NamedTuple):
    """`size` is the summit's, and `left` and `right` are the standard deviations to its sides."""

    size: float
    left: float
    right: float
    members: Flags  # the events of its upper part

    @property
    def events(self) -> int:
        return int(np.count_nonzero(self.members))


def islands_of(size: Values, side: Values) -> list[Island]:
    """From the logarithms of the two scatters. The smallest in size comes first."""
    step = FINEST * max(2 * PLENTY / len(size), 1) ** (1 / 6) / BINS
    (across, smallest), (up, _) = _bins(size, step[0]), _bins(side, step[1])
    shape = across.max() + 3 * BINS, up.max() + 3 * BINS
    bins = across * shape[1] + up
    counts = np.bincount(bins, minlength=shape[0] * shape[1]).reshape(shape).astype(float)
    # Scaled so that its variance is its value, as a count's is.
    height = ndimage.gaussian_filter(counts, BINS, mode="constant") * 4 * np.pi * BINS**2
    found, queue = [], np.empty(height.size, np.intp)
    for summit in _summits(height):
        top = height[summit]
        clear = min((1 - LEAST_RISE) * top, (np.sqrt(top) - STANDARD_ERRORS * 0.5**0.5) ** 2)
        for level in sorted({min(top / 2, clear), clear}):
            if _flood(height, *summit, level, land := np.zeros(shape, bool), queue):
                reach = np.flatnonzero(land.any(axis=1))[[0, -1]] - summit[0]
                sides = (abs(reach) + 0.5) * step[0] / np.sqrt(2 * np.log(top / level))
                at = smallest + (summit[0] - 3 * BINS + 0.5) * step[0]
                found.append(Island(at, sides[0], sides[1], land.take(bins)))
                break
    return found


def _summits(height: Values) -> list[tuple[int, ...]]:
    """The bins that are high enough, and no lower than the eight around them."""
    rows = np.maximum(np.maximum(height[:-2], height[2:]), height[1:-1])
    around = np.maximum(np.maximum(rows[:, :-2], rows[:, 2:]), rows[:, 1:-1])
    found = (height[1:-1, 1:-1] == around) & (around >= FEWEST_AT_TOP)
    return list(map(tuple, (np.argwhere(found) + 1).tolist()))


@kernel()
def _flood(
    height: Values, row: int, column: int, level: float, land: Flags, queue: Indices
) -> bool:
    """Mark the `land` that joins a summit above `level`. False as soon as any of it is higher."""
    top, (rows, columns) = height[row, column], height.shape
    land[row, column], queue[0], done, waiting = True, row * columns + column, 0, 1
    while done < waiting:
        for way in range(4):
            step = 2 * (way & 1) - 1
            x = queue[done] // columns + step * (way >> 1)
            y = queue[done] % columns + step * (1 - (way >> 1))
            if 0 <= x < rows and 0 <= y < columns and not land[x, y] and height[x, y] >= level:
                if height[x, y] > top:
                    return False
                land[x, y], queue[waiting] = True, x * columns + y
                waiting += 1
        done += 1
    return True


def _bins(values: Values, step: float) -> tuple[Indices, float]:
    """Each event's bin, after an empty margin, and the value at which that margin ends."""
    low, high = extremes(values, WILD)
    low, along = max(low, high - np.log(1e5)), values.astype(float)
    along.clip(low, high, out=along)
    along -= low
    along /= step
    return along.astype(np.intp) + 3 * BINS, low
