"""The density of one channel, with its peaks and valleys."""

from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.polynomial.hermite_e import hermeval

from cytotopics.cells.arrays import Flags, Indices
from cytotopics.cells.curves import quantiles, summits
from cytotopics.cells.gating.shapes import Values

GRID_POINTS = 512
BINS_PER_POINT = 4
KERNEL_REACH = 8  # bandwidths
# A peak is a population if it rises clearly above its valley, counted in standard errors, or
# rises a little and holds a fair share of the events.
CLEAR_RISE = 4.0
SLIGHT_RISE = 1.0
FAIR_SHARE = 0.01
FEWEST_IN_PEAK = 10
REACHES_FLOOR = 0.01  # of the tallest peak's height


def spread(values: Values) -> float:
    """The smaller of the standard deviation and its estimate from the quartiles, if not zero."""
    deviation = float(values.std(ddof=1))
    low, high = quantiles(values, 0.25, 0.75)
    return min(deviation, float(high - low) / 1.34) or deviation


def above_floor(values: Values) -> Values:
    """Without the pile at the floor of a log scale, which is the lowest peak's cut-off flank.

    A pile that stands apart, as the zeros of a clean mass channel do, is a population, and stays.
    """
    rest = values[values > values.min()]
    if min(len(values) - len(rest), len(rest)) < FEWEST_IN_PEAK or not np.ptp(rest):
        return values
    density = Density.of(rest, 1)
    at_floor = np.interp(values.min(), density.grid, density.height)
    return rest if at_floor >= REACHES_FLOOR * density.height.max() else values


def binned(values: Values, grid: Values) -> Values:
    """Events per unit at each point of an even grid, each split between its two neighbours."""
    step = grid[1] - grid[0]
    place = (values - grid[0]) / step
    left = np.clip(place.astype(np.intp), 0, len(grid) - 2)
    share = place - left
    mass = np.bincount(left, 1 - share, len(grid)) + np.bincount(left + 1, share, len(grid))
    return mass / (step * len(values))


def smooth(
    mass: Values, grid: Values, bandwidth: float, derivative: int = 0, every: int = 1
) -> Values:
    """A Gaussian kernel estimate, or a derivative of it, at `every` point of `binned` events."""
    step = (grid[1] - grid[0]) / bandwidth
    reach = min(int(KERNEL_REACH / step), len(grid))
    offsets = np.arange(reach, -reach - 1, -1) * step
    kernel = np.exp(-(offsets**2) / 2) * step / np.sqrt(2 * np.pi)
    if derivative:
        kernel *= hermeval(offsets, [0] * derivative + [1]) / (-bandwidth) ** derivative
    padded = np.concatenate([np.zeros(reach), mass, np.zeros(reach)])
    parts = [np.correlate(padded[at::every], kernel[at::every]) for at in range(every)]
    return np.add.reduce(parts)


@dataclass(frozen=True)
class Valley:
    """A dip between two neighbouring populations."""

    position: float
    height: float
    left_peak: float
    right_peak: float
    share_below: float

    def spans(self, cut: float) -> bool:
        return self.left_peak < cut < self.right_peak


@dataclass(frozen=True)
class Density:
    """R's `density` with Silverman's bandwidth. The values must not all be equal."""

    grid: Values
    height: Values
    bandwidth: float
    events: int

    @classmethod
    def of(cls, values: Values, adjust: float) -> Self:
        bandwidth = adjust * 0.9 * spread(values) * len(values) ** -0.2
        # Counts with a spike at zero can have next to no spread; the grid cannot show finer.
        low, high = values.min(), values.max()
        bandwidth = max(bandwidth, float(high - low) / GRID_POINTS)
        ends = low - 3 * bandwidth, high + 3 * bandwidth
        fine = np.linspace(*ends, (GRID_POINTS - 1) * BINS_PER_POINT + 1)
        height = smooth(binned(values, fine), fine, bandwidth, every=BINS_PER_POINT)
        return cls(fine[::BINS_PER_POINT], height, bandwidth, len(values))

    def peaks(self) -> Indices:
        """Grid indices of every peak, tallest first."""
        found = summits(self.height)
        return found[np.argsort(-self.height[found], kind="stable")]

    def dips(self) -> Values:
        """The position of every valley, however slight, lowest first."""
        found = summits(-self.height)
        return self.grid[found[np.argsort(self.height[found], kind="stable")]]

    def valleys(self, least_height: float = 0.0) -> list[Valley]:
        """The valleys between populations, left to right.

        Peaks that chance could have raised, or below `least_height` of the tallest, are passed
        over.
        """
        below = np.cumsum(self.height) / self.height.sum()
        peaks = summits(self.height)
        peaks = peaks[self.height[peaks] >= least_height * self.height.max()]
        floor = cache(self._floor)
        while len(peaks) > 1:
            floors = np.array([floor(*pair) for pair in pairwise(peaks.tolist())])
            doubtful = self._doubtful(peaks, floors, below)
            if not doubtful.any():
                return [
                    Valley(self.grid[at], self.height[at], left, right, below[at])
                    for at, (left, right) in zip(floors, pairwise(self.grid[peaks]), strict=True)
                ]
            peaks = np.delete(peaks, np.where(doubtful, self.height[peaks], np.inf).argmin())
        return []

    def _floor(self, left: int, right: int) -> int:
        between = self.height[left:right]
        lowest = (between == between.min()).nonzero()[0]
        return int(left + lowest[len(lowest) // 2])

    def _doubtful(self, peaks: Indices, floors: Indices, below: Values) -> Flags:
        # On this scale the estimate has a standard error of about 1/2 at any height.
        root = np.sqrt(self.height * self.events * self.bandwidth * 2 * np.sqrt(np.pi))
        sides = np.concatenate([[0], root[floors], [0]])
        rise = (root[peaks] - np.maximum(sides[:-1], sides[1:])) * np.sqrt(2)
        share = np.diff(np.concatenate([[0], below[floors], [1]]))
        risen = rise >= np.where(share >= FAIR_SHARE, SLIGHT_RISE, CLEAR_RISE)
        return ~risen | (share * self.events < FEWEST_IN_PEAK)
