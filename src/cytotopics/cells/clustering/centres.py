"""K-means centres, and the centre nearest to each cell."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from cytotopics.cells.arrays import Cells, Indices, Singles
from cytotopics.threads import map_threads

BLOCK = 4096
SCORES_AT_ONCE = 2**17
SETTLED = 1e-4  # of a marker's variance: k-means stops when its centres together move less
ROUGH_CENTRES = 64
ROUGH_CELLS = 20_000
FEWEST_CELLS_PER_ROUGH_CENTRE = 30


def subsample(cells: Cells, most: int, rng: np.random.Generator) -> Cells:
    """At most `most` cells, drawn uniformly and kept in their order."""
    if len(cells) <= most:
        return cells
    return cells[np.sort(rng.choice(len(cells), most, replace=False))]


def distinct_rows(cells: Cells) -> Indices:
    """Where each different cell first occurs, in rising order."""
    whole_rows = np.dtype((np.void, cells.shape[1] * cells.itemsize))
    rows = np.ascontiguousarray(cells + 0)  # no negative zeros
    # Sorting whole rows is slow, so only those that share a hash are compared.
    factors = np.arange(1, cells.shape[1] + 1, dtype=np.uint64) * 2654435762 + 1
    hashes = np.einsum("ij,j->i", rows.view(f"u{cells.itemsize}"), factors**2)
    _, which, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    first = counts[which] == 1
    alike = np.flatnonzero(~first)
    first[alike[np.unique(rows[alike].view(whole_rows), return_index=True)[1]]] = True
    return np.flatnonzero(first)


def kmeans(cells: Cells, n_centres: int, steps: int, rng: np.random.Generator) -> Cells:
    """One start of k-means++ and Lloyd's steps. Few different cells give fewer centres."""
    middle = cells.mean(axis=0, dtype=float).astype(cells.dtype)
    padded = _with_ones(cells - middle)
    centres = padded[_spread_out(padded[:, :-1], n_centres, rng), :-1]
    centres = centres[distinct_rows(centres)]
    settled = SETTLED * np.square(padded[:, :-1]).mean()
    for _ in range(steps):
        sums = sums_by_label(padded, _homes(padded, centres), len(centres))
        before, sizes = centres, sums[:, -1:]
        centres = np.where(sizes > 0, sums[:, :-1] / np.maximum(sizes, 1), centres)
        if np.square(centres - before).sum() <= settled:
            break
    return centres + middle


def _spread_out(cells: Cells, count: int, rng: np.random.Generator) -> list[int]:
    """Greedy k-means++: of a few cells far from those chosen, the best is chosen next."""
    squares, ones = np.einsum("ij,ij->i", cells, cells), np.ones(len(cells), cells.dtype)
    # A row of the one times a column of the other is a squared distance.
    rows, columns = np.c_[-2 * cells, squares, ones], np.vstack([cells.T, ones, squares]).copy()
    chosen = [int(rng.integers(len(cells)))]
    apart = np.maximum(rows[chosen[0]] @ columns, 0)
    for draws in rng.random((min(count, len(cells)) - 1, 2 + int(np.log(count)))):
        running = np.cumsum(apart, dtype=float)
        tried = np.searchsorted(running, draws * running[-1])
        after = rows[tried] @ columns
        best = (np.minimum(after, apart, out=after) @ ones).argmin()
        chosen.append(tried[best])
        apart = np.maximum(after[best], 0)
    return chosen


def sums_by_label(cells: Cells, labels: Indices, count: int) -> Cells:
    """The sum of the cells that have each of `count` labels."""
    each = np.ones(len(cells), cells.dtype), labels, np.arange(len(cells) + 1)
    return sparse.csc_array(each, (count, len(cells))) @ cells


def rough_centres(cells: Cells, rng: np.random.Generator) -> Cells:
    """A quick outline of where the cells lie."""
    n_centres = min(ROUGH_CENTRES, 1 + len(cells) // FEWEST_CELLS_PER_ROUGH_CENTRE)
    return kmeans(subsample(cells, ROUGH_CELLS, rng), n_centres, 10, rng)


def closeness(cells: Cells, centres: Cells) -> Singles:
    """Scores (cells, centres) that are highest at each cell's nearest centre: x·c − |c|²/2."""
    scores = cells @ centres.T
    scores -= np.square(centres).sum(axis=1) / 2
    return scores


def nearest(
    cells: Cells, centres: Cells, workers: int, scale: Callable[[Cells], Cells] = np.asarray
) -> tuple[Indices, Singles]:
    """Each cell's nearest centre, and its squared distance from it, once it is on their `scale`."""

    def assign(start: int) -> tuple[Indices, Singles]:
        block = scale(cells[start : start + BLOCK])
        best = _homes(_with_ones(block), centres)
        offsets = block - centres.take(best, axis=0)
        return best, np.einsum("ij,ij->i", offsets, offsets)

    best, distances = zip(*map_threads(assign, range(0, len(cells), BLOCK), workers), strict=True)
    return np.concatenate(best), np.concatenate(distances)


def _with_ones(cells: Cells) -> Cells:
    return np.concatenate([cells, np.ones((len(cells), 1), cells.dtype)], axis=1)


def _homes(padded: Cells, centres: Cells) -> Indices:
    """The highest `closeness` of cells with a last column of ones, in blocks that fit the cache."""
    weights = np.vstack([centres.T, -np.square(centres).sum(axis=1) / 2])
    step = max(SCORES_AT_ONCE // len(centres), 1)
    blocks = (padded[start : start + step] for start in range(0, len(padded), step))
    return np.concatenate([(block @ weights).argmax(axis=1) for block in blocks])
