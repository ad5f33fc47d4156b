"""Nearest neighbours by an inverted file: each cell searches only the k-means lists near it."""

import numpy as np
from numpy.typing import NDArray

from cytotopics.cells.arrays import Cells, Indices, Singles
from cytotopics.cells.clustering.centres import (
    SCORES_AT_ONCE,
    closeness,
    kmeans,
    nearest,
    subsample,
)
from cytotopics.cells.clustering.pool import rows_by_label
from cytotopics.cells.products import BLOCK, Product
from cytotopics.compiled import kernel
from cytotopics.threads import map_threads

CELLS_PER_LIST = 400
PROBES = 12
RUN = 16  # scores that are compared at a stroke; a `Product` is padded to a multiple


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
    halves = np.einsum("ij,ij->i", cells, cells) / 2
    best = np.full((len(cells), k), -np.inf, np.float32)
    found = np.full((len(cells), k), -1, np.int32)
    probed = np.empty((len(lists), len(cells)), bool)

    def compare(queries: Indices, members: Indices) -> None:
        if len(queries) and len(members):
            closeness_to = Product(cells[members].T, -halves[members])
            step = min(1 + SCORES_AT_ONCE // len(members), BLOCK)
            for rows in (queries[start : start + step] for start in range(0, len(queries), step)):
                _keep_best(closeness_to(cells.take(rows, axis=0)), rows, members, best, found)

    def probe(start: int) -> None:
        rows = slice(start, start + BLOCK)
        scores, last = closeness(cells[rows], centres), max(len(centres) - probes, 0)
        probed[:, rows] = (scores >= np.partition(scores, last)[:, [last]]).T

    def search(rows: slice) -> None:
        for members, asking in zip(lists, probed, strict=True):
            compare(rows.start + np.flatnonzero(asking[rows]), members)

    # Each cell's own list comes first, and sets a bar that few other cells pass.
    map_threads(lambda members: compare(members, members), lists, workers)
    map_threads(probe, range(0, len(cells), BLOCK), workers)
    probed[home, np.arange(len(cells))] = False
    share = -(-len(cells) // workers)
    map_threads(search, [slice(at, at + share) for at in range(0, len(cells), share)], workers)
    short = np.flatnonzero(found[:, -1] < 0)  # outliers whose nearest lists hold too few cells
    best[short], found[short] = -np.inf, -1
    for members in lists:
        compare(short, members)
    return found


@kernel()
def _keep_best(
    scores: Singles, queries: Indices, members: Indices, best: Singles, found: NDArray[np.int32]
) -> None:
    """Merge one list's members into each query's sorted best so far."""
    last = best.shape[1] - 1
    for row in range(len(queries)):
        query = np.uint64(queries[row])
        worst = best[query, last]
        for run in range((len(members) + RUN - 1) // RUN):
            better = False
            for step in range(RUN):
                better |= scores[row, np.uint64(run * RUN + step)] > worst
            if not better:
                continue
            for column in range(run * RUN, min(run * RUN + RUN, len(members))):
                score = scores[row, np.uint64(column)]
                if score > worst and members[column] != queries[row]:
                    place = last
                    while place > 0 and best[query, place - 1] < score:
                        best[query, place] = best[query, place - 1]
                        found[query, place] = found[query, place - 1]
                        place -= 1
                    best[query, place], found[query, place] = score, members[column]
                    worst = best[query, last]
