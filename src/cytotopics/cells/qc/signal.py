"""The signal check: the longest stretch in which no channel's median shifts."""

import math
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from cytotopics.cells.arrays import Doubles, Flags

MAX_BIN_EVENTS = 500
MAX_SPLITS = 3
PENALTY = 500
# A fixed penalty would cut a file of millions of events for a drift too slight to matter.
PENALTY_PER_BIN = 0.25


def bin_size(n_events: int) -> int:
    return min(MAX_BIN_EVENTS, math.ceil(n_events / 100))


def change_points(medians: Doubles) -> list[int]:
    """Binary segmentation on mean and variance. Each point is the number of bins before it."""
    n, ordered = len(medians), np.sort(medians)
    if (ordered[n // 2 :] == ordered[: n - n // 2]).any():
        return []  # a channel that mostly rests on its floor, as most do in mass cytometry
    # A run of equal medians is only as steady as the steps between recordable values allow.
    steps = ordered[1:] - ordered[:-1]
    least_variance = max(steps[steps > 0].min() ** 2 / 12, 1e-11)
    centred = np.concatenate([[0], medians - medians.sum() / n])
    sums, squares = centred.cumsum(), (centred**2).cumsum()

    def cost(start: NDArray | int, stop: NDArray | int) -> Doubles:
        length = stop - start
        mean = (sums[stop] - sums[start]) / length
        variance = (squares[stop] - squares[start]) / length - mean**2
        return length * np.log(np.maximum(variance, least_variance))

    points: list[int] = []
    for _ in range(MAX_SPLITS):
        best_gain, best = max(PENALTY, PENALTY_PER_BIN * n), None
        for start, stop in pairwise(sorted([0, *points, n])):
            splits = np.arange(start + 3, stop - (2 if stop == n else 1))
            gains = cost(start, stop) - cost(start, splits) - cost(splits, stop)
            if len(splits) and gains.max() >= best_gain:
                best_gain, best = gains.max(), int(splits[gains.argmax()])
        if best is None:
            break
        points.append(best)
    return points


def outside_longest_stretch(points: set[int], n_events: int) -> Flags:
    """Flag all events but those between the two neighbouring points that are furthest apart."""
    size = bin_size(n_events)
    ends = [1, *sorted(points), math.ceil(n_events / size)]
    first, last = max(pairwise(ends), key=lambda pair: pair[1] - pair[0])
    flags = np.ones(n_events, dtype=bool)
    flags[(first - 1) * size : last * size] = False
    return flags
