"""Where a marker is cut within one type, to part its subsets. Heights come sorted."""

from itertools import pairwise

import numpy as np

from cytotopics.cells.arrays import Doubles
from cytotopics.cells.cleanup.peaks import Peak
from cytotopics.cells.curves import quantile
from cytotopics.cells.types.contrast import NEAR, Contrast, contrast_of, populations_of

FEWEST_CELLS = 50
ENOUGH_FOR_VALLEY = 300
CONTINUUM = 3.0  # e-folds; cells that spread wider are no single population, even without a valley
# Of the way from negative to positive cells: the cut where no valley says otherwise, the furthest
# that noise can push it, and the level from which a population is positive whatever lies above it.
USUAL, FURTHEST, SURELY_POSITIVE = 0.42, 0.7, 0.65
BRIGHT_WITHIN = 1.1  # e-folds of the brightest population
BRIGHTEST = 0.02


def contrast_within(values: Doubles, wider: Contrast) -> Contrast:
    """That of one type's cells. They may have a background of their own, or no negative cells."""
    if len(values) < FEWEST_CELLS:
        return wider
    return _within(values, populations_of(values), wider)


def _within(values: Doubles, peaks: list[Peak], wider: Contrast) -> Contrast:
    has_negatives = peaks[0].at < wider.negative + min(NEAR, _span(wider) / 2)
    return contrast_of(values, peaks, wider.negative) if has_negatives else wider


def positive_cut(values: Doubles, broad: Contrast) -> float | None:
    """Between a type's negative and positive cells. `broad` is of all cells of its broad type.

    Short of a valley, there is none if it would halve a single population, or if cells of every
    type are positive: such a stain resolves nothing.
    """
    if len(values) < FEWEST_CELLS:
        return _expected(broad) if broad.has_negatives else None
    peaks = populations_of(values)
    contrast = _within(values, peaks, broad)
    contrast = contrast if contrast.has_positives else contrast._replace(positive=broad.positive)
    expected, surely = _expected(contrast), contrast.negative + SURELY_POSITIVE * _span(contrast)
    valleys = [b.start for a, b in pairwise(peaks) if a.at < surely and b.at > expected]
    cut = min(valleys, key=lambda valley: abs(valley - expected), default=expected)
    return float(cut) if valleys or (broad.has_negatives and not _halves(values, cut)) else None


def bright_cut(values: Doubles, broad: Contrast) -> float | None:
    """Below the type's brightest population, and never among the negative cells.

    There is none if all its cells are about equally bright.
    """
    top, valleys = broad.positive, []
    if len(values) >= FEWEST_CELLS:
        peaks = populations_of(values)
        low, high = quantile(values, BRIGHTEST), quantile(values, 1 - BRIGHTEST)
        if len(peaks) == 1 and high - low < 2 * BRIGHT_WITHIN and high > _expected(broad):
            return None
        top = max(peaks[-1].at, high - 0.3)
        valleys = [x.start for x in peaks[1:] if abs(x.start - top + BRIGHT_WITHIN) < 0.8]
    return float(max(max(valleys, default=top - BRIGHT_WITHIN), _expected(broad)))


def _span(contrast: Contrast) -> float:
    return contrast.positive - contrast.negative


def _expected(contrast: Contrast) -> float:
    low, high = contrast.negative + np.array([USUAL, FURTHEST]) * _span(contrast)
    return float(np.clip(contrast.edge, low, high))


def _halves(values: Doubles, cut: float) -> bool:
    low, high = quantile(values, 0.1), quantile(values, 0.9)
    is_narrow = len(values) >= ENOUGH_FOR_VALLEY and high - low < CONTINUUM
    return bool(is_narrow and 0.2 < np.mean(values < cut) < 0.8)
