"""The cut on forward scatter between debris and the smallest cells.

A population is not debris for being small: in whole blood it is the lymphocytes. So each is
weighed against the next clearly larger one, by its shape, its granularity and its antibodies.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from cytotopics.cells.arrays import Flags
from cytotopics.cells.cleanup.axes import logarithm
from cytotopics.cells.cleanup.islands import Island, islands_of
from cytotopics.cells.cleanup.peaks import foot_of
from cytotopics.cells.cleanup.placed import LEAST_UNWANTED, Placed
from cytotopics.cells.curves import median, quantile, quantiles
from cytotopics.cells.gating.shapes import Box, Values

Stains = Callable[[], Iterable[Values]]  # the antibodies, which are seldom needed
# Size, granularity (side over forward scatter) and stains are all in natural logarithms.
FINEST = 0.03
SMALLER = np.log(1.8)  # debris is mostly this far below the cells
SAME_SIZE = np.log(1.3)
NEAREST_CUT, FURTHEST_CUT = np.log(1.25), np.log(2.4)  # below the cells' peak
WIDEST_CELLS = 0.33  # standard deviation
GRANULAR = np.log(1.4)
POSITIVE = np.log(10)


def place_debris(
    columns: Sequence[Values], usual: Placed | None, stains: Stains = tuple
) -> Placed | None:
    """`columns` are linear forward and, if recorded, side scatter. None if no peak is of cells."""
    measured = np.logical_and.reduce([(each > 0) & (each < each.max()) for each in columns])
    if np.count_nonzero(measured) / len(measured) < 0.2:
        return None
    rows = measured.nonzero()[0]
    size, side = logarithm(columns[0].take(rows)), logarithm(columns[-1].take(rows))
    granularity = side - size
    found = [each for each in islands_of(size, side) if each.events]
    sizes = np.sort(size)
    edge = quantile(sizes, 0.002)

    def shapeless(each: Island) -> bool:
        """Debris is of all sizes, or piles up against the trigger threshold."""
        wide = (each.left + each.right) / 2 > WIDEST_CELLS
        return bool(wide or each.size - edge < 1.4 * each.right)

    def granularity_of(each: Island) -> float:
        return median(granularity.compress(each.members))

    def is_debris(small: Island) -> bool:
        """Lymphocytes are the least granular of cells, and debris and dying cells are more so."""
        least = small.size + (SAME_SIZE if shapeless(small) else SMALLER)
        fewest = small.events / (50 if shapeless(small) else 5)  # not merely its doublets
        larger = (e for e in found if e.size > least and e.events >= fewest)
        large = next((each for each in larger if not shapeless(each)), None)
        if large is None:
            return False
        excess = granularity_of(small) - granularity_of(large)
        signs = shapeless(small) + int(np.clip(np.trunc(excess / GRANULAR), -1, 2))
        if usual:
            return signs + _as_usual(small, usual) > 0
        if signs not in (0, 1):  # the stains could not tip it
            return signs > 0
        antibodies = (stain.take(rows) for stain in stains())
        return signs + _unstained(antibodies, small.members, large.members) > 0

    cells = next((each for each in found if not is_debris(each)), None)
    if cells is None or shapeless(cells):
        return None
    own = granularity_of(cells)
    alike = size.compress(granularity < own + 2 * GRANULAR)
    foot = foot_of(cells.size, alike, FINEST, FURTHEST_CUT)
    cut = min(foot, cells.size - np.clip(2 * cells.left, NEAREST_CUT, SMALLER))
    if usual and own > usual.granularity + GRANULAR:  # its lymphocytes are too few for an island
        cut = min(cut, usual.good - NEAREST_CUT)
    tiny = sizes[sizes < min(cut, cells.size - max(SMALLER, 3.5 * cells.left))]
    present = len(tiny) >= LEAST_UNWANTED * len(size)
    others = len(columns) - 1
    box = Box(low=(np.exp(cut), *[-np.inf] * others), high=(np.inf,) * len(columns))
    bad = quantile(tiny, 0.5) if present else None
    return Placed(shape=box, good=cells.size, bad=bad, granularity=own, present=present)


def _unstained(stains: Iterable[Values], small: Flags, large: Flags) -> int:
    """-1 if the small events carry any antibody as cells do; else 1 if the large ones carry one."""
    verdict = 0
    for stain in stains:
        positive = quantiles(stain, 0.1)[0] + POSITIVE
        theirs = quantiles(stain.compress(small), 0.75)[0]
        others = quantiles(stain.compress(large), 0.9)[0]
        if theirs > max(positive, others - 1):
            return -1
        verdict |= int(others > positive)
    return verdict


def _as_usual(small: Island, usual: Placed) -> int:
    """-1 if the cohort has its cells at this size, and 1 if its debris."""
    if abs(small.size - usual.good) < SAME_SIZE:
        return -1
    return int(usual.bad is not None and small.size < usual.bad + SAME_SIZE)
