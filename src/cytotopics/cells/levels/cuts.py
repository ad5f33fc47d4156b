"""One marker's cut between negative and positive cells, for a whole cohort.

All is judged on heights, as in `SignalScale`, so that the choice of transform does not matter.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from cytotopics.cells.arrays import Doubles, Flags, Indices
from cytotopics.cells.cleanup.peaks import HALF_WIDTH, lowest_peak
from cytotopics.cells.curves import quantile
from cytotopics.cells.staining.peaks import DIM, NEAR_ZERO, NOISE, find_peaks

FEWEST_CELLS = 200  # to measure a negative peak
FEWEST_OF_TUBE = 30  # to say where one tube has it
FEW_NEGATIVES = 0.02  # so small a share may be what a gate let through
REACH = 3.0  # from the negative peak to its edge, in standard deviations
HIGHEST_EDGE = DIM + 0.5  # what reaches higher is a smear of negative and positive cells
MOST_SKEW = 1.8
PILE_REACH = 3.3  # 99.5% of an exponential lie below so many times its 80th percentile
LINEAGE_CELLS = 1000
ALIKE = 0.5  # tubes that differ by less, in standard deviations of their cells
MOSTLY = 2 / 3


@dataclass(frozen=True)
class Pool:
    """Of each cell: its tube, its lineage, and whether that is an autofluorescent one.

    The rows of its parts are found once, for all the markers.
    """

    tubes: Indices
    lineages: Indices
    glows: Flags

    def only(self, which: Flags | Indices) -> "Pool":
        return Pool(self.tubes[which], self.lineages[which], self.glows[which])

    @cached_property
    def by_tube(self) -> dict[int, Indices]:
        return _rows_of_each(self.tubes)

    @cached_property
    def by_lineage(self) -> dict[int, Indices]:
        return _rows_of_each(self.lineages)

    @cached_property
    def even(self) -> tuple[Indices, "Pool"]:
        """About as many cells of each lineage, from all the tubes."""
        spaced = [rows[:: -(-len(rows) // LINEAGE_CELLS)] for rows in self.by_lineage.values()]
        return (rows := np.concatenate(spaced)), self.only(rows)

    @cached_property
    def plain(self) -> list[Indices]:
        """The large lineages, without autofluorescent cells if there are enough others."""
        used = ~self.glows if (~self.glows).sum() >= FEWEST_CELLS else np.ones_like(self.glows)
        fewest = max(FEWEST_CELLS, FEW_NEGATIVES * used.sum())
        groups = (rows[used[rows]] for rows in self.by_lineage.values())
        return [rows for rows in groups if len(rows) >= fewest] or [np.flatnonzero(used)]


def _rows_of_each(codes: Indices) -> dict[int, Indices]:
    ends = np.cumsum(np.bincount(codes))
    groups = np.split(np.argsort(codes, kind="stable"), ends[:-1])
    return {code: rows for code, rows in enumerate(groups) if len(rows)}


class Found(NamedTuple):
    """`blurred` are the autofluorescent lineages whose background the cut does not clear."""

    height: float
    evidence: Literal["valley", "edge"]
    blurred: list[int]


def find_cut(heights: Doubles, pool: Pool, counted: bool, steady: bool = False) -> Found | None:
    """A valley, or else the edge of the negatives. Signals are `counted` in mass cytometry.

    A `steady` marker does not respond, so tubes that lie higher have more background.
    """
    if len(heights) < FEWEST_CELLS:
        return None
    rows, even = pool.even  # where large lineages hide a small one's valley
    valley = _valley(heights, pool) or _valley(heights[rows], even)
    cut = (
        valley
        or _edge_of_cohort(heights, pool, counted, steady)
        or _valley(heights, pool, knee=True)
    )
    if cut is None:
        return None
    blurred = [
        lineage
        for lineage, rows in pool.by_lineage.items()
        if pool.glows[rows].any() and _is_blurred(heights[rows], cut)
    ]
    return Found(cut, "valley" if valley else "edge", blurred)


def _valley(heights: Doubles, pool: Pool, knee: bool = False) -> float | None:
    """The first above the negative cells. A dim peak of autofluorescent cells is theirs too.

    A `knee`, where a peak gives way to a plateau, may then stand in for a valley.
    """
    tubes = [heights[rows] for rows in pool.by_tube.values()]
    cuts = find_peaks(tubes, join_positives=False, shoulders=knee).cuts
    if not cuts:
        return None
    ordered, glowing = np.sort(heights), heights[pool.glows]
    for cut, end in pairwise([*cuts, np.inf]):
        below, above, _ = np.split(ordered, ordered.searchsorted([cut, end]))
        if len(below) / len(ordered) < FEW_NEGATIVES or not len(above):
            continue
        if quantile(below, 0.5) > DIM:
            return None
        glows = np.count_nonzero((glowing >= cut) & (glowing < end)) / len(above)
        if glows < MOSTLY or quantile(above, 0.5) > DIM:
            return float(cut)
    return None


def _edge_of_cohort(heights: Doubles, pool: Pool, counted: bool, steady: bool) -> float | None:
    """That of the usual lineage, as others may hold dim cells.

    A lineage that is bright in another dye is spread by it, as far upwards as downwards.
    """
    groups = (heights[x] if steady else _at_rest(heights[x], pool.tubes[x]) for x in pool.plain)
    edges = [edge for own in groups if (edge := _edge(own, counted)) is not None]
    if not edges:
        return None
    at, upper, mirrored = np.arcsinh(edges).T
    negative = at <= upper.min()  # a peak beyond another's edge is of dim cells
    cut = float(max(np.median(upper[negative]), *mirrored[negative]))
    return cut if cut < HIGHEST_EDGE else None


def _at_rest(heights: Doubles, tubes: Indices) -> Doubles:
    """The cells of the tubes that lie lowest, so that those that respond do not move the cut."""
    sizes = np.bincount(tubes)
    if not len(known := np.flatnonzero(sizes >= FEWEST_OF_TUBE)):
        return heights
    means = np.bincount(tubes, heights) / np.maximum(sizes, 1)
    known = known[np.argsort(means[known])]
    lowest = known[: max((np.cumsum(sizes[known]) < FEWEST_CELLS).sum(), len(known) // 8) + 1]
    squares = np.bincount(tubes, np.square(heights - means[tubes]))
    spread = np.sqrt(squares[lowest] / (sizes[lowest] - 1)).mean()
    alike = (sizes >= FEWEST_OF_TUBE) & (means <= means[lowest].max() + ALIKE * spread)
    return heights[alike[tubes]]


def _edge(heights: Doubles, counted: bool) -> tuple[float, float, float] | None:
    """As signals: the negative peak, and its edge by the shape of its top and by its lower end."""
    signals = np.sinh(np.sort(heights))
    least, low, middle, high = (quantile(signals, x) for x in (0.005, 0.1, 0.5, 0.8))
    if counted or low - least <= 0.02 * (middle - low):  # a pile at the floor has no lower side
        edge = max(PILE_REACH * high, np.sinh(NOISE))
        return (middle, edge, 0) if high < np.sinh(NOISE + 0.5) else None
    near = signals[abs(signals - middle) < 6 * (middle - low)]
    peak = lowest_peak(near, (middle - low) / 2.5, 0.25)
    own = near[peak.holds(near)]
    foot, level = np.arcsinh([quantile(own, 0.025), quantile(own, 0.5)])
    if level > (DIM if foot < 0 else NEAR_ZERO):
        return None
    # A shifted log-normal curve: each half-width beyond the peak is `skew` times the one before.
    skew = np.clip(peak.right / peak.left, 1.001, MOST_SKEW)
    reach = HALF_WIDTH * peak.right * (skew ** (REACH / HALF_WIDTH) - 1) / (skew - 1)
    centre = peak.at + HALF_WIDTH * (peak.right - peak.left) / 2
    return peak.at, peak.at + reach, 2 * centre - least


def _is_blurred(heights: Doubles, cut: float) -> bool:
    """Whether the lineage's lowest peak may be its background, and yet reaches over the cut."""
    peak = lowest_peak(heights, 0.25)
    own = heights[peak.holds(heights)]
    return bool(peak.at < DIM and peak.at + 2 * peak.right > cut and np.mean(own > cut) > 0.05)
