"""One sample's medians and positive cells by population, from histograms of all its cells."""

from itertools import chain

import numpy as np
from numpy.typing import NDArray

from cytotopics.cells.arrays import Cells, Doubles, Flags, Indices, Singles
from cytotopics.cells.sample import Sample
from cytotopics.compiled import kernel
from cytotopics.frozen import Float64, Frozen, Int64

BINS = 2048  # and one at each end for what lies beyond
_ROWS = 32  # cells whose bins are found together
FIRST_CELLS = 8000
MARGIN = 0.25  # of their range, at each end


class Levels(Frozen):
    """`crossed` has the cells of each cluster and code of a type.

    The rest is by population, with the types before the clusters, and by marker. `spreads` are
    standard deviations.
    """

    crossed: Int64
    medians: Float64
    spreads: Float64
    positives: Int64


def measure(sample: Sample, clusters: NDArray[np.uint16], n_clusters: int, cuts: Singles) -> Levels:
    """`clusters` has each cell's."""
    if len(clusters) != sample.n_cells:
        raise ValueError("Expected one cluster for each cell.")
    levels = _scan(sample, clusters, n_clusters, cuts, None)
    if (beyond := np.isinf(levels.medians)).any():  # a rare population far from all the others
        members, far = _members(sample), beyond.sum(axis=1) > 0
        kinds = members.shape[1]
        own = (members @ far[:kinds])[sample.cell_types()] | far[kinds:][clusters]
        sample = sample.keeping(own)
        ends = np.array([(x.min(axis=0), x.max(axis=0)) for x in sample.chunks() if len(x)], float)
        span = np.array([ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)])
        again = _scan(sample, clusters[own], n_clusters, cuts, span)
        levels.medians[beyond] = again.medians[beyond]
        levels.spreads[beyond] = again.spreads[beyond]
    return levels


def _members(sample: Sample) -> Flags:
    return sample.tree.membership() if sample.tree else np.zeros((1, 0), bool)


def _scan(
    sample: Sample,
    clusters: NDArray[np.uint16],
    n_clusters: int,
    cuts: Singles,
    span: Doubles | None,
) -> Levels:
    members = _members(sample)
    types, chunks = sample.cell_types(), sample.chunks()
    first = [next(chunks)]
    while sum(map(len, first)) < min(len(types), FIRST_CELLS):
        first.append(next(chunks))
    low, step = _grid(np.concatenate(first)[:FIRST_CELLS], span)
    codes = len(members) if sample.tree else 0
    counts, done = np.zeros((codes + n_clusters, len(cuts), BINS + 3), np.uint32), 0
    starts = np.arange(len(cuts), dtype=np.int32) * (BINS + 3)
    grid = [np.tile(each, _ROWS) for each in (low, 1 / step, cuts, starts)]
    places = np.empty(_ROWS * len(cuts), np.uint32)
    for cells in chain(first, chunks):
        rows, done = slice(done, done + len(cells)), done + len(cells)
        owners = [types[rows], clusters[rows] + np.uint16(codes)][not codes :]
        _add(cells.ravel(), np.array(owners), *grid, places, counts)
    if codes:
        by_type = [counts[:codes][own].sum(axis=0, dtype=np.uint32) for own in members.T]
        counts = np.concatenate([by_type, counts[codes:]])
    crossed = np.bincount(clusters * np.intp(len(members)) + types, None, n_clusters * len(members))
    split = np.clip((np.nan_to_num(cuts, nan=3e38) - low) * (1 / step) + 1, 0, BINS + 1).astype(int)
    middles, spreads, positives = found = np.full((3, *counts.shape[:2]), np.nan)
    _summarise(counts, split, found)
    medians = (np.round(low / step + 0.5) + middles - 1) * step
    crossed = crossed.reshape(n_clusters, -1)
    return Levels(crossed=crossed, medians=medians, spreads=spreads * step, positives=positives)


def _grid(cells: Cells, span: Doubles | None) -> tuple[Doubles, Doubles]:
    """The start and the width of each marker's bins. Zero is the middle of one."""
    if span is None:
        some = cells[:: len(cells) // 4000 + 1] if len(cells) else np.zeros((1, cells.shape[1]))
        ordered = np.sort(some.T.copy())
        ranks = np.array([0.001, 0.999]) * (len(some) - 1)
        below, above = (ordered[:, x(ranks).astype(int)].astype(float) for x in (np.floor, np.ceil))
        low, high = (below + (above - below) * (ranks % 1)).T
        span = np.array([low - MARGIN * (high - low), high + MARGIN * (high - low)])
    low, high = span
    step = np.maximum(high - low, 1e-3 * np.maximum(abs(high), 1)) / (BINS - 2)
    return (np.floor(low / step) - 0.5) * step, step


@kernel()
def _add(
    values: Singles,
    owners: NDArray[np.uint16],
    low: Doubles,
    per_unit: Doubles,
    cuts: Singles,
    starts: NDArray[np.int32],
    places: NDArray[np.uint32],
    counts: NDArray[np.uint32],
) -> None:
    """Count the flat `values` of each cell for its population in each row of `owners`.

    A positive cell goes one bin higher, which splits the bin that the cut lies in.
    """
    markers, size, flat = counts.shape[1], counts.strides[0] // 4, counts.ravel()
    for first in range(0, owners.shape[1], _ROWS):
        some = values[first * markers : (first + _ROWS) * markers]
        for i in range(len(some)):
            place = (some[i] - low[i]) * per_unit[i] + 1
            place = place if place > 0 else 0.0
            place = place if place < BINS + 1 else BINS + 1.0
            places[i] = starts[i] + np.int32(place) + (some[i] > cuts[i])
        for kind in range(len(owners)):
            for row in range(len(some) // markers):
                start, at = np.uintp(owners[kind, first + row] * size), np.uintp(row * markers)
                for marker in range(np.uintp(markers)):
                    flat[start + places[at + marker]] += np.uint32(1)


@kernel()
def _summarise(counts: NDArray[np.uint32], splits: Indices, found: Doubles) -> None:
    """By population and marker: the median bin, the standard deviation and the positive cells.

    A median beyond the bins is infinite.
    """
    for row in range(counts.shape[0]):
        for marker in range(counts.shape[1]):
            own, split = counts[row, marker], splits[marker]
            cells = sums = squares = positives = np.int64(0)
            for at in range(BINS + 3):
                place, some = at - (at > split), np.int64(own[at])
                cells, sums, squares = cells + some, sums + some * place, squares + some * place**2
                positives += some * (at > split)
            found[2, row, marker] = positives
            if cells:
                at, below = 0, np.int64(own[0])
                while 2 * below < cells:
                    at, below = at + 1, below + own[at + 1]
                lower = at - (at > split)
                while 2 * below <= cells:
                    at, below = at + 1, below + own[at + 1]
                upper = at - (at > split)
                inside = lower > 0 and upper <= BINS
                found[0, row, marker] = (lower + upper) / 2 if inside else np.inf
                found[1, row, marker] = max(squares / cells - (sums / cells) ** 2, 0.0) ** 0.5
