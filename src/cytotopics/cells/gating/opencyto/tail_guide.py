"""tailgate across a cohort: every sample is cut at one distance from its reference peak."""

from collections.abc import Sequence

import numpy as np

from cytotopics.cells.curves import summits
from cytotopics.cells.gating.opencyto.density import above_floor, binned, smooth
from cytotopics.cells.gating.opencyto.gate_methods import Tail
from cytotopics.cells.gating.opencyto.tails import cut_beyond, reference_peak
from cytotopics.cells.gating.shapes import Values
from cytotopics.frozen import Frozen

RESTING = 0.25  # of the samples, at the least, are taken to have most cells in the reference peak
LEAST_PEAK = 0.05  # of the tallest
# In widths of the cohort's peak: the smoothing under which a sample's is found, how far towards the
# tail it may lie without a remark, and how far away at all. Beyond that it is the positives'.
SMOOTHING = 0.5
PLAIN_SHIFT = 1.5
FARTHEST_SHIFT = 3.0
OWN_EVENTS = 3.0  # a peak's own events reach this many of its deviations towards the tail
MEDIAN_DISTANCE = 0.6745  # of a normal peak's events from it, in deviations


class UsualPeak(Frozen):
    """The reference peak of a typical sample, and its standard deviation."""

    peak: float
    width: float

    def find(self, values: Values) -> float | None:
        """Where a sample has this peak, if it does. Of several, one that is tall and near."""
        grid, rest = self.peak + self.width * np.linspace(-8, 8, 1601), above_floor(values)
        seen = rest[(rest > grid[0]) & (rest < grid[-1])]
        if not len(seen):
            return None
        height = smooth(binned(seen, grid), grid, SMOOTHING * self.width)
        peaks = summits(height)
        peaks = peaks[height[peaks] >= LEAST_PEAK * height.max()]
        peaks = peaks[np.abs(grid[peaks] - self.peak) <= FARTHEST_SHIFT * self.width]
        merit = height[peaks] * np.exp(-(((grid[peaks] - self.peak) / self.width) ** 2) / 2)
        return float(grid[peaks[merit.argmax()]]) if len(peaks) else None

    def deviation(self, values: Values, peak: float, direction: int) -> float:
        """The standard deviation of a sample's peak, which the cells that left it do not widen."""
        beyond = direction * (above_floor(values) - peak)
        by_other_flank = _from_distances(beyond[beyond < 0])
        own = beyond[beyond <= OWN_EVENTS * max(by_other_flank, self.width)]
        return _from_distances(own) or self.width


class TailGuide(UsualPeak):
    """And the cut beyond that peak."""

    cut: float


def guide_tail(samples: Sequence[Values], method: Tail) -> TailGuide:
    """A sample's peak is never looked for beyond the foot of the cohort's, whatever `tol` is."""
    plain = method.model_copy(update={"bias": 0, "auto_tol": True})
    first = _cut_pool(samples, _usual_peak(samples, method), plain)
    width = min(first.width, abs(first.cut - first.peak) / FARTHEST_SHIFT) or first.width
    return _cut_pool(samples, UsualPeak(peak=first.peak, width=width), method)


def _cut_pool(samples: Sequence[Values], usual: UsualPeak, method: Tail) -> TailGuide:
    """Lay the samples' reference peaks on each other, and cut their pool.

    Responding cells can mark the end of the peak with a valley, or else draw out its flank. So the
    half of the samples with the lightest tails is cut too, and the nearer cut is taken.
    """
    direction = method.direction
    found = [(above_floor(values), usual.find(values)) for values in samples]
    placed = [(rest, at) for rest, at in found if at is not None] or [(found[0][0], usual.peak)]
    peak = float(np.median([at for _, at in placed]))
    aligned = [rest + (peak - at) for rest, at in placed]
    aligned.sort(key=lambda values: np.mean(direction * (values - peak) > 2 * usual.width))
    pools = (np.concatenate(aligned[:some]) for some in {len(aligned), -(-len(aligned) // 2)})
    cut = direction * min(direction * cut_beyond(pool, peak, method) for pool in pools)
    return TailGuide(peak=peak, width=usual.width, cut=cut)


def pooled_cut(pool: Values, guide: TailGuide, method: Tail) -> float | None:
    """One cut for samples as they lie, beyond the cohort's peak even if another is taller."""
    peak = guide.find(pool)
    return None if peak is None else cut_beyond(above_floor(pool), peak, method)


def standard_cut(samples: Sequence[Values], guide: TailGuide, method: Tail) -> float | None:
    """The cut of a group's pool, with each sample in `deviation`s from its peak."""
    found = [(values, guide.find(values)) for values in samples]
    pool = [
        (above_floor(each) - at) / guide.deviation(each, at, method.direction)
        for each, at in found
        if at is not None
    ]
    unitless = method.model_copy(update={"standardize": False, "rescaling": None})
    return cut_beyond(np.concatenate(pool), 0, unitless) if pool else None


def _from_distances(distances: Values) -> float:
    return float(np.median(np.abs(distances))) / MEDIAN_DISTANCE if len(distances) else 0


def _usual_peak(samples: Sequence[Values], method: Tail) -> UsualPeak:
    """A responding sample's tallest peak may be its positives, so go by the lower ones."""
    own = np.array([reference_peak(values, method) for values in samples])
    order = np.argsort(method.direction * own[:, 0], kind="stable")
    resting, width = own[order[int(RESTING * (len(own) - 1))]]
    alike = own[np.abs(own[:, 0] - resting) <= PLAIN_SHIFT * width]
    peak, width = np.median(alike, axis=0).tolist()
    return UsualPeak(peak=peak, width=width)
