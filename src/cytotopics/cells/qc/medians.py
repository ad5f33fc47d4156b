"""Exact medians of consecutive bins of events, found by counting, which is quicker than sorting."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from cytotopics.cells.arrays import Doubles, Singles
from cytotopics.compiled import kernel

_HIGHEST = 2**31 - 1


class Bins(NamedTuple):
    """A channel's medians in consecutive bins, and its extremes, of which one shows any NaN."""

    medians: Doubles
    least: float
    most: float

    @classmethod
    def of(cls, values: Singles, size: int) -> Self:
        """The remainder forms a last, smaller bin."""
        keys = np.empty((4, -(-len(values) // size)), np.int32)
        bits = np.ascontiguousarray(values, np.float32).view(np.int32)
        _select(bits, np.empty(size, np.int32), keys)
        with np.errstate(invalid="ignore"):
            lowest, lower, upper, highest = (keys ^ keys >> 31 & _HIGHEST).view("f4").astype(float)
            return cls((lower + upper) / 2, lowest.min(), highest.max())


@kernel()
def _select(bits: NDArray[np.int32], room: NDArray[np.int32], found: NDArray[np.int32]) -> None:
    """Each bin's least, two middle and greatest values, as integers in the order of the floats.

    The range that holds the lower middle is halved until exactly the lower half lies below a cut.
    """
    for at in range(found.shape[1]):
        some = bits[at * len(room) : (at + 1) * len(room)]
        n, least, most = len(some), np.int32(_HIGHEST), np.int32(-_HIGHEST - 1)
        for i in range(n):
            room[i] = key = np.int32(some[i] ^ some[i] >> 31 & _HIGHEST)
            least, most = key if key < least else least, key if key > most else most
        low, high, within, half = np.int64(least), np.int64(most), n, (n + 1) // 2
        while low < high and within > half:
            cut, below = np.int32((low + high) >> 1), np.int32(0)
            for i in range(n):
                below = np.int32(below + np.int32(room[i] <= cut))
            if below < half:
                low = np.int64(cut) + 1
            else:
                high, within = np.int64(cut), int(below)
        cut, lower, upper = np.int32(high), least, most
        for i in range(n):
            under, over = (room[i], most) if room[i] <= cut else (least, room[i])
            lower, upper = under if under > lower else lower, over if over < upper else upper
        found[0, at], found[1, at], found[3, at] = least, lower, most
        found[2, at] = lower if within > n // 2 else upper
