"""The ceiling on pulse width, over which an event is more than one cell.

Monocytes and granulocytes make wider pulses than lymphocytes, so it rises with side scatter.
"""

from collections.abc import Sequence

import numpy as np

from cytotopics.cells.cleanup.axes import logarithm
from cytotopics.cells.cleanup.peaks import Peak, lowest_peak, peaks_of
from cytotopics.cells.cleanup.placed import Placed, by_side, following, plainest
from cytotopics.cells.curves import quantile
from cytotopics.cells.gating.shapes import Ceiling, Values

FINEST = 0.015  # like all widths here, in natural logarithms
DEVIATIONS = 4.0
LEAST_MARGIN = np.log(1.14)
# Two cells have twice the side scatter and a far wider pulse. One cell's widens by this power.
STEEPEST = 0.25
WIDEST = np.log(1.4)  # of single cells, against the least granular


def place_doublets(columns: Sequence[Values], usual: Placed | None) -> Placed:
    """`columns` are the logarithm of side scatter, and the width."""
    side, width = by_side(columns[0], logarithm(columns[1]))
    plain = plainest(side)
    singlets = lowest_peak(width[side < plain + np.log(1.5)], FINEST, 0.25)
    margin, fewest = _margin(singlets), max(30, 0.004 * len(width))

    def limit(inside: slice) -> float:
        rise = STEEPEST * (quantile(side[inside], 0.5) - plain)
        widest = singlets.at + min(max(rise, singlets.right), WIDEST)
        own = [p for p in peaks_of(width[inside], FINEST) if p.share >= 0.1 and p.at <= widest]
        # Doublets are of all widths, and where they are a slice's all, its peak is wide or ragged.
        own = [p for p in own if _margin(p) < 2 * margin]
        own = [p for p in own if np.count_nonzero(p.core(width[inside])) >= fewest]
        return own[-1].at + min(_margin(own[-1]), 1.4 * margin) if own else -np.inf

    found = following(side, plain, singlets.at + margin, limit)
    shape = Ceiling(x=found.x, y=tuple(np.exp(found.y)))
    return Placed(shape=shape, good=singlets.at).checked(columns)


def _margin(singlets: Peak) -> float:
    return max(DEVIATIONS * (singlets.left + singlets.right) / 2, LEAST_MARGIN)
