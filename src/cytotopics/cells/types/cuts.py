"""Where a marker is cut within one type, to part its subsets."""

from itertools import pairwise

import numpy as np

from cytotopics.cells.arrays import Doubles
from cytotopics.cells.types.contrast import (
    LEAST_CONTRAST,
    NEAR,
    Contrast,
    contrast_of,
    populations_of,
)

FEWEST_CELLS = 50
POSITIVE_FROM = 0.42  # of the way from negative to positive, where no valley says otherwise
BRIGHT_WITHIN = 1.1  # e-folds of the brightest population
BRIGHTEST = 0.02


def positive_cut(values: Doubles, cohort: Contrast) -> float:
    """Between the type's negative and positive cells. `cohort` is of the cells of all types."""
    contrast, valleys = cohort, []
    if len(values) >= FEWEST_CELLS:
        peaks = populations_of(values)
        own = contrast_of(values, peaks, cohort.negative)
        if peaks[0].at < min(cohort.negative + NEAR, (cohort.negative + cohort.positive) / 2):
            contrast = own if own.has_positives else own._replace(positive=cohort.positive)
        clear = max(contrast.negative + LEAST_CONTRAST, contrast.edge)
        valleys = [high.start for _, high in pairwise(peaks) if high.at >= clear]
    negative, edge, positive = contrast
    expected = max(edge, negative + POSITIVE_FROM * (positive - negative))
    return _nearest(valleys, expected, 0.35 * (positive - negative))


def bright_cut(values: Doubles, cohort: Contrast) -> float:
    """Below the type's brightest population, and never among the negative cells."""
    if len(values) < FEWEST_CELLS:
        return max(cohort.positive - BRIGHT_WITHIN, positive_cut(values, cohort))
    peaks = populations_of(values)
    top = max(peaks[-1].at, float(np.quantile(values, 1 - BRIGHTEST)) - 0.3, cohort.positive)
    cut = _nearest([peak.start for peak in peaks[1:]], top - BRIGHT_WITHIN, 0.8)
    return max(cut, positive_cut(values, cohort))


def _nearest(valleys: list[float], expected: float, reach: float) -> float:
    nearest = min(valleys, key=lambda valley: abs(valley - expected), default=expected)
    return float(nearest if abs(nearest - expected) <= reach else expected)
