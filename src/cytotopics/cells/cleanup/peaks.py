"""The populations along one axis."""

from bisect import bisect
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cytotopics.cells.arrays import Flags
from cytotopics.cells.curves import ascends, prominences, quantile, quantiles, summits
from cytotopics.cells.gating.shapes import Values

HALF_WIDTH = 1.177  # of a normal curve at half its height, in standard deviations
WILD = 0.0005  # the share of events at each end that may lie anywhere
LEAST_RISE = 0.15  # of a peak over its valley, as a share of its height
STANDARD_ERRORS = 3.0  # and against chance
MOST_POINTS = 2048
PLENTY = 2000  # events; fewer are smoothed more
POINTS = 4  # of the grid, to a bandwidth
REACH = 8 * POINTS
_KERNEL = np.exp(-((np.arange(-REACH, REACH + 1) / POINTS) ** 2) / 2) / np.sqrt(2 * np.pi)


class Peak(NamedTuple):
    """A population from `start` to `end`. `left` and `right` are its sides' standard deviations."""

    at: float
    start: float
    end: float
    share: float
    left: float
    right: float

    def holds(self, values: Values) -> Flags:
        return (values >= self.start) & (values < self.end)

    def core(self, values: Values) -> Flags:
        return self.holds(values) & (abs(values - self.at) <= 2 * max(self.left, self.right))


def _density(values: Values, finest: float) -> tuple[Values, Values, float]:
    """A grid, the density on it, and the bandwidth."""
    in_order = len(values) > PLENTY and ascends(values[::64]) and ascends(values)
    ordered = (values if in_order else np.sort(values)).astype(np.float64)
    low, high = quantile(ordered, WILD), quantile(ordered, 1 - WILD)
    ordered[: ordered.searchsorted(low)], ordered[ordered.searchsorted(high) :] = low, high
    bandwidth = max(finest * max(PLENTY / len(values), 1) ** 0.2, 4 * (high - low) / MOST_POINTS)
    grid = np.arange(low - 4 * bandwidth, high + 4 * bandwidth, bandwidth / POINTS)
    height = np.convolve(_binned(ordered, grid), _KERNEL)[REACH:-REACH]
    return grid, height / (len(values) * bandwidth), bandwidth


def _binned(ordered: Values, grid: Values) -> Values:
    """The events at each point of a grid that spans them, each split between its two neighbours."""
    firsts = ordered.searchsorted(grid)
    counts = firsts[1:] - firsts[:-1]
    filled = counts.nonzero()[0]
    counts, mass = counts[filled], np.zeros(len(grid))
    onward = (np.add.reduceat(ordered, firsts[filled]) - counts * grid[filled]) / (
        grid[1] - grid[0]
    )
    mass[filled] = counts - onward
    mass[filled + 1] += onward
    return mass


def foot_of(at: float, values: Values, finest: float, reach: float) -> float:
    """Where, within `reach` left of the peak `at`, its own events start to outnumber the others."""
    grid, height, _ = _density(values, finest)
    slope = np.linspace(at - reach, at, 100)
    height = np.interp(slope, grid, height, left=0)
    floor = height.min()
    return float(slope[height <= floor + min(floor, (height[-1] - floor) / 3)][-1])


def peaks_of(values: Values, finest: float) -> list[Peak]:
    """At least one peak, from left to right. Detail below `finest` is smoothed away."""
    grid, height, bandwidth = _density(values, finest)
    tops, total = _real_tops(height, len(values) * bandwidth), height.sum()
    floors = [_floor(height, *pair) for pair in pairwise(tops)]
    ends, found = [-np.inf, *grid[floors], np.inf], []
    for i, (first, last) in enumerate(pairwise([0, *floors, len(grid)])):
        own = height[first:last]
        top = int(own.argmax())
        beyond = [-1, *(own < own[top] / 2).nonzero()[0].tolist(), len(own)]
        after = bisect(beyond, top)
        sides = (abs(at - top) / POINTS / HALF_WIDTH for at in beyond[after - 1 : after + 1])
        left, right = (bandwidth * max(side**2 - 1, 1 / 4) ** 0.5 for side in sides)
        found.append(Peak(grid[first + top], ends[i], ends[i + 1], own.sum() / total, left, right))
    return found


def _real_tops(height: Values, events_per_unit: float) -> list[int]:
    """The tallest summit, and those that rise clearly over their valleys."""
    padded = np.concatenate([[0], height, [0]])
    # On this scale the estimate has a standard error of 1/2 at any height.
    scale, chance = events_per_unit * 3.54, STANDARD_ERRORS * 0.5**0.5
    tops, tallest = summits(padded), padded.argmax()
    tops = tops[(padded[tops] * scale >= chance**2) | (tops == tallest)]
    if len(tops) > 1:
        top, risen = padded[tops], prominences(padded, tops)
        clear = np.sqrt(top * scale) - np.sqrt(np.maximum(top - risen, 0) * scale) >= chance
        tops = tops[(clear & (risen >= LEAST_RISE * top)) | (tops == tallest)]
    return (tops - 1).tolist()


def _floor(height: Values, left: int, right: int) -> int:
    """The point of a valley's floor nearest its middle. The lowest is a matter of chance."""
    between = height[left : right + 1]
    floor, rim = between.min(), min(between[0], between[-1])
    level = np.flatnonzero(between <= floor + min(floor, rim - floor) / 3 + 1e-3 * rim)
    return int(left + level[abs(level - (right - left) / 2).argmin()])


def lowest_peak(values: Values, finest: float, least_share: float = 0.1) -> Peak:
    found = peaks_of(values, finest)
    least_share = min(least_share, max(peak.share for peak in found))
    return next(peak for peak in found if peak.share >= least_share)


def deviation(values: Values) -> float:
    """The standard deviation, judged from the middle half."""
    low, high = quantiles(values, 0.25, 0.75)
    return float(high - low) / 1.349
