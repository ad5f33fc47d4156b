"""A two-dimensional UMAP layout of cells, for figures (McInnes, Healy and Melville 2018)."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from cytotopics.cells.arrays import Cells, Singles
from cytotopics.cells.clustering.graph import neighbour_matrix
from cytotopics.cells.clustering.neighbours import find_neighbours
from cytotopics.compiled import kernel
from cytotopics.seeds import rng_for

NEIGHBOURS = 15
EPOCHS = 200
CYCLE = 20  # epochs, after which the same edges pull again
REPULSIONS = 5  # for each pull
REPELLERS = 32  # random cells, that share a cell's repulsions in an epoch
PROBES = 6  # a layout does not show a few missed neighbours
LONGEST_STEP = 4.0


def embed(cells: Cells, seed: int, workers: int) -> Singles:
    """Lay out standardised `cells` (up to about 50,000, markers) as (cells, 2).

    Similarity in the plane is 1 / (1 + d²), which is UMAP's curve with a = b = 1. The layout
    starts from the first two principal components.
    """
    if len(cells) < 3:
        return np.eye(len(cells), 2, dtype=np.float32)
    rng = rng_for(seed, "layout")
    cells = np.ascontiguousarray(cells, np.float32)
    neighbours = find_neighbours(cells, min(NEIGHBOURS, len(cells) - 1), rng, workers, PROBES)
    edges = _fuzzy_graph(cells, neighbours).tocoo()
    points = _principal_plane(cells) + rng.normal(0, 0.01, (len(cells), 2)).astype(np.float32)
    pushes = (REPULSIONS / REPELLERS * np.bincount(edges.row, edges.data)).astype(np.float32)
    order = rng.permutation(edges.nnz)
    ends = np.c_[edges.row, edges.col].astype(np.uint32).take(order, axis=0)
    weights, phases = edges.data[order].astype(np.float32), rng.random(edges.nnz, np.float32)
    due = []  # an edge pulls in a share of the epochs that is its weight
    for _ in range(CYCLE):
        phases += weights
        due.append(ends.compress(now := phases >= 1, axis=0))
        phases -= now
    for epoch in range(EPOCHS):
        others = points.take(rng.integers(len(cells), size=len(cells) + REPELLERS), axis=0)
        rate = np.float32(1 - epoch / EPOCHS)
        _move(points, due[epoch % CYCLE], pushes, *others.T.copy(), rate)
    return points


def _fuzzy_graph(cells: Cells, neighbours: NDArray[np.int32]) -> sparse.csr_array:
    """Weights fall off beyond each cell's nearest neighbour, so that they sum to log2(k)."""
    offsets = (cells.take(other, axis=0) - cells for other in neighbours.T)
    distances = np.stack([np.einsum("ij,ij->i", x, x) ** 0.5 for x in offsets])
    excess = distances - distances.min(axis=0)
    width = excess.mean(axis=0) + np.float32(1e-12)
    for stride in 4 * 0.5 ** np.arange(12):  # bisection on the log scale
        too_wide = np.exp(-excess / width).sum(axis=0) > np.log2(len(excess))
        width *= np.exp(np.where(too_wide, -stride, stride))
    directed = neighbour_matrix(neighbours, np.exp(-excess / width).T)
    return directed + directed.T - directed * directed.T


def _principal_plane(cells: Cells) -> Singles:
    centred = cells - cells.mean(axis=0)
    axes = np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, :2]
    plane = np.zeros((len(cells), 2), np.float32)
    plane[:, : axes.shape[1]] = centred @ axes
    return plane * np.float32(4 / (plane[:, 0].std() or 1))


@kernel(fastmath=True, error_model="numpy")
def _move(
    points: Singles,
    ends: NDArray[np.uint32],
    pushes: Singles,
    other_x: Singles,
    other_y: Singles,
    rate: np.float32,
) -> None:
    """Push each cell away from its run of the others, then pull each edge's `ends` together."""
    one, two, longest = np.float32(1), np.float32(2), np.float32(LONGEST_STEP)
    for cell in range(len(points)):
        move_x = move_y = np.float32(0)
        for draw in range(len(other_x) - len(points)):
            dx, dy = points[cell, 0] - other_x[cell + draw], points[cell, 1] - other_y[cell + draw]
            square = dx * dx + dy * dy
            push = two / ((np.float32(0.001) + square) * (one + square))
            move_x += min(max(push * dx, -longest), longest)
            move_y += min(max(push * dy, -longest), longest)
        # A cell that is the neighbour of hundreds would otherwise be thrown off the map.
        points[cell, 0] += rate * min(max(pushes[cell] * move_x, -longest), longest)
        points[cell, 1] += rate * min(max(pushes[cell] * move_y, -longest), longest)
    for edge in range(len(ends)):
        head, tail = ends[edge, 0], ends[edge, 1]
        dx, dy = points[head, 0] - points[tail, 0], points[head, 1] - points[tail, 1]
        pull = two * rate / (one + dx * dx + dy * dy)
        points[head, 0] -= pull * dx
        points[head, 1] -= pull * dy
        points[tail, 0] += pull * dx
        points[tail, 1] += pull * dy
