"""The ceiling on the viability dye.

The least granular cells show where the living and the dead lie. Monocytes and granulocytes are
brighter while alive, so the ceiling rises with side scatter, but never over the dead.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from cytotopics.cells.cleanup.axes import logarithm
from cytotopics.cells.cleanup.peaks import Peak, lowest_peak, peaks_of
from cytotopics.cells.cleanup.placed import Placed, by_side, following, plainest
from cytotopics.cells.curves import median, quantiles
from cytotopics.cells.gating.shapes import Box, Ceiling, Values

FINEST = 0.15  # like all brightness here, in natural logarithms
BRIGHTER = np.log(8)  # the dead, than the living
DEVIATIONS = 4.0
LEAST_MARGIN, MOST_MARGIN = np.log(2.2), np.log(25)
LEAST_SHARE = 0.01
# Cells shrink as they die, and grow a little more granular. Beyond these lie other living cells.
LARGER, MORE_GRANULAR = np.log(1.15), np.log(2.5)


def place_dead(
    columns: Sequence[Values],
    usual: Placed | None,
    size: Values | None = None,
    dimmest: float = -np.inf,
) -> Placed | None:
    """`columns` are the dye, after the logarithm of side scatter if the ceiling is to follow that.

    `size` is forward scatter. Nothing below `dimmest` is dead. None if the tube has one peak, and
    that is where the cohort's dead cells lie.
    """
    side, dye = columns[0], columns[-1]
    plain = slice(None)
    if len(columns) > 1:
        if size is None:
            side, dye = by_side(side, dye)
        else:
            side, dye, size = by_side(side, dye, size)
        least_side = plainest(side)
        plain = slice(np.count_nonzero(side < least_side + np.log(1.8)))
    build = [] if size is None else [logarithm(size[plain]) / LARGER, side[plain] / MORE_GRANULAR]
    living, dead = _living_and_dead(dye[plain], build, dimmest)
    bad = dead.at if dead else None
    if dead:
        level = dead.start
    else:
        level = max(living.at + np.clip(DEVIATIONS * living.right, BRIGHTER, MOST_MARGIN), dimmest)
        if usual and usual.bad is not None:
            if living.at > usual.bad - (usual.bad - usual.good) / 3:
                return None
            bad = usual.bad + max(living.at - usual.good, 0)
    if len(columns) == 1:
        shape: Box | Ceiling = Box(low=(-np.inf,), high=(level,))
    else:
        least_size = 0 if size is None else 0.8 * median(size[plain][dye[plain] < level])

        def limit(inside: slice) -> float:
            own = lowest_peak(dye[inside], FINEST)
            sizes = np.empty(0) if size is None else size[inside][own.holds(dye[inside])]
            shrunk = len(sizes) and median(sizes) < least_size
            smeared = own.right > 2 * max(living.right, FINEST) and own.at > level
            if shrunk or smeared or (bad is not None and own.at > bad - np.log(3.5)):
                return -np.inf
            over = min(own.at + np.clip(DEVIATIONS * own.right, LEAST_MARGIN, BRIGHTER), own.end)
            return over if bad is None else min(over, 0.4 * own.at + 0.6 * bad)

        shape = following(side, least_side, level, limit)
    return Placed(shape=shape, good=living.at, bad=dead and dead.at).checked(columns)


def _living_and_dead(
    dye: Values, build: Sequence[Values], dimmest: float
) -> tuple[Peak, Peak | None]:
    """The brightest peak of living cells, and the dead cells if they make a peak.

    On each axis of `build`, dead cells lie less than one unit above the living.
    """
    peaks = peaks_of(dye, FINEST)
    peaks = [peak for peak in peaks if peak.holds(dye).any()]
    while peaks[0].share < LEAST_SHARE and len(peaks) > 1:
        del peaks[0]

    @cache
    def build_of(peak: Peak) -> Values:
        members = peak.holds(dye).nonzero()[0]
        return np.array([quantiles(axis.take(members), 0.75) for axis in build])

    living = peaks[0]
    for peak in peaks[1:]:
        near = peak.at < max(living.at + BRIGHTER, dimmest)
        other_cells = (build_of(peak) - build_of(living) > 1).any()
        if (near and peak.share > living.share) or (other_cells and peak.share >= LEAST_SHARE):
            living = peak
    bright = [peak for peak in peaks if peak.at >= max(living.at + BRIGHTER, dimmest)]
    if not bright:
        return living, None
    # The brightest real population is dead, with what lies close to it. Dimmer ones may be alive.
    top = max(bright, key=lambda peak: (min(peak.share, LEAST_SHARE), peak.at))
    dead = [peak for peak in bright if peak.at > top.at - BRIGHTER]
    return living, max(dead, key=lambda peak: peak.share)._replace(start=dead[0].start)
