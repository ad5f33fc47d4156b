"""One marker's cut between negative and positive cells, for a whole cohort.

All is judged on heights, as in `SignalScale`, so that the choice of transform does not matter.
"""

from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from cytotopics.cells.arrays import Doubles, Flags, Indices
from cytotopics.cells.cleanup.peaks import HALF_WIDTH, lowest_peak
from cytotopics.cells.staining.peaks import DIM, FAR_BELOW, NEAR_ZERO, NOISE, find_peaks

FEWEST_CELLS = 200  # to measure a negative peak
FEWEST_OF_TUBE = 30  # to say where one tube has it
FEW_NEGATIVES = 0.02  # so small a share may be what a gate let through
REACH = 3.0  # from the negative peak to its edge, in standard deviations
MOST_SKEW = 1.8
PILE_REACH = 7.6  # 99.5% of an exponential lie below so many times its median
MOSTLY = 2 / 3


class Pool(NamedTuple):
    """Of each cell: its tube, its lineage, and whether that is an autofluorescent one."""

    tubes: Indices
    lineages: Indices
    glows: Flags

    def only(self, which: Flags) -> "Pool":
        return Pool(self.tubes[which], self.lineages[which], self.glows[which])


class Found(NamedTuple):
    """`blurred` are the autofluorescent lineages whose background the cut does not clear."""

    height: float
    evidence: Literal["valley", "edge"]
    blurred: list[int]


def find_cut(heights: Doubles, pool: Pool, counted: bool) -> Found | None:
    """A valley, or else the edge of the negatives. Signals are `counted` in mass cytometry."""
    if len(heights) < FEWEST_CELLS:
        return None
    valley = _valley(heights, pool)
    cut = _edge_of_cohort(heights, pool, counted) if valley is None else valley
    if cut is None:
        return None
    blurred = [
        int(lineage)
        for lineage in np.unique(pool.lineages[pool.glows])
        if _is_blurred(heights[pool.lineages == lineage], cut)
    ]
    return Found(cut, "edge" if valley is None else "valley", blurred)


def _valley(heights: Doubles, pool: Pool) -> float | None:
    """The first above the negative cells. A dim peak of autofluorescent cells is theirs too."""
    tubes = [heights[pool.tubes == tube] for tube in np.unique(pool.tubes)]
    peaks = find_peaks(tubes, join_positives=False, shoulders=False)
    for cut, end in pairwise([*peaks.cuts, np.inf]):
        below, above = heights < cut, (heights >= cut) & (heights < end)
        if below.mean() < FEW_NEGATIVES or not above.any():
            continue
        if not _are_negative(heights[below], np.median(heights[above])):
            return None
        if pool.glows[above].mean() < MOSTLY or np.median(heights[above]) > DIM:
            return float(cut)
    return None


def _are_negative(heights: Doubles, positives: float = 0) -> bool:
    """They lie near zero. Or they are dim, and reach down to zero or lie far below `positives`."""
    low, middle = np.quantile(heights, [0.025, 0.5])
    return bool(
        middle < NEAR_ZERO or (middle < DIM and (low < 0 or positives > middle + FAR_BELOW))
    )


def _edge_of_cohort(heights: Doubles, pool: Pool, counted: bool) -> float | None:
    """Lineages differ in their negatives, as each is spread by the dyes that it is bright in."""
    if (~pool.glows).sum() >= FEWEST_CELLS:
        heights, pool = heights[~pool.glows], pool.only(~pool.glows)
    masks = (pool.lineages == lineage for lineage in np.unique(pool.lineages))
    groups = [own for own in masks if own.sum() >= max(FEWEST_CELLS, FEW_NEGATIVES * len(own))]
    edges = [
        edge
        for own in groups or [np.ones(len(heights), bool)]
        if (edge := _edge(_at_rest(heights[own], pool.tubes[own]), counted)) is not None
    ]
    if not edges:
        return None
    return float(max(np.median(edges) if counted else max(edges), NOISE if counted else 0))


def _at_rest(heights: Doubles, tubes: Indices) -> Doubles:
    """The cells of the tubes that lie lowest, so that those that respond do not move the cut."""
    by_tube = pd.Series(heights).groupby(tubes)
    middles = by_tube.median()[by_tube.size() >= FEWEST_OF_TUBE].sort_values()
    if middles.empty:
        return heights
    enough = (by_tube.size()[middles.index].cumsum() < FEWEST_CELLS).sum() + 1
    return heights[np.isin(tubes, middles.index[: max(enough, -(-len(middles) // 4))])]


def _edge(heights: Doubles, counted: bool) -> float | None:
    """Where the negative peak ends, judged from its top, which positive cells hardly reach."""
    signals = np.sinh(heights)
    least, low, middle = np.quantile(signals, [0.005, 0.1, 0.5])
    if counted or low - least < 0.02 * (middle - low) or middle == low:  # a pile at the floor
        return float(np.arcsinh(PILE_REACH * max(middle, 0))) if middle < np.sinh(NOISE) else None
    near = signals[abs(signals - middle) < 6 * (middle - low)]
    peak = lowest_peak(near, (middle - low) / 4, 0.25)
    if not _are_negative(np.arcsinh(near[peak.holds(near)])):
        return None
    # A shifted log-normal curve: each half-width beyond the peak is `skew` times the one before.
    skew = np.clip(peak.right / peak.left, 1.001, MOST_SKEW)
    reach = HALF_WIDTH * peak.right * (skew ** (REACH / HALF_WIDTH) - 1) / (skew - 1)
    return float(np.arcsinh(peak.at + max(reach, peak.at - least)))


def _is_blurred(heights: Doubles, cut: float) -> bool:
    """Whether the lineage's lowest peak may be its background, and yet reaches over the cut."""
    peak = lowest_peak(heights, 0.25)
    own = heights[peak.holds(heights)]
    return bool(peak.at < DIM and peak.at + 2 * peak.right > cut and np.mean(own > cut) > 0.05)
