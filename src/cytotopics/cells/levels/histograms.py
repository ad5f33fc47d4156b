"""One sample's medians and positive cells by population, from histograms of all its cells."""

import zlib
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from cytotopics.cells.arrays import Cells, Doubles, Flags, Indices, Singles
from cytotopics.cells.sample import Sample
from cytotopics.compiled import kernel
from cytotopics.frozen import Float64, Frozen, Int64

BINS = 2048  # and one at each end for what lies beyond
MARGIN = 0.25  # of the range of the first cells, at each end


class Levels(Frozen):
    """`crossed` has the cells of each cluster and code of a type. The rest is by population, with
    the types before the clusters, and marker. `spreads` are standard deviations."""

    crossed: Int64
    medians: Float64
    spreads: Float64
    positives: Int64


def pack(clusters: NDArray[np.integer]) -> bytes:
    return zlib.compress(clusters.astype(np.uint16).tobytes(), 1)


def measure(sample: Sample, packed: bytes, n_clusters: int, cuts: Singles) -> Levels:
    """`packed` has each cell's cluster."""
    clusters, types = np.frombuffer(zlib.decompress(packed), np.uint16), sample.cell_types()
    members = sample.tree.membership() if sample.tree else np.zeros((1, 0), bool)
    levels, ends = _scan(sample, clusters, types, n_clusters, members, cuts, None)
    if (beyond := np.isinf(levels.medians)).any():  # a rare population far from all the others
        again = _scan(sample, clusters, types, n_clusters, members, cuts, ends)[0]
        levels.medians[beyond], levels.spreads[beyond] = (
            again.medians[beyond],
            again.spreads[beyond],
        )
    return levels


def _scan(
    sample: Sample,
    clusters: NDArray[np.uint16],
    types: NDArray[np.uint8],
    n_clusters: int,
    members: Flags,
    cuts: Singles,
    span: Doubles | None,
) -> tuple[Levels, Doubles]:
    """The levels, and each marker's least and greatest value."""
    chunks = (cells for cells in sample.chunks() if len(cells))
    first = next(chunks, np.zeros((0, len(cuts)), np.float32))
    low, step = _grid(first, span)
    groups = len(members) + n_clusters
    counts = np.zeros((len(cuts), groups, BINS + 2), np.uint32)
    positives = np.zeros((len(cuts), groups), np.int64)
    crossed = np.zeros((n_clusters, len(members)), np.int64)
    ends, done = np.array([[np.inf], [-np.inf]]).repeat(len(cuts), axis=1), 0
    for cells in chain([first], chunks):
        rows, done = slice(done, done + len(cells)), done + len(cells)
        labels = types[rows], clusters[rows]
        _add(cells.T.copy(), *labels, low, 1 / step, cuts, counts, positives, crossed, ends)

    def with_subsets(by_group: NDArray[np.integer]) -> NDArray[np.int64]:
        of_types = [by_group[: len(members)][codes].sum(axis=0) for codes in members.T]
        return np.array([*of_types, *by_group[len(members) :]], np.int64)

    middles, spreads = np.array([_summarise(with_subsets(each)) for each in counts]).transpose(
        1, 2, 0
    )
    medians = (np.round(low / step + 0.5) + middles - 1) * step
    levels = Levels(
        crossed=crossed,
        medians=medians,
        spreads=spreads * step,
        positives=with_subsets(positives.T),
    )
    return levels, ends


def _grid(cells: Cells, span: Doubles | None) -> tuple[Doubles, Doubles]:
    """The start and the width of each marker's bins. Zero is the middle of one."""
    if span is None:
        some = cells[:: len(cells) // 4000 + 1] if len(cells) else np.zeros((1, cells.shape[1]))
        low, high = np.quantile(some.astype(float), [0.001, 0.999], axis=0)
        span = np.array([low - MARGIN * (high - low), high + MARGIN * (high - low)])
    low, high = span
    step = np.maximum(high - low, 1e-3 * np.maximum(abs(high), 1)) / (BINS - 2)
    return (np.floor(low / step) - 0.5) * step, step


@kernel()
def _summarise(counts: Indices) -> Doubles:
    """Of each histogram, the median bin and the standard deviation. Beyond the bins is infinite."""
    found, places = np.full((2, len(counts)), np.nan), np.arange(counts.shape[1])
    for row in range(len(counts)):
        below = np.cumsum(counts[row])
        cells = below[-1]
        if cells:
            lower = np.searchsorted(below, (cells + 1) // 2)
            upper = np.searchsorted(below, cells // 2 + 1)
            found[0, row] = (lower + upper) / 2 if lower > 0 and upper <= BINS else np.inf
            mean = (counts[row] * places).sum() / cells
            found[1, row] = np.sqrt((counts[row] * (places - mean) ** 2).sum() / cells)
    return found


@kernel()
def _add(
    columns: Cells,
    types: NDArray[np.uint8],
    clusters: NDArray[np.uint16],
    low: Doubles,
    per_unit: Doubles,
    cuts: Singles,
    counts: NDArray[np.uint32],
    positives: NDArray[np.int64],
    crossed: NDArray[np.int64],
    ends: Doubles,
) -> None:
    codes = crossed.shape[1]
    for cell in range(len(types)):
        crossed[clusters[cell], types[cell]] += 1
    for marker in range(len(columns)):
        own, above, (least, most) = counts[marker], positives[marker], ends[:, marker]
        start, scale, cut = low[marker], per_unit[marker], cuts[marker]
        for cell in range(len(types)):
            value, kind, cluster = columns[marker, cell], types[cell], codes + clusters[cell]
            least, most = min(least, value), max(most, value)
            place = (value - start) * scale + 1
            at = np.uint32(min(place, BINS + 1) if place > 0 else 0)
            own[kind, at] += 1
            own[cluster, at] += 1
            above[kind] += value > cut
            above[cluster] += value > cut
        ends[0, marker], ends[1, marker] = least, most
