"""Nearest neighbours by an inverted file: each cell searches only the k-means lists near it."""

import numpy as np
from numpy.typing import NDArray

from cytotopics.cells.arrays import Cells, Indices, Singles
from cytotopics.cells.clustering.centres import closeness, kmeans, nearest, subsample
from cytotopics.cells.clustering.pool import rows_by_label
from cytotopics.compiled import kernel
from cytotopics.threads import map_threads

CELLS_PER_LIST = 400
PROBES = 12
QUERIES_PER_BLOCK = 8192
SCORES_AT_ONCE = 2**17


def find_neighbours(
    cells: Cells, k: int, rng: np.random.Generator, workers: int, probes: int = PROBES
) -> NDArray[np.int32]:
    """The `k` nearest other cells of each cell, nearest first: (cells, k), with k < cells.

    The search is exact up to `CELLS_PER_LIST * probes` cells, and finds about 99% beyond.
    """
    n_lists = -(-len(cells) // CELLS_PER_LIST)
    centres = kmeans(subsample(cells, 40 * n_lists, rng), n_lists, 8, rng)
    home = nearest(cells, centres, workers)[0]
    lists = rows_by_label(home, len(centres))
    # A padded cell times a list's columns is its `closeness` to each member.
    padded = np.c_[cells, np.ones(len(cells), np.float32)]
    halves = np.einsum("ij,ij->i", cells, cells) / 2
    columns = [np.vstack([cells[rows].T, -halves[rows]]).copy() for rows in lists]
    best = np.full((len(cells), k), -np.inf, np.float32)
    found = np.full((len(cells), k), -1, np.int32)

    def compare(queries: Indices, index: int, is_home: bool = False) -> None:
        members = lists[index]
        step = 1 + SCORES_AT_ONCE // max(len(members), 1)
        for rows in (queries[start : start + step] for start in range(0, len(queries), step)):
            scores = padded.take(rows, axis=0) @ columns[index]
            if is_home and len(members) > k:
                least = np.partition(scores, -k - 1)[:, -k - 1]
            else:
                least = best[rows, -1]
            _keep_best(scores, np.flatnonzero(scores >= least[:, None]), rows, members, best, found)

    def search(queries: Indices) -> None:
        """Beyond their own lists, which have by now set a bar that few cells pass."""
        scores, last = closeness(cells[queries], centres), max(len(centres) - probes, 0)
        probed = scores >= np.partition(scores, last)[:, [last]]
        probed[np.arange(len(queries)), home[queries]] = False
        for index, asking in enumerate(probed.T.copy()):
            compare(queries[asking], index)

    def at_home(index: int) -> None:
        compare(lists[index], index, is_home=True)

    map_threads(at_home, range(len(lists)), workers)
    blocks = np.array_split(np.arange(len(cells)), 2 * -(-len(cells) // (2 * QUERIES_PER_BLOCK)))
    map_threads(search, blocks, workers)
    if len(short := np.flatnonzero(found[:, -1] < 0)):  # outliers, whose nearest lists are small
        best[short], found[short] = -np.inf, -1
        for index in range(len(lists)):
            compare(short, index)
    return found


@kernel()
def _keep_best(
    scores: Singles,
    hits: Indices,
    queries: Indices,
    members: Indices,
    best: Singles,
    found: NDArray[np.int32],
) -> None:
    """Merge the `hits`, which rise through the flat `scores`, into each query's sorted best."""
    row, width, last = 0, len(members), best.shape[1] - 1
    for hit in hits:
        while hit >= (row + 1) * width:
            row += 1
        column = hit - row * width
        query, member, score = queries[row], members[column], scores[row, column]
        if score > best[query, last] and member != query:
            place = last
            while place > 0 and best[query, place - 1] < score:
                best[query, place] = best[query, place - 1]
                found[query, place] = found[query, place - 1]
                place -= 1
            best[query, place], found[query, place] = score, member
