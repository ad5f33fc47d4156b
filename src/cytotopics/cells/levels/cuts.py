"""One marker's cut between negative and positive cells, for a whole cohort.

All is judged on heights, as in `SignalScale`, so that the choice of transform does not matter.
"""

from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from cytotopics.cells.arrays import Doubles, Flags, Indices
from cytotopics.cells.cleanup.peaks import HALF_WIDTH, lowest_peak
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


def find_cut(heights: Doubles, pool: Pool, counted: bool, steady: bool = False) -> Found | None:
    """A valley, or else the edge of the negatives. Signals are `counted` in mass cytometry.

    A `steady` marker does not respond, so tubes that lie higher have more background.
    """
    if len(heights) < FEWEST_CELLS:
        return None
    even = _evenly(pool.lineages)  # where large lineages hide a small one's valley
    valley = _valley(heights, pool) or _valley(heights[even], pool.only(even))
    compared = pool._replace(tubes=np.zeros_like(pool.tubes)) if steady else pool
    cut = valley or _edge_of_cohort(heights, compared, counted) or _valley(heights, pool, knee=True)
    if cut is None:
        return None
    blurred = [
        int(lineage)
        for lineage in np.unique(pool.lineages[pool.glows])
        if _is_blurred(heights[pool.lineages == lineage], cut)
    ]
    return Found(cut, "valley" if valley else "edge", blurred)


def _valley(heights: Doubles, pool: Pool, knee: bool = False) -> float | None:
    """The first above the negative cells. A dim peak of autofluorescent cells is theirs too.

    A `knee`, where a peak gives way to a plateau, may then stand in for a valley.
    """
    tubes = [heights[pool.tubes == tube] for tube in np.unique(pool.tubes)]
    peaks = find_peaks(tubes, join_positives=False, shoulders=knee)
    for cut, end in pairwise([*peaks.cuts, np.inf]):
        below, above = heights < cut, (heights >= cut) & (heights < end)
        if below.mean() < FEW_NEGATIVES or not above.any():
            continue
        if np.median(heights[below]) > DIM:
            return None
        if pool.glows[above].mean() < MOSTLY or np.median(heights[above]) > DIM:
            return float(cut)
    return None


def _evenly(lineages: Indices) -> Flags:
    """About as many cells of each lineage, from all the tubes."""
    rank = pd.Series(lineages).groupby(lineages).cumcount().to_numpy()
    return rank % -(-np.bincount(lineages)[lineages] // LINEAGE_CELLS) == 0


def _edge_of_cohort(heights: Doubles, pool: Pool, counted: bool) -> float | None:
    """That of the usual lineage, as others may hold dim cells.

    A lineage that is bright in another dye is spread by it, as far upwards as downwards.
    """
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
    at, upper, mirrored = np.arcsinh(edges).T
    negative = at <= upper.min()  # a peak beyond another's edge is of dim cells
    cut = float(max(np.median(upper[negative]), *mirrored[negative]))
    return cut if cut < HIGHEST_EDGE else None


def _at_rest(heights: Doubles, tubes: Indices) -> Doubles:
    """The cells of the tubes that lie lowest, so that those that respond do not move the cut."""
    by_tube = pd.Series(heights).groupby(tubes).agg(["mean", "std", "size"])
    by_tube = by_tube[by_tube["size"] >= FEWEST_OF_TUBE].sort_values("mean")
    if by_tube.empty:
        return heights
    lowest = by_tube[: max((by_tube["size"].cumsum() < FEWEST_CELLS).sum(), len(by_tube) // 8) + 1]
    alike = by_tube["mean"] <= lowest["mean"].max() + ALIKE * lowest["std"].mean()
    return heights[np.isin(tubes, by_tube.index[alike])]


def _edge(heights: Doubles, counted: bool) -> tuple[float, float, float] | None:
    """As signals: the negative peak, and its edge by the shape of its top and by its lower end."""
    signals = np.sinh(heights)
    least, low, middle, high = np.quantile(signals, [0.005, 0.1, 0.5, 0.8])
    if counted or low - least <= 0.02 * (middle - low):  # a pile at the floor has no lower side
        edge = max(PILE_REACH * high, np.sinh(NOISE))
        return (middle, edge, 0) if high < np.sinh(NOISE + 0.5) else None
    near = signals[abs(signals - middle) < 6 * (middle - low)]
    peak = lowest_peak(near, (middle - low) / 2.5, 0.25)
    foot, level = np.arcsinh(np.quantile(near[peak.holds(near)], [0.025, 0.5]))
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
