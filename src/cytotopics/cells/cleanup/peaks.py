"""The populations along one axis."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cytotopics.cells.arrays import Flags
from cytotopics.cells.curves import prominences, summits
from cytotopics.cells.gating.opencyto.density import binned, smooth
from cytotopics.cells.gating.shapes import Values

HALF_WIDTH = 1.177  # of a normal curve at half its height, in standard deviations
WILD = 0.0005  # the share of events at each end that may lie anywhere
LEAST_RISE = 0.15  # of a peak over its valley, as a share of its height
STANDARD_ERRORS = 3.0  # and against chance
MOST_POINTS = 2048
PLENTY = 2000  # events; fewer are smoothed more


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
    low, high = np.quantile(values, [WILD, 1 - WILD])
    bandwidth = max(finest * max(PLENTY / len(values), 1) ** 0.2, 4 * (high - low) / MOST_POINTS)
    grid = np.arange(low - 4 * bandwidth, high + 4 * bandwidth, bandwidth / 4)
    return grid, smooth(binned(np.clip(values, low, high), grid), grid, bandwidth), bandwidth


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
    padded = np.r_[0, height, 0]
    tops = summits(padded)
    tops, risen = tops - 1, prominences(padded, tops)
    # On this scale the estimate has a standard error of 1/2 at any height.
    root = np.sqrt(np.array([height[tops], height[tops] - risen]) * len(values) * bandwidth * 3.54)
    real = (risen >= LEAST_RISE * height[tops]) & (root[0] - root[1] >= STANDARD_ERRORS * 0.5**0.5)
    tops = tops[real | (tops == height.argmax())]
    ends = [-np.inf, *(grid[_floor(height, *pair)] for pair in pairwise(tops)), np.inf]
    found = []
    for start, end in pairwise(ends):
        own = np.where((grid >= start) & (grid < end), height, 0)
        at = grid[own.argmax()]
        beyond = grid[own < own.max() / 2] - at
        sides = -beyond[beyond < 0].max() / HALF_WIDTH, beyond[beyond > 0].min() / HALF_WIDTH
        left, right = np.sqrt(np.maximum(np.square(sides) - bandwidth**2, bandwidth**2 / 4))
        found.append(Peak(at, start, end, own.sum() / height.sum(), left, right))
    return found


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
    return float(np.ptp(np.quantile(values, [0.25, 0.75])) / 1.349)
