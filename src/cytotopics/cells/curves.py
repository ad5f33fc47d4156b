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


def ascends(values: NDArray[np.floating]) -> bool:
    return bool((values[:-1] <= values[1:]).all())


def quantile(ordered: NDArray[np.floating], level: float) -> float:
    """Of values that are in ascending order."""
    return _at(ordered, level * (len(ordered) - 1))


def _at(ordered: NDArray[np.floating], place: float) -> float:
    below = int(place)
    low, high = ordered.item(below), ordered.item(min(below + 1, len(ordered) - 1))
    return low + (high - low) * (place - below)


def quantiles(values: NDArray[np.floating], *levels: float) -> Doubles:
    """Of values in any order. Sorting is several times faster than a partition at many places.

    Where the levels lie close, only the values between them are sorted.
    """
    places = [level * (len(values) - 1) for level in levels]
    first, last = int(min(places)), int(max(places)) + 1
    if len(values) < 4096 or 4 * (last - first) > len(values) or last == len(values):
        first, ordered = 0, np.sort(values)
    else:
        lower = np.partition(values, last)[: last + 1]
        lower.partition(first)
        ordered = np.sort(lower[first:])
    return np.array([_at(ordered, place - first) for place in places])


def extremes(values: NDArray[np.floating], share: float) -> tuple[float, float]:
    """The quantiles that leave a small `share` beyond them. Only the outer values are sorted."""
    last, rough = len(values) - 1, np.sort(values[::32])
    if 4 * (needed := int(share * last) + 2) < len(rough):
        values = values.compress((values <= rough[needed]) | (values >= rough[-1 - needed]))
    ordered = np.sort(values)
    return _at(ordered, share * last), _at(ordered, (1 - share) * last - (last + 1 - len(values)))


def median(values: NDArray[np.floating]) -> float:
    return quantiles(values, 0.5).item()
