"""Landmarks of one marker in each sample: quantiles taken within each of its peaks.

A quantile of all the cells jumps across a valley when a population grows, so it mixes staining
with composition. A quantile within a peak moves with the staining alone.
"""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from cytotopics.cells.arrays import Doubles, Indices
from cytotopics.cells.curves import summits

# The levels at which a sample is summarised. They crowd into the tails, where rare cells are.
LEVELS = (1 - np.cos(np.linspace(0, np.pi, 257))) / 2
WITHIN_PEAK = np.array([0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98])
_STEPS = np.gradient(LEVELS)
_TAIL = 4  # the level that leaves out the last 0.06% of cells

BINS = 256
SMOOTHING = 4  # bins
VALLEY_DEPTH = 0.2  # below the lower of its two peaks, as a share of that peak
BACKGROUND = 0.002  # a share of cells that, spread evenly, makes no peak
MIN_CELLS_BEYOND = 3  # on each side of a landmark, within its peak
MIN_STEPS_BEYOND = 2  # of LEVELS, which place a peak's edge no better than to one step
MIN_FLOOR_SHARE = 0.01
FLOOR_GAP = 0.1  # the density beside the floor, as a share of the lowest peak's


def find_floor(quantiles: Doubles) -> float | None:
    """The lowest value if many cells have exactly it, as with the zeros of mass cytometry."""
    lowest = quantiles.min()
    at_floor = LEVELS[np.maximum((quantiles == lowest).sum(axis=1) - 1, 0)]
    return float(lowest) if at_floor.mean() >= MIN_FLOOR_SHARE else None


def find_landmarks(quantiles: Doubles, cells: NDArray[np.int64], batch: Indices) -> Doubles:
    """Samples x peaks x `WITHIN_PEAK`; NaN where a sample has too few cells in a peak.

    `quantiles` is samples x `LEVELS`, and `batch` numbers the batches from 0.
    """
    valleys = _valleys_by_batch(quantiles, batch)
    landmarks = np.full((len(quantiles), valleys.shape[1] + 1, len(WITHIN_PEAK)), np.nan)
    for sample, values in enumerate(quantiles):
        bounds = np.concatenate([[0], _share_below(valleys[batch[sample]], values), [1]])
        start, end = bounds[:-1, None], bounds[1:, None]
        levels = start + (end - start) * WITHIN_PEAK
        beyond = np.minimum(levels - start, end - levels)
        step = np.interp(levels, LEVELS, _STEPS)
        sure = (beyond * cells[sample] >= MIN_CELLS_BEYOND) & (beyond > MIN_STEPS_BEYOND * step)
        landmarks[sample, sure] = np.interp(levels[sure], LEVELS, values)
    return landmarks


def _share_below(cuts: Doubles, quantiles: Doubles) -> Doubles:
    """The share of cells at or below each cut."""
    last_of_ties = np.append(quantiles[1:] > quantiles[:-1], True)
    return np.interp(cuts, quantiles[last_of_ties], LEVELS[last_of_ties], left=0)


def _valleys_by_batch(quantiles: Doubles, batch: Indices) -> Doubles:
    """Batches x valleys. Valleys are found once, with the batches laid over each other.

    Cells on the floor are the dim end of the lowest peak if that peak reaches down to them, and
    a peak of their own if it does not.
    """
    count = batch.max() + 1
    low, high = np.quantile(quantiles[:, _TAIL], 0.1), np.quantile(quantiles[:, -1 - _TAIL], 0.9)
    if high <= low:
        return np.empty((count, 0))
    edges = np.linspace(low - 0.15 * (high - low), high + 0.15 * (high - low), BINS + 1)
    floor = find_floor(quantiles)
    cuts = edges if floor is None else np.maximum(edges, floor)
    shares = np.diff([_share_below(cuts, values) for values in quantiles])
    by_batch = [shares[batch == number].mean(axis=0) for number in range(count)]
    densities = ndimage.gaussian_filter1d(by_batch, SMOOTHING, mode="constant")

    places = np.array([_overlay(d, densities[np.bincount(batch).argmax()]) for d in densities])
    overlaid = [np.interp(p, np.arange(BINS), d) for p, d in zip(places, densities, strict=True)]
    pooled = np.mean(overlaid, axis=0)
    peaks = _peaks(pooled)
    lowest = [left + pooled[left:right].argmin() for left, right in pairwise(peaks)]
    valleys = edges[0] + (places[:, lowest] + 0.5) * (edges[1] - edges[0])
    if floor is None or not len(peaks):
        return valleys
    near_floor = densities[:, np.searchsorted(edges, floor)].mean()
    apart = near_floor < FLOOR_GAP * pooled[peaks[0]]
    return np.maximum(np.insert(valleys, 0, floor, axis=1) if apart else valleys, floor)


def _overlay(density: Doubles, anchor: Doubles) -> Doubles:
    """Where each of the anchor's bins falls in `density`, by the nearest good shift and stretch.

    The overlap is Bhattacharyya's, which is greatest when peaks coincide, whatever their sizes.
    """
    from scipy import optimize  # slow to import, and needless without batches

    bins = np.arange(BINS, dtype=float)
    root, anchor_root = np.sqrt(density), np.sqrt(anchor)
    centre = bins @ anchor / max(anchor.sum(), 1e-12)

    def places(move: Doubles) -> Doubles:
        return centre + move[0] * BINS + np.exp(move[1]) * (bins - centre)

    def misfit(move: Doubles) -> float:
        return -np.exp(move[1] / 2) * np.interp(places(move), bins, root, 0, 0) @ anchor_root

    options = {"initial_simplex": [[0, 0], [0.01, 0], [0, 0.03]], "xatol": 2e-3, "fatol": np.inf}
    bounds = [(-1, 1), (-0.5, 0.5)]
    best = optimize.minimize(misfit, [0, 0], method="Nelder-Mead", bounds=bounds, options=options)
    return places(best.x)


def _peaks(density: Doubles) -> Indices:
    """The bins of the distinct peaks, however small a share of the cells each holds."""
    height = np.log(density + BACKGROUND / BINS)
    return summits(height, prominence=-np.log(1 - VALLEY_DEPTH))
