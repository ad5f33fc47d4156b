"""Whether two groups of cells are parted by a valley that single samples show."""

import numpy as np
from numpy.typing import NDArray

from cytotopics.cells.arrays import Cells, Doubles, Flags, Indices

PLACES = (0.25, 0.375, 0.5, 0.625, 0.75)  # where a valley is sought, from one group to the other
WINDOW = 1 / 3  # of that way
DEPTH = 0.75  # a valley has at most this share of the cells of the lower peak
# In standard deviations of the counts. Each of many samples has a chance to pass alone.
SURE_TOGETHER, SURE_ALONE = 2.5, 4.0
FEWEST_FOR_PEAK = 10  # cells of one group in a sample; with fewer, the cohort's peak stands in


def has_valley(heights: Cells, second: Flags, samples: Indices, blur: Doubles) -> bool:
    """Along any one marker of `heights`, or the direction that best parts the `second` group.

    `blur` is each marker's least spread, so that a spike of zeros cannot set the direction.
    """
    groups = heights[~second], heights[second]
    gap = groups[1].mean(axis=0, dtype=float) - groups[0].mean(axis=0, dtype=float)
    scatter = np.mean([np.cov(each, rowvar=False, bias=True) for each in groups], axis=0)
    # With few cells for so many markers, some direction would part any two groups.
    doubt = 1 + heights.shape[1] ** 2 / min(map(len, groups))
    scatter = np.atleast_2d(scatter) + np.diag(blur**2 * doubt)
    telling = np.abs(gap) > np.sqrt(np.diag(scatter))
    lines = [heights @ np.linalg.solve(scatter, gap), *heights.T[telling]]
    return any(_dips(line, second, samples) for line in lines)


def _dips(values: NDArray[np.floating], second: Flags, samples: Indices) -> bool:
    """One peak is never lower in its middle than at both ends, wherever staining has put it."""
    count = samples.max() + 1
    ends = []
    for group in (~second, second):
        sizes, sums = (np.bincount(samples[group], x, count) for x in (None, values[group]))
        own = sums / np.maximum(sizes, 1)
        ends.append(np.where(sizes >= FEWEST_FOR_PEAK, own, values[group].mean()))
    way = ends[1] - ends[0]
    along = (values - ends[0][samples]) / np.where(way == 0, np.nan, way)[samples]

    def near(place: float) -> Indices:
        return np.bincount(samples[np.abs(along - place) < WINDOW / 2], minlength=count)

    peaks = np.minimum(near(0), near(1))
    return any(
        _is_deep(peaks.sum(), valley.sum(), SURE_TOGETHER)
        or _is_deep(peaks, valley, SURE_ALONE).any()
        for valley in map(near, PLACES)
    )


def _is_deep(peak: Indices, valley: Indices, sure: float) -> Flags:
    return (valley < DEPTH * peak) & (peak - valley > sure * np.sqrt(peak + valley))
