"""One marker's peaks in a cohort, and the populations that make them up."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy import ndimage

from cytotopics.cells.arrays import Doubles, Flags, Indices, Singles
from cytotopics.cells.curves import summits
from cytotopics.cells.staining.tube import Places, Signals
from cytotopics.frozen import Frozen

# Heights, as in `SignalScale`.
STEP = 0.1
EDGES = np.arange(-10, 20 + STEP, STEP)
MIDDLES = EDGES[1:] - STEP / 2
SMOOTHING = 0.25
SHOULDER = 1.2  # the width of one
NOISE = 1.0
NEAR_ZERO = 2.0
DIM = 3.5  # unstained cells may lie this high, if they are
FAR_BELOW = np.log(15)  # the top peak

DEPTH = 0.3  # of a valley or a knee, in log density
FEWEST_IN_PEAK = 30  # cells of the pool
SPLITTERS = 4
FOCUS = 0.7  # how far from a population's level, in e-folds, its cells still count


class Peaks(Frozen):
    """`cuts` are the heights of the valleys. If `has_negative`, the lowest peak is unstained."""

    cuts: tuple[float, ...]
    has_negative: bool

    def joined(self) -> "Peaks":
        """Before tubes are aligned, two positive peaks may be one that was stained in two ways."""
        return Peaks(cuts=self.cuts[: self.has_negative], has_negative=self.has_negative)


def find_peaks(samples: Sequence[Doubles], join_positives: bool, shoulders: bool = True) -> Peaks:
    peaks = peaks_of_ordered(list(map(np.sort, samples)), shoulders)
    return peaks.joined() if join_positives else peaks


def peaks_of_ordered(samples: Sequence[Doubles], shoulders: bool = True) -> Peaks:
    """Each sample's heights are in ascending order."""
    shares = np.mean([bin_shares(each) for each in samples], axis=0)
    [cuts] = find_cuts(shares[None], sum(map(len, samples)), shoulders)
    below = np.cumsum(shares)
    bounds = np.concatenate([[0], np.interp(cuts, EDGES[1:], below), [1]])
    medians = np.interp((bounds[1:] + bounds[:-1]) / 2, below, EDGES[1:])
    has_negative = bool(medians[0] < (DIM if np.ptp(medians) > FAR_BELOW else NEAR_ZERO))
    return Peaks(cuts=tuple(cuts), has_negative=has_negative)


def bin_shares(ordered: Doubles | Singles, edges: Doubles = EDGES) -> Doubles:
    """The shares of ascending values between the `edges`."""
    below = ordered.searchsorted(edges)
    return (below[1:] - below[:-1]) / len(ordered)


def find_cuts(shares: Doubles, cells: int, shoulders: bool = True) -> list[list[float]]:
    """The cuts in each row of `bin_shares`, which was counted over so many `cells`."""
    densities = ndimage.gaussian_filter1d(shares, SMOOTHING / STEP)
    stray = FEWEST_IN_PEAK / cells * STEP
    cuts = list(map(_valleys, densities + stray))
    if shoulders and not all(cuts):
        return [own or knee for own, knee in zip(cuts, _shoulders(densities, stray), strict=True)]
    return cuts


def _valleys(density: Doubles) -> list[float]:
    """An empty valley is cut in its middle. Unstained cells are one peak, however they lie."""
    modes = summits(np.log(density), prominence=DEPTH)
    return [
        max(MIDDLES[a:b][density[a:b] < 1.05 * density[a:b].min()].mean(), NOISE)
        for a, b in pairwise(modes)
        if MIDDLES[b] > NEAR_ZERO + 0.5
    ]


def _shoulders(densities: Doubles, stray: float) -> list[list[float]]:
    """Where there is no valley: the knee at which the unstained cells give way to a plateau."""
    logs, width = np.log(densities + stray / 100), round(SHOULDER / STEP)
    knees = (np.roll(logs, width, axis=1) + np.roll(logs, -width, axis=1)) / 2 - logs
    is_level = (np.gradient(logs, STEP, axis=1) > -DEPTH) & (densities > stray)
    before_level = ndimage.maximum_filter1d(is_level, width, mode="wrap", origin=-(width // 2))
    after_mass = np.cumsum(densities, axis=1) > 0.1
    knees[~(before_level & after_mass & (MIDDLES > NOISE + 0.5))] = 0
    return [
        [MIDDLES[at]] if knees[row, at] > DEPTH else [] for row, at in enumerate(knees.argmax(1))
    ]


def choose_splitters(heights: Doubles, signs: Flags) -> list[int]:
    """The rows of `signs` that best divide a marker's positive cells into populations.

    A marker counts for the evenness of its split, and more for parting dim cells from bright.
    """
    chosen, groups = [], np.zeros(len(heights), np.intp)
    spread = (heights - heights.mean()) / (heights.std() or 1)

    def score(codes: Indices) -> float:
        sizes = np.bincount(codes)
        sums, sizes = np.bincount(codes, spread)[sizes > 0], sizes[sizes > 0]
        shares = sizes / len(codes)
        return float(shares @ (10 * (sums / sizes) ** 2 - np.log(shares)))

    for _ in range(min(SPLITTERS, len(signs))):
        scores = [score(2 * groups + row) for row in signs]
        if max(scores) < score(groups) + 0.05:
            break
        chosen.append(int(np.argmax(scores)))
        groups = 2 * groups + signs[chosen[-1]]
    return chosen


def measure_levels(
    signals: Signals, places: Places, populations: int, negatives: int
) -> tuple[Doubles, Doubles]:
    """Each population's log signal, and its cells. The first `negatives` are unstained.

    The level of those is their mean distance from zero. That of the others is drawn to their
    mode, so that neither a cut nor a few other cells move it.
    """
    codes, levels = places.astype(np.intp), np.zeros(populations)
    cells = np.bincount(codes, minlength=populations)
    rows = ((places >= negatives) & (signals.heights > 0)).nonzero()[0]
    own = places.take(rows)
    order = own.argsort(kind="stable")
    bounds = own.take(order).searchsorted(np.arange(populations + 1, dtype=own.dtype))
    known = bounds[1:] > bounds[:-1]
    starts, sizes = bounds[:-1][known], (bounds[1:] - bounds[:-1])[known]
    logs = signals.logs.take(rows.take(order))
    middles = np.add.reduceat(logs, starts) / sizes
    for _ in range(2):
        weights = np.exp(np.square(logs - middles.repeat(sizes)) * (-0.5 / FOCUS**2)) + 1e-9
        middles = np.add.reduceat(weights * logs, starts) / np.add.reduceat(weights, starts)
    levels[known] = middles
    if negatives:
        noise = np.bincount(codes, signals.sizes, populations)[:negatives]
        known[:negatives] = noise > 0
        np.log(noise / np.maximum(cells[:negatives], 1), levels[:negatives], where=noise > 0)
    return levels, cells * known.astype(float)
