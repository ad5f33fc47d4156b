"""One sample's medians and positive cells by population, from histograms of all its cells."""

import zlib
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from cytotopics.cells.arrays import Cells, Doubles, Flags, Singles
from cytotopics.cells.sample import Sample
from cytotopics.compiled import kernel
from cytotopics.frozen import Float64, Frozen, Int64

BINS = 2048  # and one at each end for what lies beyond
MARGIN = 0.25  # of the range of the first cells, at each end


class Levels(Frozen):
    """`crossed` has the cells of each cluster and code of a type.

    The rest is by population, with the types before the clusters, and by marker. `spreads` are
    standard deviations.
    """

    crossed: Int64
    medians: Float64
    spreads: Float64
    positives: Int64


def pack(clusters: NDArray[np.integer]) -> bytes:
    return zlib.compress(clusters.astype(np.uint16).tobytes(), 1)


def measure(sample: Sample, packed: bytes, n_clusters: int, cuts: Singles) -> Levels:
    """`packed` has each cell's cluster."""
    clusters = np.frombuffer(zlib.decompress(packed), np.uint16)
    levels = _scan(sample, clusters, n_clusters, cuts, None)
    if (beyond := np.isinf(levels.medians)).any():  # a rare population far from all the others
        ends = np.array([(x.min(axis=0), x.max(axis=0)) for x in sample.chunks() if len(x)], float)
        span = np.array([ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)])
        again = _scan(sample, clusters, n_clusters, cuts, span)
        levels.medians[beyond] = again.medians[beyond]
        levels.spreads[beyond] = again.spreads[beyond]
    return levels


def _scan(
    sample: Sample,
    clusters: NDArray[np.uint16],
    n_clusters: int,
    cuts: Singles,
    span: Doubles | None,
) -> Levels:
    members = sample.tree.membership() if sample.tree else np.zeros((1, 0), bool)
    types, chunks = sample.cell_types(), (cells for cells in sample.chunks() if len(cells))
    first = next(chunks, np.zeros((0, len(cuts)), np.float32))
    low, step = _grid(first, span)
    counts = np.zeros((len(cuts), len(members) + n_clusters, BINS + 3), np.uint32)
    crossed, done = np.zeros((n_clusters, len(members)), np.int64), 0
    for cells in chain([first], chunks):
        rows, done = slice(done, done + len(cells)), done + len(cells)
        _add(cells.T.copy(), types[rows], clusters[rows], low, 1 / step, cuts, counts, crossed)
    split = [_bin(*each) for each in zip(np.nan_to_num(cuts, nan=3e38), low, 1 / step, strict=True)]
    found = [_summarise(own, members, at) for own, at in zip(counts, split, strict=True)]
    middles, spreads, positives = np.transpose(found, (1, 2, 0))
    medians = (np.round(low / step + 0.5) + middles - 1) * step
    return Levels(crossed=crossed, medians=medians, spreads=spreads * step, positives=positives)


def _grid(cells: Cells, span: Doubles | None) -> tuple[Doubles, Doubles]:
    """The start and the width of each marker's bins. Zero is the middle of one."""
    if span is None:
        some = cells[:: len(cells) // 4000 + 1] if len(cells) else np.zeros((1, cells.shape[1]))
        low, high = np.quantile(some.astype(float), [0.001, 0.999], axis=0)
        span = np.array([low - MARGIN * (high - low), high + MARGIN * (high - low)])
    low, high = span
    step = np.maximum(high - low, 1e-3 * np.maximum(abs(high), 1)) / (BINS - 2)
    return (np.floor(low / step) - 0.5) * step, step


@kernel(inline="always")
def _bin(value: float, low: float, per_unit: float) -> np.int32:
    return np.int32(min(max((value - low) * per_unit + 1, 0.0), BINS + 1.0))


@kernel()
def _add(
    columns: Cells,
    types: NDArray[np.uint8],
    clusters: NDArray[np.uint16],
    low: Doubles,
    per_unit: Doubles,
    cuts: Singles,
    counts: NDArray[np.uint32],
    crossed: NDArray[np.int64],
) -> None:
    """A positive cell goes one bin higher, which splits the bin that the cut lies in."""
    places = np.empty(len(types), np.uint16)
    for cell in range(len(types)):
        crossed[clusters[cell], types[cell]] += 1
    for marker in range(len(columns)):
        values, start, scale, cut = columns[marker], low[marker], per_unit[marker], cuts[marker]
        for cell in range(len(types)):
            places[cell] = _bin(values[cell], start, scale) + (values[cell] > cut)
        by_type, by_cluster = counts[marker, : crossed.shape[1]], counts[marker, crossed.shape[1] :]
        for cell in range(len(types)):
            by_type[types[cell], places[cell]] += 1
            by_cluster[clusters[cell], places[cell]] += 1


@kernel()
def _summarise(counts: NDArray[np.uint32], members: Flags, split: int) -> Doubles:
    """Of each population: the median bin, the standard deviation and the positive cells.

    A median beyond the bins is infinite.
    """
    codes, kinds = members.shape
    found = np.full((3, kinds + len(counts) - codes), np.nan)
    for row in range(found.shape[1]):
        own = counts[row - kinds + codes].copy() if row >= kinds else np.zeros(BINS + 3, np.uint32)
        for code in range(codes if row < kinds else 0):
            if members[code, row]:
                own += counts[code]
        cells, below, sums, squares, lower, upper = int(own.sum()), 0, 0.0, 0.0, 0, 0
        for at in range(BINS + 3):
            place, some = at - (at > split), int(own[at])
            lower = place if 2 * below < cells else lower
            upper = place if 2 * below <= cells else upper
            below, sums, squares = below + some, sums + some * place, squares + some * place**2
        found[2, row] = own[split + 1 :].sum()
        if cells:
            found[0, row] = (lower + upper) / 2 if lower > 0 and upper <= BINS else np.inf
            found[1, row] = np.sqrt(max(squares / cells - (sums / cells) ** 2, 0))
    return found
