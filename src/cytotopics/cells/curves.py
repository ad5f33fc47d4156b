"""A curve's summits, and quantiles of values without NaN, cheap enough for inner loops.

They give what `scipy.signal` and `np.quantile` give. The one is slow to import, the other to call.
"""

import numpy as np
from numpy.typing import NDArray

from cytotopics.cells.arrays import Doubles, Indices


def summits(height: NDArray[np.floating], prominence: float = 0.0) -> Indices:
    """The local maxima that have this `prominence`: a flat one's middle, and never an end."""
    steps = (height[1:] != height[:-1]).nonzero()[0]
    rising = (height[1:] > height[:-1])[steps]
    turns = (rising[:-1] > rising[1:]).nonzero()[0]
    tops = (steps[turns] + 1 + steps[turns + 1]) // 2
    return tops[prominences(height, tops) >= prominence] if prominence > 0 else tops


def prominences(height: NDArray[np.floating], tops: Indices) -> Doubles:
    """How far one must go down from each top to reach higher ground, or an end.

    `tops` are all the `summits` over some height.
    """
    floors = np.minimum.reduceat(height, np.concatenate([[0], tops])).tolist()
    heights = height[tops].tolist()
    left, right = _bases(heights, floors), _bases(heights[::-1], floors[::-1])[::-1]
    return np.array([top - max(sides) for top, *sides in zip(heights, left, right, strict=True)])


def _bases(heights: list[float], floors: list[float]) -> list[float]:
    """For each summit, the lowest of the floors since the last higher one."""
    bases: list[float] = []
    higher: list[tuple[float, float]] = []
    for top, base in zip(heights, floors, strict=False):
        while higher and higher[-1][0] <= top:
            base = min(base, higher.pop()[1])
        higher.append((top, base))
        bases.append(base)
    return bases


def quantile(ordered: NDArray[np.floating], level: float) -> float:
    """Of values that are in ascending order."""
    place = level * (len(ordered) - 1)
    below = int(place)
    low, high = ordered.item(below), ordered.item(min(below + 1, len(ordered) - 1))
    return low + (high - low) * (place - below)


def quantiles(values: NDArray[np.floating], *levels: float) -> Doubles:
    """Of values in any order. Sorting them is several times faster than numpy's partition."""
    ordered = np.sort(values)
    return np.array([quantile(ordered, level) for level in levels])


def median(values: NDArray[np.floating]) -> float:
    return quantile(np.sort(values), 0.5)
