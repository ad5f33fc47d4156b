"""One marker's peaks in a cohort, and the populations that make them up."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy import ndimage

from cytotopics.cells.arrays import Doubles, Flags, Indices
from cytotopics.cells.curves import summits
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


def find_peaks(samples: Sequence[Doubles], join_positives: bool, shoulders: bool = True) -> Peaks:
    """Before tubes are aligned, two positive peaks may be one that was stained in two ways."""
    shares = np.mean([np.histogram(each, EDGES)[0] / len(each) for each in samples], axis=0)
    density = ndimage.gaussian_filter1d(shares, SMOOTHING / STEP)
    stray = FEWEST_IN_PEAK / sum(map(len, samples)) * STEP
    cuts = _valleys(density + stray) or (_shoulder(density, stray) if shoulders else [])
    below = np.cumsum(shares)
    bounds = np.r_[0, np.interp(cuts, EDGES[1:], below), 1]
    medians = np.interp((bounds[1:] + bounds[:-1]) / 2, below, EDGES[1:])
    has_negative = bool(medians[0] < (DIM if np.ptp(medians) > FAR_BELOW else NEAR_ZERO))
    kept = cuts[: int(has_negative)] if join_positives else cuts
    return Peaks(cuts=tuple(kept), has_negative=has_negative)


def _valleys(density: Doubles) -> list[float]:
    """An empty valley is cut in its middle. Unstained cells are one peak, however they lie."""
    modes = summits(np.log(density), prominence=DEPTH)
    return [
        max(MIDDLES[a:b][density[a:b] < 1.05 * density[a:b].min()].mean(), NOISE)
        for a, b in pairwise(modes)
        if MIDDLES[b] > NEAR_ZERO + 0.5
    ]


def _shoulder(density: Doubles, stray: float) -> list[float]:
    """Where there is no valley: the knee at which the unstained cells give way to a plateau."""
    logs, width = np.log(density + stray / 100), round(SHOULDER / STEP)
    knees = (np.roll(logs, width) + np.roll(logs, -width)) / 2 - logs
    is_level = (np.gradient(logs, STEP) > -DEPTH) & (density > stray)
    before_level = np.any([np.roll(is_level, -ahead) for ahead in range(width)], axis=0)
    after_mass = np.cumsum(density) > 0.1
    knees[~(before_level & after_mass & (MIDDLES > NOISE + 0.5))] = 0
    return [MIDDLES[knees.argmax()]] if knees.max() > DEPTH else []


def choose_splitters(heights: Doubles, signs: Flags) -> list[int]:
    """The columns of `signs` that best divide a marker's positive cells into populations.

    A marker counts for the evenness of its split, and more for parting dim cells from bright.
    """
    chosen, groups = [], np.zeros(len(heights), np.intp)
    spread = (heights - heights.mean()) / (heights.std() or 1)

    def score(codes: Indices) -> float:
        sizes = np.bincount(codes)
        sums, sizes = np.bincount(codes, spread)[sizes > 0], sizes[sizes > 0]
        shares = sizes / len(codes)
        return float(shares @ (10 * (sums / sizes) ** 2 - np.log(shares)))

    for _ in range(min(SPLITTERS, signs.shape[1])):
        scores = [score(2 * groups + column) for column in signs.T]
        if max(scores) < score(groups) + 0.05:
            break
        chosen.append(int(np.argmax(scores)))
        groups = 2 * groups + signs[:, chosen[-1]]
    return chosen


@np.errstate(divide="ignore", invalid="ignore")
def measure_levels(
    signals: Doubles, codes: Indices, populations: int, negatives: int
) -> tuple[Doubles, Doubles]:
    """Each population's log signal, and its cells. The first `negatives` are unstained.

    The level of those is their mean distance from zero. That of the others is drawn to their
    mode, so that neither a cut nor a few other cells move it.
    """
    cells = np.bincount(codes, minlength=populations).astype(float)
    noise = np.log(np.bincount(codes, np.abs(signals), populations) / cells)[:negatives]
    stained = (codes >= negatives) & (signals > 0)
    logs, codes, weights = np.log(signals[stained]), codes[stained], np.ones(stained.sum())
    for _ in range(3):
        sums, sizes = (np.bincount(codes, x, populations) for x in (weights * logs, weights))
        levels = sums / sizes
        weights = np.exp(-0.5 * ((logs - levels[codes]) / FOCUS) ** 2) + 1e-9
    levels[:negatives] = noise
    known = np.isfinite(levels)
    return np.where(known, levels, 0), cells * known
