"""The gates of mass cytometry, each on one axis: beads, DNA and the shape of the pulse."""

from collections.abc import Sequence

import numpy as np

from cytotopics.cells.cleanup.peaks import Peak, deviation, peaks_of
from cytotopics.cells.cleanup.placed import Placed
from cytotopics.cells.curves import median, quantiles
from cytotopics.cells.gating.shapes import Box, Values

FINEST = 0.05  # like all signals here, in natural logarithms
BEADS = 3.5  # over the cells, which have next to no cerium: about 80 counts
STAINED = 2.0  # about 18 counts of the intercalator
DEVIATIONS = 4.0
LEAST_DNA = np.log(2.5)  # below the cells
TWICE = np.log([1.75, 2.4])


def place_beads(columns: Sequence[Values], usual: Placed | None) -> Placed:
    cells = float(quantiles(columns[0], 0.1)[0])
    cells = min(cells, usual.good + 1) if usual else cells
    return Placed(shape=_under(cells + BEADS), good=cells).checked(columns, least=0)


def place_nucleated(columns: Sequence[Values], usual: Placed | None) -> Placed | None:
    """None if the tube has no peak with nearly as much DNA as the cohort's cells."""
    peaks = peaks_of(columns[0], FINEST)
    least = max(STAINED, usual.good - np.log(8)) if usual else STAINED
    stained = [peak for peak in peaks if peak.at > least]
    if not stained:
        return None
    cells = _singlets(stained)
    near = columns[0][abs(columns[0] - cells.at) < np.log(3)]
    cut = median(near) - max(DEVIATIONS * deviation(near), LEAST_DNA)
    return Placed(shape=Box.above(cut), good=cells.at).checked(columns)


def place_one_nucleus(columns: Sequence[Values], usual: Placed | None) -> Placed | None:
    """Kinds of cell differ in how they stain, so only a peak at twice the DNA is cut off close."""
    dna = columns[0]
    peaks = peaks_of(dna, FINEST)
    cells = _singlets(peaks)
    if cells.at <= STAINED:
        return None
    pairs = next((peak for peak in peaks if TWICE[0] < peak.at - cells.at < TWICE[1]), None)
    cut = median(dna) + max(DEVIATIONS * deviation(dna), TWICE[0])
    cut = min(cut, max(pairs.start, cells.at + np.log(1.5))) if pairs else cut
    return Placed(shape=_under(float(cut)), good=cells.at, bad=pairs and pairs.at).checked(columns)


def place_pulse(columns: Sequence[Values], usual: Placed | None, both_sides: bool) -> Placed | None:
    """Each side has its own spread, as these are skewed. None if the values hardly vary."""
    low, middle, high = quantiles(columns[0], 0.2, 0.5, 0.8)
    if high == middle or (both_sides and low == middle):
        return None
    reach = 4.5 / 0.842  # deviations, from the distance to those quantiles
    start = middle - reach * (middle - low) if both_sides else -np.inf
    box = Box(low=(start,), high=(middle + reach * (high - middle),))
    return Placed(shape=box, good=middle).checked(columns)


def _singlets(peaks: Sequence[Peak]) -> Peak:
    """The brightest of the peaks that are far higher than doublets make."""
    heights = np.array([peak.share / (peak.left + peak.right + 4 * FINEST) for peak in peaks])
    return peaks[np.flatnonzero(heights >= heights.max() / 2.5)[-1]]


def _under(cut: float) -> Box:
    return Box(low=(-np.inf,), high=(cut,))
